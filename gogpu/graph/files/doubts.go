package files

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
)

// This file refuses what would pass for an edge list, or for one of another layout. An option overrules each doubt.

var otherFormats = map[string]*regexp.Regexp{
	"DIMACS":           regexp.MustCompile(`^p (sp|max|edge) \d+ \d+\s*$`),
	"DOT":              regexp.MustCompile(`^(strict )?(di)?graph\b[^,;\t]*\{\s*$`),
	"GDF":              regexp.MustCompile(`^(node|edge)def>`),
	"GML":              regexp.MustCompile(`^graph\s*\[\s*$`),
	"JSON":             regexp.MustCompile(`^[\[{]\s*($|[\[{]|"[^"]*":)`),
	"Pajek":            regexp.MustCompile(`^(?i)\*vertices \d`),
	"XML":              regexp.MustCompile(`^<(\?xml|graphml|gexf)\b`),
	"a list of tuples": regexp.MustCompile(`^\s*[(\[][^()\[\]]*,[^()\[\]]*[)\]],?\s*$`),
}

func refuseOtherFormats(rows []row) error {
	for _, r := range rows {
		for format, sign := range otherFormats {
			if sign.Match(r.text) {
				return fmt.Errorf("line %d: this is %s, not an edge list; load it with NetworkX or the like, and use Graph.from_networkx", r.line, format)
			}
		}
	}
	return nil
}

const overrule = "columns=[0, 1] or [0, 1, 2] reads it as an edge list all the same"

var (
	saysBipartite = regexp.MustCompile(`^% ?bip\b`)
	saysAdjacency = regexp.MustCompile(`^# GMT \w{3} \w{3} `) // NetworkX dates no other file
)

// doubtComment looks at one from before the edges.
func doubtComment(text []byte, line int64) error {
	switch {
	case saysBipartite.Match(text):
		return fmt.Errorf("line %d: KONECT numbers each side of a bipartite graph from 1, so two vertices would share each name; %s", line, overrule)
	case saysAdjacency.Match(text):
		return fmt.Errorf("line %d: this is NetworkX's adjacency list, for its read_adjlist and Graph.from_networkx; %s", line, overrule)
	}
	return nil
}

// Fewer rows than this fall into a pattern by chance.
const enoughRows = 8

// doubtLayout looks at the first rows, header included.
func (l *layout) doubtLayout(all []row, o Options) error {
	rows := all[l.skip:]
	switch {
	case len(rows) == 0:
	case len(o.Columns) == 0 && isMatrix(all):
		return fmt.Errorf("line %d: this looks like a matrix, not an edge a line; load it with NumPy or pandas, and use Graph.from_scipy or from_edges; %s",
			all[0].line, overrule)
	case len(o.Columns) == 0 && l.startsWithIndex(rows):
		return fmt.Errorf("line %d: the first column counts the lines, as an index does; pass columns=[1, 2] if it is one, or else columns=[0, 1], "+
			"with the weight's place third if there is one", rows[0].line)
	case o.Header == Guess && l.skip == 0 && len(rows) > 2 && len(rows[0].fields) > 2 && rows[0].listsPlaces() && !bytes.Contains(rows[0].text, []byte(" ")) &&
		everyRow(rows[1:], func(r row) bool { return bytes.ContainsAny(cell(r.fields, 2), ".,") }):
		return doubtFirst(rows[0], pandasTitles)
	case o.Weighted == Guess && len(o.Columns) == 0 && len(cell(l.header.fields, l.weight)) == 0 && everyRow(rows, func(r row) bool { return isUnixTime(cell(r.fields, l.weight)) }):
		return fmt.Errorf("line %d: %s could be a time or a weight; pass weighted=False or weighted=True", rows[0].line, rows[0].fields[l.weight])
	}
	return nil
}

// isUnixTime takes the seconds from 1989 to 2038.
func isUnixTime(text []byte) bool {
	n, ok := integer(text)
	return ok && n > 6e8 && n < 1<<31
}

// isMatrix knows one by the same labels along both sides, by an empty diagonal, or by being wide.
func isMatrix(rows []row) bool {
	first := rows[0].fields
	labelled, hollow := len(rows) > 2 && len(first) >= len(rows) && len(first[0]) == 0, len(rows) > 2 && len(first) == len(rows)
	for i, r := range rows {
		labelled = labelled && bytes.Equal(cell(r.fields, 0), first[i])
		n, ok := wholeNumber(cell(r.fields, i))
		hollow = hollow && ok && n == 0
	}
	if labelled { // pandas labels a few edges in the same way
		return len(first) > 4 || !rows[1].numbered(0)
	}
	return (hollow || len(first) >= max(len(rows), 6)) && everyRow(rows, func(r row) bool {
		return !slices.ContainsFunc(r.fields, func(field []byte) bool { return !numeral.Match(field) })
	})
}

var serialTitle = regexp.MustCompile(`^(edge|row)?(id|index|idx|no|nr|number)?$|^x$`)

// startsWithIndex reports whether the sources count the rows, while the next two columns could be the ends.
func (l *layout) startsWithIndex(rows []row) bool {
	start, _ := integer(cell(rows[0].fields, 0))
	steps := 0 // as along a path, whose sources count too
	for i, r := range rows {
		if n, ok := integer(cell(r.fields, 0)); !ok || n != start+int64(i) || !r.couldFollowIndex() {
			return false
		}
		if n, _ := integer(r.fields[1]); n == start+int64(i)+1 {
			steps++
		}
	}
	switch titles := l.header.fields; {
	case l.source != 0 || len(rows) < 2 || 2*steps >= len(rows) || l.header.find(weightTitle) == 2 || l.header.find(amountTitle) == 2:
		return false
	case len(titles) > 0:
		return len(titles) < len(rows[0].fields) || serialTitle.Match(plainTitle(titles[0]))
	}
	return len(rows) >= enoughRows && (start == 0 || rows[0].text[0] == '"')
}

const pandasTitles = "the titles that pandas gives to columns"

func doubtFirst(r row, what string) error {
	return fmt.Errorf("line %d: %.40q could be an edge, or %s; pass header=False or header=True", r.line, r.text, what)
}

// doubtFirstEdge looks at the line that gave it, once the vertices have their final numbers.
func (c *contents) doubtFirstEdge(r row) error {
	if len(c.all) <= enoughRows || !r.numbered(0, 1) {
		return nil
	}
	first, rest := c.all[0], c.all[1:]
	isEnd := func(v int32) bool { return v == first.src || v == first.dst }
	if r.listsPlaces() && !slices.ContainsFunc(rest, func(e edge) bool { return isEnd(e.src) || isEnd(e.dst) }) {
		return doubtFirst(r, pandasTitles)
	}
	nodes, _ := integer(r.fields[0])
	edges, _ := integer(r.fields[len(r.fields)-1])
	sizes := len(r.fields) == 2 && edges > nodes || len(r.fields) == 3 && first.src == first.dst
	if sizes && edges == int64(len(rest)) && c.Nodes <= nodes+2 {
		return doubtFirst(r, "the numbers of vertices and edges")
	}
	return nil
}

// Excel shows an integer of 12 digits or more in this way, and saves what it shows.
var shortened = regexp.MustCompile(`^\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)$`)

// doubtName looks at each new one.
func (v *vertices) doubtName(name []byte, line int64) error {
	switch _, plain := integer(name); {
	case v.options.Names:
	case plain:
		v.sawPlain = true
	case len(name) == 0 || name[0] > '9':
	case shortened.Match(name):
		return fmt.Errorf("the vertex %s has lost digits, as in a spreadsheet; save its column as text, or pass names=True", name)
	case v.dotted == "" && bytes.HasSuffix(name, []byte(".000")) && grouped['.'].Match(name):
		v.dotted = fmt.Sprintf("%s on line %d", name, line)
	}
	if v.sawPlain && v.dotted != "" {
		return fmt.Errorf("the point in the vertex %s could mark decimals or thousands; names=True reads them all as text", v.dotted)
	}
	return nil
}
