package table

import (
	"regexp"
	"slices"
	"strings"
)

// sampled is a record that is not empty, from the start of a file.
type sampled struct {
	cells      []string
	line       int
	afterBlank bool
}

func filled(cells []string) (count int) {
	for _, cell := range cells {
		if cell != "" {
			count++
		}
	}
	return count
}

func sample(r records) (rows []sampled) {
	for blank := false; r.rest != "" && len(rows) < 200; {
		cells, line, err := r.next()
		if err != nil {
			break
		}
		if filled(cells) > 0 {
			rows = append(rows, sampled{slices.Clone(cells), line, blank})
		}
		blank = filled(cells) == 0
	}
	return rows
}

// commonest returns the most frequent measure above 1, the larger on a tie, and its frequency.
func commonest(rows []sampled, measure func([]string) int) (value, count int) {
	counts := map[int]int{}
	for _, row := range rows {
		if m := measure(row.cells); m > 1 {
			if counts[m]++; counts[m] > count || counts[m] == count && m > value {
				value, count = m, counts[m]
			}
		}
	}
	return value, count
}

var declared = regexp.MustCompile(`^"?(?i:sep)=([[:ascii:]])"?[,;\t]*\n`)

// split chooses the delimiter: one that gives a known heading, and then the one that gives most records one width.
// A file of one column has none.
func split(text string) records {
	if found := declared.FindStringSubmatch(text[:min(len(text), 4096)]); found != nil {
		return records{rest: text[len(found[0]):], delimiter: found[1][0], line: 2}
	}
	best, most := records{rest: text, line: 1}, 0
	if rows := sample(best); len(rows) > 0 && isHeading(rows[0].cells[0]) && !strings.ContainsAny(rows[0].cells[0], "\t;,| ") {
		most = 1000 // only a known heading among others outweighs one alone
	}
	for _, delimiter := range []byte("\t;,|") {
		r := records{rest: text, delimiter: delimiter, line: 1}
		rows := sample(r)
		_, count := commonest(rows, func(cells []string) int { return len(cells) })
		if slices.ContainsFunc(rows[:min(len(rows), titleRows)], func(row sampled) bool { return filled(row.cells) > 1 && knownHeader(row.cells) }) {
			count += 1000
		} else if 2*count <= len(rows) {
			continue
		}
		if count > most {
			best, most = r, count
		}
	}
	return best
}

// titleRows is the most records that may come before the header.
const titleRows = 20

func numeric(cell string) bool { return cell != "" && strings.Trim(cell, "0123456789.,:/- ") == "" }

func knownHeader(cells []string) bool {
	return !numeric(cells[0]) && slices.ContainsFunc(cells, func(cell string) bool { return !strings.ContainsAny(cell, "\t;,|:") && isHeading(cell) })
}

// findHeader passes over titles, which have one cell, and over notes such as "Exported:,2024-01-05".
func findHeader(rows []sampled) sampled {
	usual, _ := commonest(rows, filled)
	rows = rows[:min(len(rows), titleRows)]
	first := slices.IndexFunc(rows, func(row sampled) bool { return filled(row.cells) > 1 })
	if first < 0 { // one column
		return rows[max(0, slices.IndexFunc(rows, func(row sampled) bool { return row.afterBlank && knownHeader(row.cells) }))]
	}
	for i := first; i < len(rows); i++ {
		cells := rows[i].cells
		if filled(cells) < usual && (cells[0] != "" || !knownHeader(cells)) || slices.ContainsFunc(cells, numeric) || strings.HasSuffix(cells[0], ":") {
			continue
		}
		if rows[i].afterBlank && !knownHeader(rows[first].cells) || knownHeader(cells) && (rows[i].afterBlank || !knownHeader(rows[first].cells)) {
			return rows[i]
		}
		break
	}
	return rows[first]
}
