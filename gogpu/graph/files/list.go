package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"gogpu/gogpu/device/cpu"
)

const sampleRows = 200

// How KONECT and SNAP start an undirected graph, and how Excel names its separator.
var (
	saysUndirected = regexp.MustCompile(`^(% ?sym\b|# Undirected graph\b)`)
	saysSeparator  = regexp.MustCompile(`^"?sep=([^"])"?$`)
)

// list is an edge list that is being read.
type list struct {
	splitter
	layout
	decimals
	*vertices
	out *contents

	undirected bool
	warning    error // what a comment says against reading the file
	width      int   // the fields that a line may fill
	tagged     int64 // the first comment that could be a line of hashtags
	attributes bool  // the weights are in NetworkX's dictionaries
}

// skips reports whether a line is a comment.
func (p *list) skips(text []byte, line int64) bool {
	if !p.isComment(text) {
		return false
	}
	if p.tagged == 0 && len(text) > 1 && p.marks(text[0]) && !isBlank(text[1]) {
		p.tagged = line
	}
	return true
}

// sample returns the first rows, and the comment before them.
func (p *list) sample(l *lines) (rows []row, comment row) {
	for size := 0; len(rows) < sampleRows && size < maxLine; {
		text, ok := l.next()
		switch {
		case !ok:
			return rows, comment
		case p.skips(text, l.number):
			if len(rows) == 0 {
				p.undirected = p.undirected || saysUndirected.Match(text)
				p.warning = cmp.Or(p.warning, doubtComment(text, l.number))
				comment.text = append(comment.text[:0], bytes.TrimLeft(text, p.comments+"/ ")...)
			}
		case len(rows) == 0 && saysSeparator.Match(text):
			if p.separator == 0 {
				p.separator = saysSeparator.FindSubmatch(text)[1][0]
			}
		case len(bytes.Trim(text, ",;|\t \"")) > 0:
			rows, size = append(rows, row{text: bytes.Clone(text), line: l.number}), size+len(text)
		}
	}
	return rows, comment
}

// start works out the layout, and returns the edges' rows that it has read to do so.
func (p *list) start(l *lines, o Options) (_ []row, err error) {
	if o.Separator != "" {
		p.separator = o.Separator[0]
	}
	rows, comment := p.sample(l)
	if p.warning != nil && len(o.Columns) == 0 {
		return nil, p.warning
	}
	if p.separator == 0 {
		if err := refuseOtherFormats(rows); err != nil {
			return nil, err
		}
		p.separator = chooseSeparator(rows, p.comments)
	}
	rows = splitAll(rows, p.splitter)
	if p.layout, err = chooseLayout(rows, splitAll([]row{comment}, p.splitter)[0], o); err != nil {
		return nil, err
	}
	if err := p.doubtLayout(rows, o); err != nil {
		return nil, err
	}
	if p.width, rows = len(p.header.fields), rows[p.skip:]; len(rows) > 0 {
		p.attributes = isAttributes(cell(rows[0].fields, p.weight))
		p.undirected = p.undirected || isUndirected(cell(rows[0].fields, p.direction))
		if p.width == 0 || p.separator != ',' {
			p.width = max(p.width, len(rows[0].fields))
		}
	}
	return rows, nil
}

// isUndirected reads the Type that Gephi gives each edge.
func isUndirected(kind []byte) bool { return bytes.EqualFold(kind, []byte("undirected")) }

func (c *contents) parseList(ctx context.Context, l *lines, v *vertices, o Options) error {
	p := list{splitter: splitter{comments: o.Comments}, decimals: decimals{mark: o.Decimal}, vertices: v, out: c}
	rows, err := p.start(l, o)
	if err != nil {
		return err
	}
	c.Directed, c.weighted = o.Directed.or(!p.undirected), p.weight >= 0 && !p.attributes
	for _, r := range rows {
		if err := p.read(r.text, r.line); err != nil {
			return err
		}
	}
	for text, ok := l.next(); ok; text, ok = l.next() {
		if !p.skips(text, l.number) {
			if err := p.read(text, l.number); err != nil {
				return err
			}
		}
	}
	if err := v.flush(c.all); err != nil {
		return err
	}
	if len(c.all) == 0 && v.count == 0 && o.Nodes < 0 {
		return errors.New("it holds no edges")
	}
	if err := p.settled(); err != nil {
		return err
	}
	if err := c.renumber(ctx, v); err != nil || len(rows) == 0 || len(p.header.fields) > 0 || o.Header != Guess {
		return err
	}
	return c.doubtFirstEdge(rows[0])
}

func (p *list) read(text []byte, line int64) error {
	if err := p.readEdge(text, line); err != nil {
		return cmp.Or(p.flush(p.out.all), atLine(line, err)) // an earlier line may be bad too
	}
	return p.flushIfFull(p.out.all)
}

func (p *list) readEdge(text []byte, line int64) error {
	fields, err := p.split(text)
	if p.separator == '\t' && len(fields) == 1 { // an editor has put spaces for the tabs
		fields, err = (&splitter{separator: blanks, comments: p.comments}).split(text)
	}
	if err != nil || filled(fields) == 0 || p.skip > 0 && slices.EqualFunc(fields, p.header.fields, bytes.Equal) {
		return err
	}
	source, target := cell(fields, p.source), cell(fields, p.target)
	if len(source) == 0 || len(target) == 0 {
		return fmt.Errorf("expected a source and a target, got %.60q", text)
	}
	if p.tagged > 0 && p.marks(target[0]) {
		return fmt.Errorf(`the vertex %.40q starts like the comment on line %d; if that is an edge too, pass comments=""`, target, p.tagged)
	}
	if err := p.checkWidth(fields); err != nil {
		return err
	}
	if kind := cell(fields, p.direction); len(kind) > 0 && isUndirected(kind) != p.undirected {
		return errors.New("some edges are directed and some are not; pass directed=True or directed=False for them all")
	}
	var e edge
	if p.weight >= 0 {
		if e.weight, err = p.readWeight(cell(fields, p.weight), line); err != nil {
			return fmt.Errorf("%w; weighted=False leaves the weights out", err)
		}
	}
	if err := p.out.add(e); err != nil {
		return err
	}
	p.queue(source, line)
	p.queue(target, line)
	return nil
}

// checkWidth refuses more fields than the first line has, since a separator inside a name or a number moves those after it.
func (p *list) checkWidth(fields [][]byte) error {
	if filled(fields) <= p.width {
		return nil
	}
	harmless := p.options.Weighted == No || len(p.options.Columns) > 0 || p.weight >= 0 && p.weight < p.width && p.separator != ',' && !numeral.Match(fields[p.width])
	if harmless && (row{fields: fields}).numbered(p.source, p.target) {
		return nil
	}
	return fmt.Errorf("expected at most %d fields, as at the start of the file, got %d; a value that holds the separator needs quotes", p.width, filled(fields))
}

func (p *list) readWeight(text []byte, line int64) (float32, error) {
	if p.attributes && isAttributes(text) {
		found := weightAttribute.FindSubmatch(text)
		if found == nil {
			return 1, nil
		}
		text, p.out.weighted = found[1], true
	}
	if len(text) == 0 {
		return 0, errors.New("the weight is missing")
	}
	weight, err := p.parse(text, line)
	if weight < 0 {
		return 0, fmt.Errorf("expected a weight that is not negative, got %.40s", text)
	}
	return weight, err
}

// renumber puts the vertices in the order of their names.
func (c *contents) renumber(ctx context.Context, v *vertices) (err error) {
	if c.Nodes = v.options.Nodes; c.Nodes >= 0 {
		return nil
	}
	var places []int32
	if c.names, places, err = v.sorted(ctx); err != nil {
		return err
	}
	c.Nodes = int64(len(c.names.Texts) + len(c.names.Integers))
	return cpu.Chunks(ctx, int64(len(c.all)), 1<<18, func(start, end int64) {
		for i := start; i < end; i++ {
			e := &c.all[i]
			e.src, e.dst = places[e.src], places[e.dst]
		}
	})
}
