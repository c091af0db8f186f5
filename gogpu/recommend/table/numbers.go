package table

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"gogpu/gogpu/store"
)

// absent are the ways in which a column of numbers says that it has none.
var absent = []string{"", "-", "na", "n/a", "nan", "null", "none", `\n`}

func isAbsent(cell string) bool {
	return len(cell) <= 4 && slices.ContainsFunc(absent, func(word string) bool { return strings.EqualFold(word, cell) }) ||
		cell[0] == '#' && store.CellError.FindString(cell) == cell
}

func digits(text string) bool {
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return text != ""
}

// isInteger reports whether a number would be written back the same, even by JavaScript. So 007 is not one.
func isInteger(text string) bool {
	size := strings.TrimPrefix(text, "-")
	return text == "0" || digits(size) && size[0] != '0' && len(size) <= 15
}

// plainNumber spells a number as JSON does. Leading zeros, or more digits than a float holds, mark a code.
func plainNumber(cell string) (string, bool) {
	if isInteger(cell) {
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
	whole, fraction, split := strings.Cut(size, ".")
	if whole == "" && split {
		whole, size = "0", "0"+size
	}
	if !digits(whole) || split && !digits(fraction) || len(whole) > 1 && whole[0] == '0' || len(whole) > 15 && !split {
		return "", false
	}
	cell = sign + size + exponent
	_, err := strconv.ParseFloat(cell, 64)
	return cell, err == nil && !strings.Contains(exponent, "_")
}

// numberFormat reads numbers as a spreadsheet shows them: $1,250.50, or 1.250,50 €.
type numberFormat struct {
	point, group string
	currency     rune // a column has at most one
}

var separators = strings.NewReplacer("\u2212", "-", "\u00a0", " ", "\u202f", " ", "'", " ", "\u2019", " ")

func (f *numberFormat) read(cell string) (string, bool) {
	if at := strings.IndexFunc(cell, func(r rune) bool { return unicode.Is(unicode.Sc, r) }); at >= 0 {
		symbol, size := utf8.DecodeRuneInString(cell[at:])
		if f.currency != 0 && symbol != f.currency || at > 1 && at+size < len(cell) {
			return "", false
		}
		f.currency, cell = symbol, cell[:at]+cell[at+size:]
	}
	size, negative := strings.CutPrefix(strings.TrimSpace(separators.Replace(cell)), "-")
	whole, fraction, split := strings.Cut(size, f.point)
	groups := strings.Split(strings.ReplaceAll(whole, f.group, " "), " ")
	if len(groups) > 1 && (groups[0] == "" || len(groups[0]) > 3 || slices.ContainsFunc(groups[1:], func(g string) bool { return len(g) != 3 })) {
		return "", false
	}
	if size = strings.Join(groups, ""); split {
		size += "." + fraction
	}
	if negative {
		size = "-" + size
	}
	return plainNumber(size)
}
