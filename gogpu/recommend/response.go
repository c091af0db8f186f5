package recommend

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend/table"
)

// Result is a recommended item. Its parts are weighted, and add up to its score.
type Result struct {
	ID    ID
	Row   int32
	Score float32
	Parts Parts
}

// Response answers a request. It stays valid after its recommender is closed.
type Response struct {
	Results []Result
	Times   Times
	Err     error
	ids     *table.Column
	fields  []field
}

// field is a column, and the JSON that goes before its value.
type field struct {
	*table.Column
	key []byte
}

func fieldOf(c *table.Column) field { return field{c, append(appendString(nil, c.Name), ':')} }

func (c *catalog) fieldsNamed(names []string) (fields []field, err error) {
	if names == nil {
		return c.allFields, nil
	} else if len(names) > table.MaxColumns {
		return nil, fault.Value.Errorf("expected at most %d fields, got %d", table.MaxColumns, len(names))
	}
	for _, name := range names {
		column, err := c.items.Find(name)
		if err != nil {
			return nil, fault.Value.Errorf("fields: %w", err)
		}
		if !slices.ContainsFunc(fields, func(f field) bool { return f.Column == column }) {
			fields = append(fields, fieldOf(column))
		}
	}
	return fields, nil
}

// AppendJSON writes the results as an array of objects, each with id, score, parts and fields.
func (r *Response) AppendJSON(to []byte) []byte {
	to = append(to, '[')
	for i := range r.Results {
		result := &r.Results[i]
		to = appendCell(append(comma(to, i), `{"id":`...), r.ids, result.Row)
		to = append(appendFloat(append(to, `,"score":`...), result.Score), `,"parts":{`...)
		for part, name := range PartNames {
			to = appendFloat(append(append(append(comma(to, part), '"'), name...), `":`...), result.Parts[part])
		}
		to = append(appendFields(append(to, `},"fields":`...), r.fields, result.Row), '}')
	}
	return append(to, ']')
}

// MarshalJSON is AppendJSON.
func (r Response) MarshalJSON() ([]byte, error) { return r.AppendJSON(nil), nil }

func comma(to []byte, position int) []byte {
	if position > 0 {
		return append(to, ',')
	}
	return to
}

func appendFloat(to []byte, value float32) []byte {
	if value == 0 {
		return append(to, "0.0"...)
	}
	return strconv.AppendFloat(to, float64(value), 'g', -1, 32)
}

func appendFields(to []byte, fields []field, row int32) []byte {
	to = append(to, '{')
	for i, f := range fields {
		to = appendCell(append(comma(to, i), f.key...), f.Column, row)
	}
	return append(to, '}')
}

func appendCell(to []byte, c *table.Column, row int32) []byte {
	switch cell := c.Cells.At(int(row)); {
	case cell == "":
		return append(to, "null"...)
	case c.Kind == table.Number || c.Kind == table.Bool:
		return append(to, cell...)
	case c.Kind == table.List:
		to = append(to, '[')
		for i, item := range strings.Split(cell, table.ListSeparator) {
			to = appendString(comma(to, i), item)
		}
		return append(to, ']')
	default:
		return appendString(to, cell)
	}
}

// appendString spares plain text the allocations of encoding/json.
func appendString(to []byte, text string) []byte {
	plain := utf8.ValidString(text)
	for i := 0; plain && i < len(text); i++ {
		plain = text[i] >= ' ' && text[i] != '"' && text[i] != '\\' && text[i] != '<'
	}
	if plain {
		return append(append(append(to, '"'), text...), '"')
	}
	quoted, _ := json.Marshal(text) // a string cannot fail
	return append(to, quoted...)
}
