package table

import (
	"fmt"
	"strings"
)

// records splits delimited text. encoding/csv will not do: it either refuses `12" single` and `"Heroes" (live)`,
// or lets a quote that is never closed swallow the rows after it.
type records struct {
	rest      string
	delimiter byte
	line      int // where rest starts
	cells     []string
}

// next returns a record's trimmed cells, until the next call, and its first line.
func (r *records) next() (cells []string, line int, err error) {
	r.cells, line = r.cells[:0], r.line
	for {
		cell, err := r.cell()
		if err != nil {
			return nil, line, err
		}
		if r.cells = append(r.cells, strings.TrimSpace(cell)); r.rest == "" {
			return r.cells, line, nil
		}
		last := r.rest[0] == '\n'
		if r.rest = r.rest[1:]; last {
			r.line++
			return r.cells, line, nil
		}
	}
}

// cell stops at the delimiter or the line's end.
func (r *records) cell() (string, error) {
	// Spreadsheets keep leading zeros as ="007".
	if body, quoted := strings.CutPrefix(strings.TrimPrefix(strings.TrimLeft(r.rest, " "), "="), `"`); quoted {
		end := closingQuote(body)
		after := strings.TrimLeft(body[min(end+1, len(body)):], " ")
		breaks := strings.Count(body[:end], "\n")
		if end < len(body) && (after == "" || after[0] == r.delimiter || after[0] == '\n') {
			r.rest, r.line = after, r.line+breaks
			return strings.ReplaceAll(body[:end], `""`, `"`), nil
		}
		if breaks > 0 || end == len(body) {
			return "", fmt.Errorf("line %d opens a quote that it does not close", r.line)
		}
	}
	end := 0
	for end < len(r.rest) && r.rest[end] != r.delimiter && r.rest[end] != '\n' {
		end++
	}
	cell := r.rest[:end]
	r.rest = r.rest[end:]
	return cell, nil
}

// closingQuote is the place of the first quote that is not doubled, or else the text's length.
func closingQuote(text string) int {
	for at := 0; ; at += 2 {
		next := strings.IndexByte(text[at:], '"')
		if next < 0 {
			return len(text)
		}
		if at += next; !strings.HasPrefix(text[at:], `""`) {
			return at
		}
	}
}
