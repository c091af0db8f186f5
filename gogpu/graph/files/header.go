package files

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"gogpu/gogpu/store"
)

const endWord = `(node|vertex|id|name|user|page|city|airport|station|country|gene|protein|index|idx)`

// What headers call their columns, in lower case and without punctuation.
var (
	sourceTitle = regexp.MustCompile(`^(` + endWord + `*(source|src|from|start|origin|parent|follower|sender|citing)` + endWord + `*|` + endWord + `+[1a]|u)$`)
	targetTitle = regexp.MustCompile(`^(` + endWord + `*(target|tgt|dst|dest|destination|to|end|child|followee|followed|receiver|recipient|cited)` + endWord + `*|` + endWord + `+[2b]|v)$`)
	weightTitle = regexp.MustCompile(`^(edge)?(weights?|wt|w)$`)
	amountTitle = regexp.MustCompile(`^(weight|cost|dist($|[^r])|length|value|score|rating|count($|[^ry]))`)
	otherTitle  = regexp.MustCompile(`^(edge)?(id|key|type|label|year|time|ts|start|end)$|timestamp|date`)
	typeTitle   = regexp.MustCompile(`^type$`)
	punctuation = regexp.MustCompile(`[^\pL\pN]`)
)

// What pandas, R and Excel call an index, and a first and second column, that have no title.
var (
	indexTitle   = regexp.MustCompile(`^(Unnamed: [\d.]+|\.\.\.1|)$`)
	madeUpTitles = regexp.MustCompile(`^(V|X|Var|Column ?)1,(V|X|Var|Column ?)2$`)
)

// listsPlaces reports whether a row is 0, 1 and so on.
func (r row) listsPlaces() bool {
	for place, field := range r.fields {
		if n, ok := integer(field); !ok || n != int64(place) {
			return false
		}
	}
	return len(r.fields) > 0
}

func plainTitle(title []byte) []byte { return punctuation.ReplaceAll(bytes.ToLower(title), nil) }

func (r row) find(title *regexp.Regexp) int {
	return slices.IndexFunc(r.fields, func(field []byte) bool { return title.Match(plainTitle(field)) })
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

var lastDigits = regexp.MustCompile(`\d+$`)

// recurs reports whether a row's ends are the ends of later rows too, but for a number, as a header's are not, unless it is repeated.
func (l *layout) recurs(r row, later []row) bool {
	if r.find(weightTitle) > 1 { // no edge has such a weight
		return false
	}
	stem := func(r row, place int) string { return lastDigits.ReplaceAllString(string(cell(r.fields, place)), "0") }
	ends := []string{stem(r, l.source), stem(r, l.target)}
	isEnd := func(name string) bool { return name != "" && slices.Contains(ends, name) }
	return slices.ContainsFunc(later, func(each row) bool {
		return !bytes.Equal(each.text, r.text) && (isEnd(stem(each, l.source)) || isEnd(stem(each, l.target)))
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
	index := slices.IndexFunc(r.fields, func(title []byte) bool { return !indexTitle.Match(title) })
	if index > 0 && (o.Header == Yes || (row{fields: r.fields[index:]}).listsPlaces() || !slices.ContainsFunc(r.fields, numeral.Match)) {
		if l.header, l.skip = r, first+1; len(r.fields) >= index+2 && len(o.Columns) == 0 { // or else the index holds an end
			l.source, l.target = index, index+1
		}
		return
	}
	madeUp := madeUpTitles.Match(bytes.Join(r.fields[:2], []byte(","))) && !l.recurs(r, rest) && !numeral.Match(cell(r.fields, 2)) ||
		r.listsPlaces() && len(rest) > 1 && everyRow(rest, func(each row) bool { return !each.numbered(l.source) && !each.numbered(l.target) })
	wordOverNumbers := func(place int) bool {
		return len(cell(r.fields, place)) > 0 && !numeral.Match(r.fields[place]) &&
			2*countRows(rest, func(each row) bool { return numeral.Match(cell(each.fields, place)) }) > len(rest)
	}
	wordsAtEnds := index <= 0 && !numeral.Match(cell(r.fields, l.source)) && !numeral.Match(cell(r.fields, l.target)) && !l.recurs(r, rest)
	if o.Header == Yes || madeUp || wordsAtEnds && (wordOverNumbers(l.source) && wordOverNumbers(l.target) || wordOverNumbers(2)) {
		l.header, l.skip = r, first+1
	}
}

// couldFollowIndex reports whether the second and third fields are both integers, or both words.
func (r row) couldFollowIndex() bool {
	return r.numbered(1, 2) || filled(r.fields) > 2 && !slices.ContainsFunc(r.fields[1:3], numeral.Match)
}

// lacksIndexTitle reports whether the rows are numbered in a column that the header lacks, as R and pandas may leave it.
func lacksIndexTitle(rows []row) bool {
	if len(rows) < 2 || len(rows[0].fields) < 2 || slices.ContainsFunc(rows[0].fields, numeral.Match) {
		return false
	}
	last := int64(-1)
	for _, r := range rows[1:] {
		n, ok := integer(cell(r.fields, 0))
		if !ok || n <= last || filled(r.fields) > len(rows[0].fields)+1 || len(r.fields) <= len(rows[0].fields) || !r.couldFollowIndex() {
			return false
		}
		last = n
	}
	// Two titles above three plain numbers may lack the weight's instead.
	return len(rows[0].fields) > 2 && filled(rows[1].fields) > len(rows[0].fields) || rows[1].text[0] == '"' || !rows[1].numbered(1)
}
