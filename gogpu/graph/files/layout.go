package files

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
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

func everyRow(rows []row, test func(row) bool) bool { return countRows(rows, test) == len(rows) }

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

// layout says where an edge list's values are.
type layout struct {
	source, target, weight int // the weight's is -1 if there is none
	direction              int // the column that may say of each edge that it is undirected, or -1
	header                 row
	skip                   int // the rows up to the header's end
}

// chooseLayout also takes a comment for the header, if it is the last before the edges and names their columns.
func chooseLayout(rows []row, comment row, o Options) (l layout, err error) {
	l.source, l.target = 0, 1
	if len(o.Columns) > 0 && o.Columns[0].Name == "" {
		l.source, l.target = o.Columns[0].Place, o.Columns[1].Place
	}
	if o.Header != No {
		if lacksIndexTitle(rows) {
			rows[0].fields = slices.Insert(rows[0].fields, 0, nil)
		}
		l.findHeader(rows, o)
		if l.skip == 0 && len(rows) > 0 && filled(comment.fields) == filled(rows[0].fields) {
			l.findEnds(comment, o.Columns)
		}
	}
	if l.direction = -1; o.Directed == Guess {
		l.direction = l.header.find(typeTitle)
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

// A column of these is refused, since to pass over it would lose the weights.
var withUnit = regexp.MustCompile(`^(\p{Sc} ?\d[\d.,]*|\d[\d.,]*[ \x{a0}]?(%|\p{Sc}|[a-z]{1,3}))$`)

// findWeight takes a column by its title, or else the one after the ends, unless its title says that it is something else.
func (l *layout) findWeight(rows []row) int {
	for _, title := range []*regexp.Regexp{weightTitle, amountTitle} {
		if place := l.header.find(title); place >= 0 && place != l.source && place != l.target {
			return place
		}
	}
	next := max(l.source, l.target) + 1
	title := cell(l.header.fields, next)
	weighed := countRows(rows, func(r row) bool {
		return len(title) == 0 && len(cell(r.fields, next)) > 0 || numeral.Match(cell(r.fields, next)) || withUnit.Match(cell(r.fields, next))
	})
	// If few lines have the column, and not the first, then they are the ones to be refused.
	if weighed == 0 || otherTitle.Match(plainTitle(title)) || len(title) == 0 && len(rows[0].fields) <= next && 2*weighed <= len(rows) {
		return -1
	}
	return next
}
