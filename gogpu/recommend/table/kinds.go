package table

import (
	"slices"
	"strconv"
	"strings"
)

// absent are the ways in which a column of numbers says that it has none.
var absent = []string{"", "-", "na", "n/a", "#n/a", "nan", "null", "none", `\n`}

func isAbsent(cell string) bool {
	return len(cell) <= 4 && slices.ContainsFunc(absent, func(word string) bool { return strings.EqualFold(word, cell) })
}

func digits(text string) bool {
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return text != ""
}

// IsInteger reports whether a number would be written back the same, even by JavaScript. So 007 is not one.
func IsInteger(text string) bool {
	size := strings.TrimPrefix(text, "-")
	return text == "0" || digits(size) && size[0] != '0' && len(size) <= 15
}

// asNumber spells a number as JSON does. Leading zeros mark a code, which is not a number.
func asNumber(cell, point string) (string, bool) {
	if IsInteger(cell) {
		return cell, true
	}
	sign, size := "", strings.TrimPrefix(cell, "+")
	if rest, negative := strings.CutPrefix(cell, "-"); negative {
		sign, size = "-", rest
	}
	exponent := ""
	if at := strings.IndexAny(size, "eE"); at >= 0 {
		size, exponent = size[:at], size[at:]
	}
	whole, fraction, split := strings.Cut(size, point)
	if whole == "" && split {
		whole = "0"
	}
	if !digits(whole) || split && !digits(fraction) || len(whole) > 1 && whole[0] == '0' || len(whole) > 15 && !split {
		return "", false
	}
	if split {
		whole += "." + fraction
	}
	cell = sign + whole + exponent
	_, err := strconv.ParseFloat(cell, 64)
	return cell, err == nil && !strings.Contains(exponent, "_")
}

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
	typed := c.as(Number, func(cell string) (string, bool) { return asNumber(cell, ".") })
	if typed == nil && c.decimalComma {
		typed = c.as(Number, func(cell string) (string, bool) { return asNumber(cell, ",") })
	}
	if typed == nil {
		typed = c.as(Bool, asBool)
	}
	if typed == nil {
		typed = &Column{Name: c.Name, Kind: Text, Cells: c.Cells}
	}
	return typed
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

// FirstText returns the row of the first cell that keeps a column from being numbers, or -1.
func (c *Column) FirstText() int {
	for row := range c.Cells.Len() {
		if _, ok := asNumber(c.Cells.At(row), "."); !ok && !isAbsent(c.Cells.At(row)) {
			return row
		}
	}
	return -1
}

// AsIDs returns the column with every cell as it was written. It is of numbers only if they are all integers.
func (c *Column) AsIDs() *Column {
	ids := &Column{Name: c.Name, Kind: Number, Cells: c.Cells}
	for row := range c.Cells.Len() {
		cell := c.Cells.At(row)
		if c.Kind == Untyped && IsInteger(cell) || c.Kind == Number && digits(strings.TrimPrefix(cell, "-")) {
			continue
		}
		ids.Kind = Text
		break
	}
	return ids
}
