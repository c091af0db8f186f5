package filter

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// row is the text of one row of a matrix, and the line on which it starts.
type row struct {
	text string
	line int
}

const padding = " \t\n,;\""

func blank(text string) bool { return strings.Trim(text, padding) == "" }

var (
	nextMatrix = regexp.MustCompile(`\][\s,]*\][\s,]*\[`)
	severalIn  = regexp.MustCompile(`[\d.],?[ \t]+[-+\d.]|,.*,`)
)

func splitRows(text string) ([]row, error) {
	if strings.Count(text, "[") != strings.Count(text, "]") {
		return nil, errors.New("its brackets do not pair up")
	}
	if nextMatrix.MatchString(text) {
		return nil, errors.New("it holds several matrices: give one for each channel in a .npy file")
	}
	var rows []row
	add := func(text string, line int) {
		if !blank(text) {
			rows = append(rows, row{text, line})
		}
	}
	// A bracketed row may run over lines, as NumPy prints it.
	if groups := innerGroup.FindAllStringIndex(text, -1); len(groups) > 1 {
		if outside := strings.Trim(innerGroup.ReplaceAllString(text, ""), padding+"[]"); outside != "" {
			return nil, fmt.Errorf("%.40q is outside the rows' brackets", outside)
		}
		line, counted := 1, 0
		for _, g := range groups {
			line, counted = line+strings.Count(text[counted:g[0]], "\n"), g[0]
			add(strings.ReplaceAll(text[g[0]+1:g[1]-1], "\n", " "), line)
		}
		return rows, nil
	}
	for i, line := range strings.Split(strings.NewReplacer("[", " ", "]", " ").Replace(text), "\n") {
		add(line, i+1)
	}
	// Semicolons end rows, except in a spreadsheet's export: several lines, with one number between each two.
	lines, several := rows, false
	for _, line := range lines {
		several = several || slices.ContainsFunc(strings.Split(line.text, ";"), severalIn.MatchString)
	}
	between := func(r row) bool { return strings.Contains(strings.Trim(r.text, padding), ";") }
	if len(lines) > 1 && !several && slices.ContainsFunc(lines, between) {
		return lines, nil
	}
	rows = nil
	for _, line := range lines {
		for part := range strings.SplitSeq(line.text, ";") {
			add(part, line.line)
		}
	}
	return rows, nil
}

var (
	spaced     = regexp.MustCompile(`[\d.fF"][ \t]+[-+\d."]`)
	looseComma = regexp.MustCompile(`(?:^|[^\d]),|,(?:[^\d]|$)`)
	cell       = regexp.MustCompile(`"[^"]*"|[^ \t,;"]+|[,;]`)
	wideCell   = regexp.MustCompile(`"[^"]*"|[^ \t;"]+|;`)
	lone       = regexp.MustCompile(`^\s*-?0,\d\d+\s*$`)
)

// decimalCommas reports whether commas are within numbers, which they are when something else parts the numbers.
func decimalCommas(rows []row) bool {
	parted := false
	for _, r := range rows {
		text := strings.Trim(r.text, padding)
		if looseComma.MatchString(text) {
			return false
		}
		parted = parted || strings.Contains(text, ";") || spaced.MatchString(text)
	}
	return parted
}

func readRows(rows []row) (Filter, error) {
	if len(rows) == 0 {
		return Filter{}, errors.New("it holds no numbers")
	}
	pattern := cell
	if decimalCommas(rows) {
		pattern = wideCell
	} else if !slices.ContainsFunc(rows, func(r row) bool { return !strings.Contains(r.text, "0,") || strings.Count(r.text, ",") != 1 }) {
		if i := slices.IndexFunc(rows, func(r row) bool { return lone.MatchString(r.text) }); i >= 0 {
			return Filter{}, fmt.Errorf("line %d: %q could be one number or two: use a decimal point, or a space after the comma", rows[i].line, strings.TrimSpace(rows[i].text))
		}
	}
	matrix := make([][]float64, len(rows))
	for i, r := range rows {
		afterSeparator := false
		for _, text := range pattern.FindAllString(strings.Trim(r.text, " \t,;"), -1) {
			isSeparator := text == "," || text == ";"
			if isSeparator && afterSeparator {
				return Filter{}, fmt.Errorf("line %d: a number is missing between two separators", r.line)
			}
			if afterSeparator = isSeparator; isSeparator || text == `""` {
				continue
			}
			value, err := parseNumber(strings.Trim(text, `"`))
			if err != nil && i == 0 && matrix[0] == nil {
				err = fmt.Errorf("%w; start a title or a comment with #", err)
			}
			if err != nil {
				return Filter{}, fmt.Errorf("line %d: %w", r.line, err)
			}
			matrix[i] = append(matrix[i], value)
		}
	}
	if first, rest := matrix[0], matrix[1:]; len(rest) > 0 && len(first) > 0 && len(first) <= 2 && len(first) != len(rest[0]) &&
		first[0] == float64(len(rest)) && first[len(first)-1] == float64(len(rest[0])) {
		matrix, rows = rest, rows[1:] // the first line gave the size
	}
	for i, values := range matrix {
		if len(values) != len(matrix[0]) {
			return Filter{}, fmt.Errorf("line %d: row %d has a length of %d, and the first row has %d", rows[i].line, i+1, len(values), len(matrix[0]))
		}
	}
	return Filter{[]int64{int64(len(matrix)), int64(len(matrix[0]))}, slices.Concat(matrix...)}, nil
}
