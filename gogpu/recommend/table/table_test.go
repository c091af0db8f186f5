package table

import (
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gogpu/gogpu/fault"
)

func TestWhatEncodingCSVWritesIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cell := rapid.Map(rapid.StringOfN(rapid.SampledFrom([]rune("ab1é ,;|\t\"\n")), 0, 8, -1), strings.TrimSpace)
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, 2, 2), 1, 6).Draw(t, "rows")
		var text strings.Builder
		writer := csv.NewWriter(&text)
		writer.Comma, writer.UseCRLF = rapid.SampledFrom([]rune(",;\t|")).Draw(t, "comma"), rapid.Bool().Draw(t, "crlf")
		_ = writer.Write([]string{"id", "x", "y"})
		for _, row := range rows {
			_ = writer.Write(append([]string{"7"}, row...))
		}
		writer.Flush()
		got, err := Parse(t.Context(), "file", text.String())
		if err != nil || got.Len() != len(rows) || len(got.Columns) != 3 {
			t.Fatalf("%q gave %v", text.String(), err)
		}
		for i, row := range rows {
			if got.Columns[1].Cells.At(i) != row[0] || got.Columns[2].Cells.At(i) != row[1] {
				t.Fatalf("row %d of %q differs", i, text.String())
			}
		}
	})
}

// Responses copy numbers into JSON as they are.
func TestAnyTextGivesATableWhoseNumbersAreJSONOrElseAnError(t *testing.T) {
	pieces := strings.Split("id|title|Total|sep=|```|#|{|}|[|]|:|\"|\"|,|,|;|\t|\n|\n|\n|\r| |0|1|1|250|.|-|+|e|$|=|\xff|null|NaN", "|")
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom([]string{"", "id;n\n1;"}).Draw(t, "start") + strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "pieces"), "")
		got, err := Parse(t.Context(), "file", text)
		if err != nil {
			if fault.KindOf(err) != fault.Value {
				t.Fatal(err)
			}
			return
		}
		for _, c := range got.Columns {
			got.Doubt(c, c.Typed())
			for _, typed := range []*Column{c.Typed(), c.AsIDs()} {
				for row := range got.Len() {
					if cell := typed.Cells.At(row); typed.Kind == Number && cell != "" && !json.Valid([]byte(cell)) {
						t.Fatalf("%q has the number %q", text, cell)
					}
				}
			}
		}
	})
}
