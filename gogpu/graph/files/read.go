// Package files reads graphs from Matrix Market files and edge lists.
package files

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/graph"
)

// DefaultMaxNodes stops a header of a few bytes from claiming more than 1 GiB.
const DefaultMaxNodes = 1 << 28

// Choice is a flag that may be left to the file.
type Choice int

// The choices.
const (
	Guess Choice = iota
	No
	Yes
)

func (c Choice) or(guess bool) bool { return c == Yes || c == Guess && guess }

// Options are those of Python's graph.read. Apart from Nodes and Comments, zero values are the defaults.
type Options struct {
	Directed, Weighted, Header Choice
	Names                      bool     // even integers are text
	Nodes                      int64    // unless negative, the file's integers are the vertices' numbers
	Columns                    []Column // the source, the target, and perhaps the weight
	Separator, Decimal         string
	Comments                   string // the characters that start one
	Duplicates                 string
	MaxNodes, MaxBytes         int64
}

// Column is a name in the header, or without one a place from 0.
type Column struct {
	Name  string
	Place int
}

func (o *Options) check() error {
	o.MaxNodes = min(cmp.Or(o.MaxNodes, max(DefaultMaxNodes, o.Nodes)), graph.MaxNodes)
	switch {
	case len(o.Separator) > 1 || strings.ContainsAny(o.Separator, "\"\r\n"):
		return fmt.Errorf("expected the separator to be one ASCII character, and no quote, got %q", o.Separator)
	case o.Decimal != "" && o.Decimal != "." && o.Decimal != ",":
		return fmt.Errorf(`expected decimal to be "." or ",", got %q`, o.Decimal)
	case len(o.Columns) == 1 || len(o.Columns) > 3:
		return fmt.Errorf("expected two or three columns, for the source, the target and the weight, got %d", len(o.Columns))
	case o.Nodes > o.MaxNodes:
		return fmt.Errorf("expected at most %d vertices, got %d", o.MaxNodes, o.Nodes)
	case o.Nodes >= 0 && o.Names:
		return fmt.Errorf("num_nodes is for vertices that are numbered, so it cannot go with names=True")
	}
	return graph.CheckDuplicates("read", o.Duplicates)
}

// contents are a file's edges, between vertices numbered from 0.
type contents struct {
	edges
	graph.Options
	weighted bool
	negative string
	names    Names
}

// Read builds the graph in a file, which may be compressed with gzip. Its errors do not name the file.
func Read(ctx context.Context, path string, o Options, r dispatch.Request) (*graph.Graph, Names, error) {
	var c contents
	defer c.release()
	err := o.check()
	if err == nil {
		err = withLines(ctx, path, o.MaxBytes, func(l *lines) error { return c.parse(ctx, l, path, o) })
	}
	if err != nil {
		if fault.KindOf(err) == fault.Other {
			err = fault.Value.Errorf("%w", err)
		}
		return nil, Names{}, err
	}
	g, err := c.build(ctx, r)
	return g, c.names, err
}

func (c *contents) parse(ctx context.Context, l *lines, path string, o Options) error {
	c.Duplicates = o.Duplicates
	name := strings.TrimSuffix(path, ".gz")
	switch first, _ := l.peek(); {
	case banner.Match(first):
		return c.parseMatrix(l, o)
	case strings.EqualFold(filepath.Ext(name), ".mtx") && first != nil:
		return l.errorf(`expected a first line such as "%%%%MatrixMarket matrix coordinate real general", got %.60q`, first)
	}
	v := &vertices{table: newTable(), options: o}
	if stem, ok := strings.CutSuffix(name, ".e"); ok {
		if err := v.readListed(ctx, stem+".v", stem+".v.gz"); err != nil {
			return err
		}
	}
	return c.parseList(ctx, l, v, o)
}

func (c *contents) build(ctx context.Context, r dispatch.Request) (*graph.Graph, error) {
	src, dst, weights := c.operands()
	if !c.weighted {
		weights = nil
	}
	b, err := graph.FromEdges("read", r, src, dst, weights, c.Options)
	if err != nil {
		return nil, err
	}
	g, err := b.Build(ctx)
	if err == nil && c.weighted {
		g.Negative = c.negative
	}
	return g, err
}
