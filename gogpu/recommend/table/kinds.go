package table

import (
	"fmt"
	"strings"
)

func asBool(cell string) (string, bool) {
	for _, word := range []string{"true", "false"} {
		if strings.EqualFold(cell, word) {
			return word, true
		}
	}
	return "", false
}

// Typed returns the column with the kind that all its cells fit, and those spelled in that kind's way.
func (c *Column) Typed() *Column {
	if c.Kind != Untyped {
		return c
	}
	formats := []numberFormat{{point: ".", group: ","}, {point: ",", group: "."}}
	if c.decimalComma {
		formats[0], formats[1] = formats[1], formats[0]
	}
	typed := c.as(Number, plainNumber)
	for i := 0; typed == nil && i < len(formats); i++ {
		typed = c.as(Number, formats[i].read)
	}
	if typed == nil {
		typed = c.as(Bool, asBool)
	}
	if typed == nil {
		typed = &Column{Name: c.Name, Kind: Text, Cells: c.Cells}
	}
	return typed
}

// Doubt says where the typing of a column took a guess, or just failed to find numbers. It is empty if neither.
func (t *Table) Doubt(c, typed *Column) string {
	if c.Kind != Untyped || typed.Kind == Bool {
		return ""
	}
	numbers, sampled := 0, min(100, c.Cells.Len())
	for row := range c.Cells.Len() {
		cell, read := c.Cells.At(row), typed.Cells.At(row)
		if typed.Kind == Number && read != "" && (strings.Contains(cell, ",") || c.decimalComma && cell[max(0, len(cell)-4)] == '.') {
			return fmt.Sprintf("%s: in %s, %s is read as %s", t.Source, Quote(c.Name), Quote(cell), read)
		} else if typed.Kind == Text && row == sampled {
			break
		} else if isInteger(cell) || digits(strings.Replace(cell, ".", "", 1)) && cell[0] != '0' {
			numbers++
		}
	}
	if typed.Kind != Text || 2*numbers <= sampled {
		return ""
	}
	row := c.FirstText()
	return fmt.Sprintf("%s: %s is text, not numbers, because of %s on %s", t.Source, Quote(c.Name), Quote(c.Cells.At(row)), t.Place(row))
}

// as is nil if a cell does not fit, or none has a value.
func (c *Column) as(kind Kind, spell func(string) (string, bool)) *Column {
	typed := &Column{Name: c.Name, Kind: kind}
	for row := range c.Cells.Len() {
		cell, ok := spell(c.Cells.At(row))
		if !ok && !isAbsent(c.Cells.At(row)) {
			return nil
		} else if !ok {
			cell = ""
		}
		typed.Cells.Add(cell)
	}
	if len(typed.Cells.Bytes) == 0 {
		return nil
	}
	return typed
}

// FirstText returns the row of the first cell that is not a plain number, or else 0.
func (c *Column) FirstText() int {
	for row := range c.Cells.Len() {
		if _, ok := plainNumber(c.Cells.At(row)); !ok && !isAbsent(c.Cells.At(row)) {
			return row
		}
	}
	return 0
}

// AsIDs returns the column with every cell as it was written. It is of numbers only if they are all integers, which
// may all end in the .0 that pandas gives them.
func (c *Column) AsIDs() *Column {
	all := func(is func(string) bool) bool {
		for row := range c.Cells.Len() {
			if cell := c.Cells.At(row); cell != "" && !is(cell) {
				return false
			}
		}
		return true
	}
	switch {
	case c.Kind == Untyped && all(isInteger), c.Kind == Number && all(func(cell string) bool { return digits(strings.TrimPrefix(cell, "-")) }):
		return &Column{Name: c.Name, Kind: Number, Cells: c.Cells}
	case c.Kind == Untyped && all(func(cell string) bool { return strings.HasSuffix(cell, ".0") && isInteger(cell[:len(cell)-2]) }):
		return c.as(Number, func(cell string) (string, bool) { return strings.CutSuffix(cell, ".0") })
	}
	return &Column{Name: c.Name, Kind: Text, Cells: c.Cells}
}
