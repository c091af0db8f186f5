package table

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

func (t *Table) readDelimited(ctx context.Context, text string) error {
	// Older MovieLens files are like this, and the | between their genres would pass for the separator.
	if id, _, found := strings.Cut(text[:min(len(text), 32)], "::"); found && numeric(id) {
		return t.Errorf(`expected CSV with a header that names the columns, but line 1 has no header and is split by "::"`)
	}
	r := split(text)
	rows := sample(r)
	var header sampled
	if len(rows) > 0 {
		header = findHeader(rows)
		if err := t.nameColumns(header, r.delimiter); err != nil {
			return err
		}
	}
	// A total, or a phrase on its own, may be a footer, which only the file's end shows.
	footer, label, blank := -1, "", false
	for count := 0; r.rest != ""; count++ {
		if count%4096 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		cells, line, err := r.next()
		if err != nil {
			return t.Errorf("%w", err)
		}
		used, afterBlank := filled(cells), blank
		if blank = used == 0; blank || line <= header.line || sameHeader(cells, header.cells) {
			continue
		}
		if filled(header.cells) == 1 || !isTotal(cells) && (used > 1 || !afterBlank && len(cells) > 1 || !strings.Contains(strings.Join(cells, ""), " ")) {
			footer = -1
		} else if footer < 0 {
			footer, label = t.Len(), strings.TrimSpace(strings.Join(cells, " "))
		}
		if err := t.addRecord(cells, header, line); err != nil {
			return err
		}
	}
	if footer > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("%s: skipped a footer from %s on: %s", t.Source, t.Place(footer), Quote(label)))
		for _, c := range t.Columns {
			c.Cells = Strings{c.Cells.Bytes[:c.Cells.Ends[footer-1]], c.Cells.Ends[:footer]}
		}
	}
	for i, c := range t.Columns {
		if c.Name == "" && len(c.Cells.Bytes) > 0 {
			c.Name = fmt.Sprintf("column %d", i+1)
		}
	}
	t.Columns = slices.DeleteFunc(t.Columns, func(c *Column) bool { return c.Name == "" })
	return nil
}

// isTotal allows no other word beside its label, since an item too may be called Total.
func isTotal(cells []string) bool {
	if label := cells[0]; len(label) < 3 || len(label) > 14 || label[0] <= '9' || !slices.Contains(totals, Fold(label)) {
		return false
	}
	return !slices.ContainsFunc(cells[1:], word.MatchString)
}

var totals = []string{"total", "totals", "grandtotal", "sum"}

// sameHeader finds the header again where files were joined.
func sameHeader(cells, header []string) bool {
	return len(header) > 1 && len(cells) == len(header) && strings.TrimPrefix(cells[0], "\ufeff") == header[0] && slices.Equal(cells[1:], header[1:])
}

func (t *Table) nameColumns(header sampled, delimiter byte) error {
	if first := slices.IndexFunc(header.cells, func(cell string) bool { return cell != "" }); numeric(header.cells[first]) {
		return t.Errorf("expected a header that names the columns, but line %d starts with %s", header.line, Quote(header.cells[first]))
	}
	for _, name := range header.cells {
		name = strings.Join(strings.Fields(name), " ")
		if name != "" && slices.ContainsFunc(t.Columns, func(c *Column) bool { return c.Name == name }) {
			return t.Errorf("the header on line %d has two columns named %s", header.line, Quote(name))
		}
		if t.Columns = append(t.Columns, &Column{Name: name, decimalComma: delimiter == ';'}); len(t.Columns) > MaxColumns {
			break
		}
	}
	return t.checkSize(0)
}

func (t *Table) addRecord(cells []string, header sampled, line int) error {
	if width := len(t.Columns); len(cells) > width && filled(cells[width:]) > 0 {
		return t.Errorf("line %d has %d cells, but the header on line %d has %d: put quotes around a cell that holds the separator", line, len(cells), header.line, width)
	}
	for i, c := range t.Columns {
		if i < len(cells) {
			c.Cells.Add(cells[i])
		} else {
			c.Cells.Add("")
		}
	}
	t.lines = append(t.lines, int32(line))
	return t.checkSize(len(t.lines))
}
