package files

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gogpu/gogpu/store"
)

// row is a line from the start of an edge list, from which its layout is worked out.
type row struct {
	text   []byte
	line   int64
	fields [][]byte
}

// cell is empty where the row has no such field.
func cell(fields [][]byte, place int) []byte {
	if place < 0 || place >= len(fields) {
		return nil
	}
	return fields[place]
}

func filled(fields [][]byte) int {
	n := len(fields)
	for n > 0 && len(fields[n-1]) == 0 {
		n--
	}
	return n
}

var numeral = regexp.MustCompile(`^[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?$`)

func (r row) numbered(places ...int) bool {
	return !slices.ContainsFunc(places, func(place int) bool {
		_, _, ok := wideInteger(cell(r.fields, place))
		return !ok
	})
}

func splitAll(rows []row, s splitter) []row {
	rows = slices.Clone(rows)
	for i := range rows {
		s.fields = nil
		rows[i].fields, _ = s.split(rows[i].text) // a bad line is reported when it is read as an edge
	}
	return rows
}

func countRows(rows []row, test func(row) bool) (n int) {
	for _, r := range rows {
		if test(r) {
			n++
		}
	}
	return n
}

// Blanks part the names, and the only comma is in the weight.
var decimalAfterBlanks = regexp.MustCompile(`^\s*("[^"]*"|[^\s,]+)\s+("[^"]*"|[^\s,]+)\s+[-+\d]+,[-+\deE]+(\s[^,]*)?$`)

// chooseSeparator takes the one that finds integers at the start of most lines, or failing that two fields.
func chooseSeparator(rows []row, comments string) (best byte) {
	most := -1
	for _, separator := range []byte{'\t', ';', '|', ',', blanks} {
		score := 0
		for _, r := range splitAll(rows, splitter{separator: separator, comments: comments}) {
			switch {
			case filled(r.fields) < 2 || len(r.fields[1]) == 0:
			case separator == ',' && decimalAfterBlanks.Match(r.text):
			case r.numbered(0, 1) || isAttributes(cell(r.fields, 2)):
				score += 3
			case separator == blanks: // names have spaces more often than lines lack their separator
				score++
			default:
				score += 2
			}
		}
		if score > most || score == 0 && most == 0 {
			best, most = separator, score
		}
	}
	return best
}

const endWord = `(node|vertex|id|name|user|page|city|airport|station|index|idx)`

// What headers call their columns, in lower case and without punctuation.
var (
	sourceTitle = regexp.MustCompile(`^(` + endWord + `*(source|src|from|start|origin|parent|follower|sender|citing)` + endWord + `*|` + endWord + `+[1a])$`)
	targetTitle = regexp.MustCompile(`^(` + endWord + `*(target|tgt|dst|dest|destination|to|end|child|followee|followed|receiver|recipient|cited)` + endWord + `*|` + endWord + `+[2b])$`)
	weightTitle = regexp.MustCompile(`^(edge)?(weights?|wt|w)$`)
	amountTitle = regexp.MustCompile(`^(weight|cost|dist|length|value|score|rating|count)`)
	otherTitle  = regexp.MustCompile(`^(edge)?(id|key|type|label|year|time|ts)$|timestamp|date`)
	punctuation = regexp.MustCompile(`[^\pL\pN]`)
)

func plainTitle(title []byte) []byte { return punctuation.ReplaceAll(bytes.ToLower(title), nil) }

func (r row) find(title *regexp.Regexp) int {
	return slices.IndexFunc(r.fields, func(field []byte) bool { return title.Match(plainTitle(field)) })
}

// layout says where an edge list's values are.
type layout struct {
	source, target, weight int // the weight's is -1 if there is none
	header                 row
	skip                   int // the rows up to the header's end
}

// findEnds reports whether a row names the source's column and the target's.
func (l *layout) findEnds(r row, columns []Column) bool {
	source, target := r.find(sourceTitle), r.find(targetTitle)
	if len(columns) > 0 && columns[0].Name != "" {
		source, target = r.placeOf(columns[0]), r.placeOf(columns[1])
	}
	if source < 0 || target < 0 {
		return false
	}
	l.source, l.target, l.header = source, target, r
	return true
}

func (r row) placeOf(c Column) int {
	if c.Name == "" {
		return c.Place
	}
	return slices.IndexFunc(r.fields, func(field []byte) bool { return strings.EqualFold(store.AsUTF8(string(field)), c.Name) })
}

// recurs reports whether a row's ends are the ends of later rows too, as a header's are not, unless it is repeated.
func (l *layout) recurs(r row, later []row) bool {
	if r.find(weightTitle) > 1 { // no edge has such a weight
		return false
	}
	ends := []string{string(cell(r.fields, l.source)), string(cell(r.fields, l.target))}
	return slices.ContainsFunc(later, func(each row) bool {
		return !bytes.Equal(each.text, r.text) &&
			(slices.Contains(ends, string(cell(each.fields, l.source))) || slices.Contains(ends, string(cell(each.fields, l.target))))
	})
}

const maxTitleRows = 8

// findHeader looks past titles for a row of known names, or else takes the first if it has words where the rest have numbers.
func (l *layout) findHeader(rows []row, o Options) {
	first := -1
	for i, r := range rows[:min(len(rows), maxTitleRows+1)] {
		if found := *l; found.findEnds(r, o.Columns) && (o.Header == Yes || !found.recurs(r, rows[i+1:]) && !numeral.Match(cell(r.fields, 2))) {
			*l = found
			l.skip = i + 1
			return
		}
		if first < 0 && filled(r.fields) > 1 {
			first = i
		}
		// What could be an edge is never passed over as a title.
		if next := i + 1; r.numbered(0, 1) || next < len(rows) && filled(r.fields) > 1 && filled(r.fields) == filled(rows[next].fields) {
			break
		}
	}
	if first < 0 {
		return
	}
	r, rest := rows[first], rows[first+1:]
	if len(r.fields[0]) == 0 && len(r.fields) > 2 && len(o.Columns) == 0 { // pandas leaves its index without a title
		l.source, l.target, l.header, l.skip = 1, 2, r, first+1
		return
	}
	wordOverNumbers := func(place int) bool {
		return len(cell(r.fields, place)) > 0 && !numeral.Match(r.fields[place]) &&
			2*countRows(rest, func(each row) bool { return numeral.Match(cell(each.fields, place)) }) > len(rest)
	}
	wordsAtEnds := !numeral.Match(cell(r.fields, l.source)) && !numeral.Match(cell(r.fields, l.target)) && !l.recurs(r, rest)
	if o.Header == Yes || wordsAtEnds && (wordOverNumbers(l.source) && wordOverNumbers(l.target) || wordOverNumbers(2)) {
		l.header, l.skip = r, first+1
	}
}

// chooseLayout also takes a comment for the header, if it is the last before the edges and names their columns.
func chooseLayout(rows []row, comment row, o Options) (l layout, err error) {
	l.source, l.target = 0, 1
	if len(o.Columns) > 0 && o.Columns[0].Name == "" {
		l.source, l.target = o.Columns[0].Place, o.Columns[1].Place
	}
	if o.Header != No {
		if len(rows) > 1 && len(rows[1].fields) == len(rows[0].fields)+1 && rows[0].text[0] == '"' && bytes.HasPrefix(rows[1].text, []byte(`"1"`)) {
			rows[0].fields = slices.Insert(rows[0].fields, 0, nil) // R numbers its rows, in a column that the header lacks
		}
		l.findHeader(rows, o)
		if l.skip == 0 && len(rows) > 0 && filled(comment.fields) == filled(rows[0].fields) {
			l.findEnds(comment, o.Columns)
		}
	}
	places := []*int{&l.source, &l.target, &l.weight}
	l.weight = l.findWeight(rows[l.skip:])
	if len(o.Columns) > 0 {
		l.weight = -1
	}
	for i, c := range o.Columns {
		if *places[i] = l.header.placeOf(c); *places[i] < 0 {
			return l, fmt.Errorf("no header has a column named %q", c.Name)
		}
	}
	if o.Weighted == No {
		l.weight = -1
	} else if o.Weighted == Yes && l.weight < 0 {
		return l, errors.New("found no column of weights; columns= can name it")
	}
	return l, nil
}

// findWeight takes a column by its title, or else the one after the ends, unless its title says that it is something else.
func (l *layout) findWeight(rows []row) int {
	for _, title := range []*regexp.Regexp{weightTitle, amountTitle} {
		if place := l.header.find(title); place >= 0 {
			return place
		}
	}
	next := max(l.source, l.target) + 1
	title := cell(l.header.fields, next)
	weighed := countRows(rows, func(r row) bool {
		return len(title) == 0 && len(cell(r.fields, next)) > 0 || numeral.Match(cell(r.fields, next))
	})
	// If few lines have the column, and not the first, then they are the ones to be refused.
	if weighed == 0 || otherTitle.Match(plainTitle(title)) || len(title) == 0 && len(rows[0].fields) <= next && 2*weighed <= len(rows) {
		return -1
	}
	return next
}
