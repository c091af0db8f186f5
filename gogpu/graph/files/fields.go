package files

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"gogpu/gogpu/store"
)

// blanks, as a separator, stands for any run of spaces and tabs.
const blanks = ' '

func isBlank(b byte) bool { return b == ' ' || b == '\t' }

// splitter parts lines into fields, which it reuses. encoding/csv has no runs of blanks, and allocates for each line.
type splitter struct {
	separator byte
	comments  string
	fields    [][]byte
}

func (s *splitter) parts(b byte) bool { return b == s.separator || s.separator == blanks && b == '\t' }

func (s *splitter) marks(b byte) bool { return strings.IndexByte(s.comments, b) >= 0 }

func (s *splitter) isComment(line []byte) bool {
	line = bytes.TrimSpace(line)
	if s.marks(line[0]) {
		at := store.CellError.FindIndex(line[:min(len(line), 12)])
		return at == nil || at[0] > 0 || at[1] < len(line) && line[at[1]] == ' '
	}
	return s.comments != "" && bytes.HasPrefix(line, []byte("//"))
}

// endsLine reports whether a comment starts at i. It must stand apart, unless it cannot be part of a name.
func (s *splitter) endsLine(line []byte, i int) bool {
	return i > 0 && isBlank(line[i-1]) && s.marks(line[i]) &&
		(i+1 == len(line) || isBlank(line[i+1]) || s.separator == blanks && len(s.fields) >= 2)
}

func (s *splitter) split(line []byte) ([][]byte, error) {
	s.fields = s.fields[:0]
	for i := 0; i <= len(line); i++ {
		for i < len(line) && isBlank(line[i]) && (s.separator == blanks || line[i] != s.separator) {
			i++
		}
		if i < len(line) {
			if text, end, ok := s.enclosed(line, i); ok {
				s.fields, i = append(s.fields, text), end
				continue
			} else if line[i] == '"' {
				return nil, errors.New("a quote is not closed at the end of its field")
			}
		}
		start := i
		if i < len(line) && s.endsLine(line, i) {
			line = line[:i]
		}
		for separator := s.separator; i < len(line) && line[i] != separator; i++ {
			if line[i] > ' ' {
				continue
			}
			if s.parts(line[i]) {
				break
			}
			if i+1 < len(line) && s.endsLine(line, i+1) {
				line = line[:i+1]
			}
		}
		text := bytes.TrimSpace(line[start:i])
		if s.separator != blanks || len(text) > 0 && (len(s.fields) != 1 || !isArrow(text)) {
			s.fields = append(s.fields, text)
		}
	}
	return s.fields, nil
}

func isArrow(text []byte) bool { return string(text) == "->" || string(text) == "--" }

// enclosed reads a field that is quoted, or that is NetworkX's dictionary of attributes, and finds its separator.
func (s *splitter) enclosed(line []byte, start int) (text []byte, end int, ok bool) {
	quote := line[start]
	if quote != '"' && quote != '\'' {
		if quote != '{' || len(s.fields) != 2 {
			return nil, 0, false
		}
		text = bytes.TrimSpace(line[start:])
		return text, len(line), isAttributes(text)
	}
	doubled := false
	for end = start + 1; end < len(line); end++ {
		if line[end] == quote {
			if end+1 == len(line) || line[end+1] != quote {
				break
			}
			doubled, end = true, end+1
		}
	}
	if end == len(line) {
		return nil, 0, false
	}
	if text = line[start+1 : end]; doubled {
		text = bytes.ReplaceAll(text, []byte{quote, quote}, []byte{quote})
	}
	for end++; end < len(line) && !s.parts(line[end]); end++ {
		if !isBlank(line[end]) {
			return text, len(line), s.endsLine(line, end)
		}
	}
	return text, end, true
}

func isAttributes(field []byte) bool {
	return string(field) == "{}" || bytes.HasPrefix(field, []byte("{'")) && bytes.HasSuffix(field, []byte("}"))
}

var weightAttribute = regexp.MustCompile(`[{ ]'weight': (?:np\.\w+\()?([^,})]*)`)

// integer reads one that is written in the only usual way, in at most 18 digits.
func integer(text []byte) (n int64, ok bool) {
	digits := bytes.TrimPrefix(text, []byte("-"))
	if len(digits) == 0 || len(digits) > 18 || digits[0] == '0' && len(text) > 1 {
		return 0, false
	}
	for _, b := range digits {
		if b-'0' > 9 {
			return 0, false
		}
		n = 10*n + int64(b-'0')
	}
	if len(digits) < len(text) {
		n = -n
	}
	return n, true
}

// wholeNumber also reads what NumPy and pandas make of an integer among floats: 3.0, or 3.000e+00.
func wholeNumber(text []byte) (int64, bool) {
	if n, ok := integer(text); ok || !bytes.ContainsAny(text, ".+") || text[0] == '+' {
		return n, ok
	}
	x, err := strconv.ParseFloat(string(text), 64)
	return int64(x), err == nil && x == math.Trunc(x) && math.Abs(x) < 1<<53
}

// decimals reads weights, and notes where it cannot tell a decimal comma from one that groups digits.
type decimals struct {
	mark         string // "." or ",", if the caller said
	point, comma bool   // a point has been seen, and a comma that can only be decimal
	doubts       map[byte]error
}

var grouped = map[byte]*regexp.Regexp{
	',': regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$`),
	'.': regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$`),
}

func (d *decimals) parse(text []byte, line int64) (float32, error) {
	plain := text
	if d.mark == "," || bytes.IndexByte(text, ',') >= 0 {
		plain = d.withPoint(text, line)
	} else if !d.point && bytes.IndexByte(text, '.') >= 0 {
		d.point = true
		d.doubt('.', text, line)
	}
	x, err := strconv.ParseFloat(string(plain), 64)
	switch {
	case err != nil && !errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("expected a number for the weight, got %.40q", text)
	case !(math.Abs(x) <= math.MaxFloat32):
		return 0, fmt.Errorf("expected a weight that is finite as a float32, got %.40s", text)
	}
	return float32(x), nil
}

// withPoint rewrites a number as Go reads it, or returns nothing.
func (d *decimals) withPoint(text []byte, line int64) []byte {
	mark := d.mark
	switch {
	case mark != "":
	case bytes.LastIndexByte(text, '.') > bytes.LastIndexByte(text, ','):
		mark = "."
	case grouped[','].Match(text):
		mark = ","
		d.doubt(',', text, line)
	default:
		mark, d.comma = ",", true
	}
	if group := ",."[strings.Index(".,", mark)]; grouped[group].Match(text) {
		text = bytes.ReplaceAll(text, []byte{group}, nil)
	} else if bytes.IndexByte(text, group) >= 0 {
		return nil
	}
	return bytes.Replace(text, []byte(","), []byte("."), 1)
}

func (d *decimals) doubt(mark byte, text []byte, line int64) {
	if d.doubts == nil {
		d.doubts = map[byte]error{}
	}
	if d.mark == "" && d.doubts[mark] == nil {
		d.doubts[mark] = fmt.Errorf(`line %d: the %q in %.40s could mark decimals or thousands: pass decimal="." or decimal=","`, line, mark, text)
	}
}

// settled is an error unless the whole file has shown what its marks mean.
func (d *decimals) settled() error {
	if !d.comma {
		return d.doubts[',']
	}
	return d.doubts['.']
}
