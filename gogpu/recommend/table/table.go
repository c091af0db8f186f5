// Package table reads catalogues and interactions: delimited text as spreadsheets save it, and JSON.
package table

import (
	"fmt"
	"strings"
	"unicode"

	"gogpu/gogpu/fault"
)

// The limits of a table, which is held in memory.
const (
	MaxBytes   = 2 << 30
	MaxRows    = 50_000_000
	MaxColumns = 1024
	maxCells   = 1 << 29
)

// Kind says what a column's cells hold. An empty cell is a missing value of any kind.
type Kind string

// The kinds.
const (
	Untyped Kind = "" // as delimited text is, until Typed
	Text    Kind = "text"
	Number  Kind = "number" // spelled as in JSON
	Bool    Kind = "bool"   // "true" or "false"
	List    Kind = "list"   // texts, joined by ListSeparator
)

// ListSeparator is ASCII's unit separator.
const ListSeparator = "\x1f"

// Column is a name and a cell for each row.
type Column struct {
	Name  string  `json:"name"`
	Kind  Kind    `json:"kind"`
	Cells Strings `json:"-"`
	// decimalComma says that it comes from a file of semicolons, where 1,250 is below 2.
	decimalComma bool
}

// Table is columns of one length.
type Table struct {
	// Source names it in messages.
	Source  string
	Columns []*Column
	// Notes say what was skipped.
	Notes []string
	lines []int32 // where each row starts in its file, if it has one
}

// Len is the number of rows.
func (t *Table) Len() int {
	if len(t.Columns) == 0 {
		return 0
	}
	return t.Columns[0].Cells.Len()
}

// Place tells a user where a row is.
func (t *Table) Place(row int) string {
	if t.lines == nil {
		return fmt.Sprintf("row %d", row)
	}
	return fmt.Sprintf("line %d", t.lines[row])
}

// Errorf is a fault of the table's.
func (t *Table) Errorf(format string, args ...any) error {
	return fault.Value.Errorf("%s: %w", t.Source, fmt.Errorf(format, args...))
}

func (t *Table) checkSize(rows int) error {
	if columns := len(t.Columns); rows > MaxRows || columns > MaxColumns || rows*columns > maxCells {
		return t.Errorf("expected at most %d rows, %d columns and %d cells, got %d columns and at least %d rows", MaxRows, MaxColumns, maxCells, columns, rows)
	}
	return nil
}

// Find returns the column of that name, or else the first whose name differs only in case, spaces and punctuation.
func (t *Table) Find(name string) (*Column, error) {
	for _, c := range t.Columns {
		if c.Name == name {
			return c, nil
		}
	}
	for _, c := range t.Columns {
		if folded := Fold(name); folded != "" && Fold(c.Name) == folded {
			return c, nil
		}
	}
	return nil, fault.Value.Errorf("there is no column %s: expected one of %s", Quote(name), Names(t.Columns))
}

// Fold keeps the letters and digits of a name, in lower case.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// Quote makes a user's text short and safe enough for a message.
func Quote(text string) string {
	if len(text) > 80 {
		return fmt.Sprintf("%.60q...", text)
	}
	return fmt.Sprintf("%q", text)
}

// Names lists columns for a message.
func Names(columns []*Column) string {
	var names []string
	for _, c := range columns[:min(len(columns), 30)] {
		names = append(names, Quote(c.Name))
	}
	if len(names) < len(columns) {
		names = append(names, "...")
	}
	return strings.Join(names, ", ")
}
