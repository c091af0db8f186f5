package files

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Some collections write the banner with one percent sign.
var banner = regexp.MustCompile(`(?i)^\s*%%?\s?MatrixMarket\b`)

// matrix is a Matrix Market file. Its rows are sources, and its columns targets.
type matrix struct {
	*lines
	splitter
	decimals
	dense, pattern, symmetric, skew bool
	size, entries                   int64
}

func (m *matrix) readBanner() error {
	line, _ := m.next()
	words := strings.Fields(strings.ToLower(string(line[len(banner.Find(line)):])))
	if len(words) == 3 {
		words = append(words, "general")
	}
	if slices.Contains(words, "complex") {
		return errors.New("the matrix is complex, and weights must be real; load it with SciPy, and pass its abs() to Graph.from_scipy")
	}
	for i, known := range [][]string{
		{"matrix"}, {"coordinate", "array"}, {"real", "double", "integer", "unsigned-integer", "pattern"},
		{"general", "symmetric", "skew-symmetric", "hermitian"},
	} {
		if i >= len(words) || !slices.Contains(known, words[i]) {
			return fmt.Errorf("expected word %d of the banner to be %s, got %.80q", i+2, strings.Join(known, " or "), line)
		}
	}
	m.dense, m.pattern, m.skew = words[1] == "array", words[2] == "pattern", words[3] == "skew-symmetric"
	if m.symmetric = words[3] != "general" && !m.skew; m.dense && m.pattern {
		return errors.New("an array cannot be a pattern")
	}
	return nil
}

// row returns the next line's fields, of which there must be `want`, or nil at the end.
func (m *matrix) row(want int, what string) ([][]byte, error) {
	for line, ok := m.next(); ok; line, ok = m.next() {
		if m.isComment(line) {
			continue
		}
		fields, err := m.splitter.split(line)
		if err != nil || len(fields) != want {
			return nil, fmt.Errorf("expected %s, got %.60q", what, line)
		}
		return fields, nil
	}
	return nil, nil
}

func (m *matrix) readSize(maxNodes int64) error {
	want, what := 3, "the numbers of rows, columns and entries"
	if m.dense {
		want, what = 2, "the numbers of rows and columns"
	}
	fields, err := m.row(want, what)
	if fields == nil && err == nil {
		err = fmt.Errorf("expected %s, but the file ends", what)
	}
	var sizes [3]int64
	for i, field := range fields {
		var ok bool
		if sizes[i], ok = wholeNumber(field); !ok || sizes[i] < 0 {
			return fmt.Errorf("expected %s, got %.40q", what, field)
		}
	}
	switch m.size, m.entries = sizes[0], sizes[2]; {
	case err != nil:
		return err
	case sizes[0] != sizes[1]:
		return fmt.Errorf("expected a square matrix, got %d rows and %d columns", sizes[0], sizes[1])
	case m.size > maxNodes:
		return fmt.Errorf("expected at most %d vertices, which max_nodes can raise, got %d", maxNodes, m.size)
	case m.dense && m.symmetric:
		m.entries = m.size * (m.size + 1) / 2
	case m.dense && m.skew:
		m.entries = m.size * (m.size - 1) / 2
	case m.dense:
		m.entries = m.size * m.size
	}
	return nil
}

// firstRow is where an array's column starts.
func (m *matrix) firstRow(column int32) int32 {
	switch {
	case m.skew:
		return column + 1
	case m.symmetric:
		return column
	}
	return 0
}

// entry reads a line into e, which for an array holds the entry before. It reports false at the end.
func (m *matrix) entry(e *edge, weighted bool) (ok bool, err error) {
	want, what := 3, "a row, a column and a value"
	if m.dense {
		want, what = 1, "one value"
	} else if m.pattern {
		want, what = 2, "a row and a column"
	}
	fields, err := m.row(want, what)
	if fields == nil {
		return false, err
	}
	if m.dense {
		if e.src++; int64(e.src) >= m.size {
			e.src, e.dst = m.firstRow(e.dst+1), e.dst+1
		}
	} else {
		for i, end := range []*int32{&e.src, &e.dst} {
			n, ok := wholeNumber(fields[i])
			if !ok || n < 1 || n > m.size {
				return false, fmt.Errorf("expected a row and a column from 1 to %d, got %.40q", m.size, fields[i])
			}
			*end = int32(n - 1)
		}
	}
	if weighted || m.dense {
		e.weight, err = m.parse(fields[want-1], m.number)
	}
	return true, err
}

func (c *contents) parseMatrix(l *lines, o Options) error {
	if o.Header != Guess || o.Names || o.Nodes >= 0 || o.Columns != nil || o.Separator != "" {
		return errors.New("it is a Matrix Market file, and header, names, num_nodes, columns and separator are for edge lists")
	}
	m := matrix{lines: l, splitter: splitter{separator: blanks, comments: "%#"}, decimals: decimals{mark: o.Decimal}}
	err := m.readBanner()
	if err == nil && m.pattern && o.Weighted == Yes {
		err = errors.New("the matrix is a pattern, without weights")
	}
	if err == nil {
		err = m.readSize(o.MaxNodes)
	}
	if err == nil {
		c.Nodes, c.Directed, c.Signed = m.size, o.Directed.or(!m.symmetric), true
		c.weighted, c.names = o.Weighted.or(!m.pattern), Names{First: 1}
		err = c.readEntries(&m)
	}
	if err != nil {
		return atLine(l.number, err)
	}
	return m.settled()
}

func (c *contents) readEntries(m *matrix) error {
	e := edge{src: m.firstRow(0) - 1}
	for count := int64(0); ; count++ {
		switch ok, err := m.entry(&e, c.weighted); {
		case err != nil:
			return err
		case !ok && count < m.entries:
			return fmt.Errorf("the file ends after %d of its %d entries", count, m.entries)
		case !ok:
			return nil
		case count == m.entries:
			return fmt.Errorf("there are more than the %d entries that the header gives", m.entries)
		case m.dense && e.weight == 0:
			continue
		}
		back, mirrored := edge{e.dst, e.src, e.weight}, e.src != e.dst && (m.skew || m.symmetric && c.Directed)
		if m.skew {
			back.weight = -e.weight
		}
		if least := min(e.weight, back.weight); least < 0 && c.negative == "" {
			c.negative = fmt.Sprintf("line %d of its file gives %v", m.number, least)
		}
		err := c.add(e)
		if err == nil && mirrored {
			err = c.add(back)
		}
		if err != nil {
			return err
		}
	}
}
