package filter

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"gogpu/gogpu/store"
)

func decodeText(data []byte) (string, error) {
	data, _ = io.ReadAll(store.Text(bytes.NewReader(data))) // nothing in memory can fail
	if slices.Contains(data, 0) {
		return "", errors.New("it is neither text nor a .npy file; save a spreadsheet as CSV")
	}
	return strings.Map(plainRune, strings.ReplaceAll(store.AsUTF8(string(data)), "\r\n", "\n")), nil
}

// plainRune undoes what word processors and web pages do to numbers.
func plainRune(r rune) rune {
	switch {
	case r == '\n' || r == '\r' || r == '\u2028':
		return '\n'
	case r == '\t':
		return r
	case unicode.IsSpace(r) || r == '|':
		return ' '
	case unicode.Is(unicode.Cf, r) || r == '\x1a': // byte order marks and the like
		return -1
	case r == '−' || unicode.Is(unicode.Pd, r):
		return '-'
	case strings.ContainsRune("'‘’“”", r):
		return '"'
	case r == '×' || r == '·':
		return '*'
	case r == '(' || r == '{':
		return '['
	case r == ')' || r == '}':
		return ']'
	case r >= '！' && r <= '～':
		return plainRune(r - '！' + '!')
	}
	return r
}

const scalar = `[-+]?[\d.]+(?:[eE][-+]?\d+)?(?: */ *[\d.]+)?`

var (
	comment = regexp.MustCompile("(?m)(?:#|//|(?:^|[ \t])%|^sep=|^```).*")
	// What surrounds a matrix that was copied from a program: "k = np.array(", ", dtype=np.float32".
	code    = regexp.MustCompile(`^\s*[A-Za-z_][\w \t\[\]]*=|,\s*(?:\w+=[\w.":]+|(?:np|numpy|torch)\.\w+)`)
	call    = regexp.MustCompile(`(?i)\b[a-z][\w.]*(?:array|tensor|matrix|float\d\d)\[|\b(?:array|tensor|matrix)\[`)
	factor  = regexp.MustCompile(`^\s*(?:(` + scalar + `)[ \t]*\*?|\[(` + scalar + `)\][ \t]*\*)\s*\[`)
	divisor = regexp.MustCompile(`\][ \t]*([/*])[ \t]*(` + scalar + `)[\s;]*$`)
	slash   = regexp.MustCompile(` */ *`)
	// Without brackets, a slash that stands apart may end a row, or divide the whole matrix.
	looseSlash = regexp.MustCompile(`[ \t]/|/[ \t]`)
	transposed = regexp.MustCompile(`^[^"]*\]\.?"`)
	innerGroup = regexp.MustCompile(`\[[^\[\]]*\]`)
)

// Parse reads a matrix as people type it. Lines, semicolons or brackets end rows, and commas or spaces part numbers.
func Parse(data []byte) (Filter, error) {
	text, err := decodeText(data)
	if err != nil {
		return Filter{}, err
	}
	if at := store.CellError.FindStringIndex(text); at != nil {
		return Filter{}, fmt.Errorf("line %d: expected a number, got %q", 1+strings.Count(text[:at[0]], "\n"), text[at[0]:at[1]])
	}
	keepLines := func(s string) string { return strings.Repeat("\n", strings.Count(s, "\n")) }
	text = call.ReplaceAllString(code.ReplaceAllStringFunc(comment.ReplaceAllString(text, ""), keepLines), "[")
	scale := 1.0
	if m := factor.FindStringSubmatch(text); m != nil {
		if scale, err = parseNumber(m[1] + m[2]); err != nil {
			return Filter{}, err
		}
		text = keepLines(m[0]) + "[" + text[len(m[0]):]
	}
	if m := divisor.FindStringSubmatch(text); m != nil {
		by, err := parseNumber(m[2])
		if err != nil {
			return Filter{}, err
		}
		if top, bottom, isFraction := strings.Cut(m[2], "/"); m[1] == "/" && isFraction {
			return Filter{}, fmt.Errorf("it is divided twice, by %s and by %s: divide it once", top, bottom)
		} else if m[1] == "/" {
			by = 1 / by
		}
		scale, text = scale*by, strings.TrimSuffix(text, m[0])+"]"
	}
	if looseSlash.MatchString(text) && !strings.Contains(text, "[") {
		return Filter{}, errors.New("a slash with a space beside it is unclear: write a fraction as 1/4, a divisor as [1 2 1] / 4, and end rows with semicolons")
	}
	if transposed.MatchString(text) {
		return Filter{}, errors.New("it cannot be transposed: write a column as [1; 2; 1]")
	}
	rows, err := splitRows(slash.ReplaceAllString(text, "/"))
	if err != nil {
		return Filter{}, err
	}
	f, err := readRows(rows)
	for i := range f.Values {
		f.Values[i] *= scale
	}
	return f, err
}

// parseNumber also takes a fraction, a decimal comma, and C's suffix for a float.
func parseNumber(text string) (float64, error) {
	var parts [2]float64
	top, bottom, isFraction := strings.Cut(text, "/")
	if !isFraction {
		bottom = "1"
	}
	for i, part := range []string{top, bottom} {
		var err error
		part = strings.Replace(strings.TrimRight(strings.TrimSpace(part), "fF"), ",", ".", 1)
		if parts[i], err = strconv.ParseFloat(part, 64); err != nil || !digit.MatchString(part) {
			return 0, fmt.Errorf("expected a number, got %.40q", text)
		}
	}
	if parts[1] == 0 {
		return 0, fmt.Errorf("%.40q divides by zero", text)
	}
	return parts[0] / parts[1], nil
}
