package table

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/fault"
)

// Members calls visit for each member of a valid JSON object, in order.
func Members(object []byte, visit func(key string, value json.RawMessage) error) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		var key json.Token
		var value json.RawMessage
		if key, err = decoder.Token(); err == nil {
			err = decoder.Decode(&value)
		}
		if name, _ := key.(string); err == nil {
			err = visit(name, value)
		}
	}
	return err
}

// Cell turns a valid JSON value into a cell. Null has no kind, and an object stays as its JSON.
func Cell(value []byte) (string, Kind) {
	switch value[0] {
	case 'n':
		return "", Untyped
	case 't', 'f':
		return string(value), Bool
	case '{':
		return string(value), Text
	case '"':
		text := string(value[1 : len(value)-1])
		if strings.Contains(text, `\`) {
			_ = json.Unmarshal(value, &text)
		}
		return strings.TrimSpace(text), Text
	case '[':
		var items []json.RawMessage
		_ = json.Unmarshal(value, &items)
		var cells []string
		for _, item := range items {
			if cell, _ := Cell(item); cell != "" {
				cells = append(cells, cell)
			}
		}
		return strings.Join(cells, ListSeparator), List
	}
	return strings.TrimSuffix(string(value), ".0"), Number // pandas turns integers to floats beside a missing one
}

func (c *Column) addJSON(value []byte) {
	cell, kind := Cell(value)
	switch c.Cells.Add(cell); {
	case cell == "" || kind == c.Kind:
	case c.Kind == Untyped || kind == List:
		c.Kind = kind
	case c.Kind != List:
		c.Kind = Text
	}
}

// FromJSON makes a table from a JSON array for each column.
func FromJSON(ctx context.Context, source string, names, arrays []string) (*Table, error) {
	t, size := &Table{Source: source}, 0
	for i, name := range names {
		t.Columns, size = append(t.Columns, &Column{Name: strings.TrimSpace(name)}), size+len(arrays[i])
	}
	if size > MaxBytes {
		return nil, t.Errorf("expected at most %s, got %s", fault.Bytes(MaxBytes), fault.Bytes(int64(size)))
	}
	err := cpu.For(ctx, cpu.Workers(), int64(len(names)), func(_ int, i int64) error {
		decoder := json.NewDecoder(strings.NewReader(arrays[i]))
		_, err := decoder.Token()
		for value := (json.RawMessage{}); err == nil && decoder.More(); {
			if err = decoder.Decode(&value); err == nil {
				t.Columns[i].addJSON(value)
			}
			if t.Columns[i].Cells.Len()%4096 == 0 && err == nil {
				err = ctx.Err()
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, c := range t.Columns {
		if first, _ := t.Find(c.Name); first != c {
			return nil, t.Errorf("it has two columns named %s", Quote(names[i]))
		} else if c.Cells.Len() != t.Len() {
			return nil, t.Errorf("the column %s has %d values, but %s has %d", Quote(c.Name), c.Cells.Len(), Quote(names[0]), t.Len())
		}
	}
	if t.Len() == 0 {
		return nil, t.Errorf("it has no rows")
	}
	return t, t.checkSize(t.Len())
}

// objects collects rows whose keys may differ.
type objects struct {
	*Table
	byKey   map[string]*Column
	members map[string]json.RawMessage
}

// notFinite matches what Python's json module writes for such numbers, and strings, in which it must be left alone.
var notFinite = regexp.MustCompile(`"(?:\\.|[^"\\])*"|NaN|-?Infinity`)

func (o *objects) add(ctx context.Context, object []byte, line int) error {
	rows := len(o.lines)
	clear(o.members)
	err := json.Unmarshal(object, &o.members)
	if err != nil {
		object = notFinite.ReplaceAllFunc(object, func(found []byte) []byte {
			if found[0] == '"' {
				return found
			}
			return []byte("null")
		})
		err = json.Unmarshal(object, &o.members)
	}
	if err != nil || o.members == nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return o.Errorf("line %d is not a whole JSON object: %w", line, syntax)
		}
		return o.Errorf("line %d: expected a JSON object, got %s", line, Quote(string(object)))
	}
	for key := range o.members {
		if o.byKey[key] == nil { // a map has lost the order of the keys
			if err := Members(object, func(key string, _ json.RawMessage) error { return o.addColumn(key, rows) }); err != nil {
				return err
			}
		}
	}
	for key, c := range o.byKey {
		if value := o.members[key]; value != nil {
			c.addJSON(value)
		} else {
			c.Cells.Add("")
		}
	}
	if o.lines = append(o.lines, int32(line)); rows%1024 == 0 && ctx.Err() != nil {
		return ctx.Err()
	}
	return o.checkSize(rows + 1)
}

func (o *objects) addColumn(key string, rows int) error {
	if o.byKey[key] == nil {
		o.byKey[key] = &Column{Name: key, Cells: Strings{Ends: make([]uint32, rows)}}
		o.Columns = append(o.Columns, o.byKey[key])
	}
	return o.checkSize(rows)
}

func (t *Table) objects() *objects {
	return &objects{t, map[string]*Column{}, map[string]json.RawMessage{}}
}

func (t *Table) readLines(ctx context.Context, text string) error {
	o, number := t.objects(), 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); line != "" {
			if err := o.add(ctx, []byte(line), number); err != nil {
				return err
			}
		}
	}
	return nil
}

// readObjects takes JSON Lines, or one object around an array of objects, as web services answer.
func (t *Table) readObjects(ctx context.Context, text string) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	var first json.RawMessage
	if decoder.Decode(&first) != nil || strings.TrimSpace(text[decoder.InputOffset():]) != "" {
		return t.readLines(ctx, text)
	}
	var arrays []string
	members, nested := 0, 0
	_ = Members(first, func(_ string, value json.RawMessage) error {
		if members++; value[0] == '{' || value[0] == '[' {
			nested++
		}
		if value[0] == '[' && bytes.TrimSpace(value[1:])[0] == '{' {
			arrays = append(arrays, string(value))
		}
		return nil
	})
	if len(arrays) == 1 {
		return t.readArray(ctx, blanked(text[:strings.Index(text, arrays[0])])+arrays[0])
	} else if nested > 0 && nested == members {
		return t.Errorf(`expected a JSON object for each row, got one for the whole table: in pandas, write it with orient="records"`)
	}
	return t.objects().add(ctx, first, 1)
}

func (t *Table) readArray(ctx context.Context, text string) error {
	o, line, counted := t.objects(), 1, 0
	decoder := json.NewDecoder(strings.NewReader(text))
	_, err := decoder.Token()
	for object := (json.RawMessage{}); err == nil && decoder.More(); {
		if err = decoder.Decode(&object); err == nil {
			start := int(decoder.InputOffset()) - len(object)
			line, counted = line+strings.Count(text[counted:start], "\n"), start
			if err := o.add(ctx, object, line); err != nil {
				return err
			}
		}
	}
	if err == nil {
		_, err = decoder.Token()
	}
	if err == nil && strings.TrimSpace(text[decoder.InputOffset():]) != "" {
		err = errors.New("there is more after the array")
	}
	if err != nil {
		return t.Errorf("it is not valid JSON after line %d: %w", line, err)
	}
	return nil
}
