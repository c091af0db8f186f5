package graph

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Options say how edges become a graph.
type Options struct {
	Nodes    int64 // or, if negative, one more than the largest vertex
	Directed bool
	// Duplicates is "min", which is the default, "max", "sum" or "keep".
	Duplicates string
	// Signed lets weights be negative, as a matrix's entries may be.
	Signed bool
	// Mirrored says that an undirected graph's edges are already listed both ways.
	Mirrored bool
}

// merging is what becomes of parallel edges. The values are those of kernels/graph/build.cu.
type merging int

const (
	mergeMin merging = iota
	mergeMax
	mergeSum
	mergeNone
)

func (o Options) merging(op string) (merging, error) {
	rule, err := dispatch.Choose(op, "rule for duplicates", cmp.Or(o.Duplicates, "min"), []string{"min", "max", "sum", "keep"})
	return merging(rule), err
}

// CheckDuplicates refuses an unknown rule, for a caller with much to do before it builds.
func CheckDuplicates(op, rule string) error {
	_, err := Options{Duplicates: rule}.merging(op)
	return err
}

// Builder is a graph whose edges have been placed, but not yet read.
type Builder struct {
	dispatch.Target
	// Operands are the sources, the targets, and the weights if there are any.
	Operands []*dispatch.Operand

	options  Options
	rule     merging
	device   int
	portable bool
}

// Below this many edges the CPU is done before the GPU has its input, and no kernel need be compiled.
const smallBuild = 1 << 14

// FromEdges plans a graph. weights may be nil.
func FromEdges(op string, r dispatch.Request, src, dst, weights *dispatch.Operand, options Options) (b *Builder, err error) {
	b = &Builder{Operands: []*dispatch.Operand{src, dst}, options: options}
	if weights != nil {
		b.Operands = append(b.Operands, weights)
	}
	for _, o := range b.Operands {
		o.Read = true
		if err := CheckVector(op, o, o != weights); err != nil {
			return nil, err
		}
		if o.Len() != src.Len() {
			return nil, fault.Value.Errorf("%s: expected %s to have %d elements, like %s, got %d", op, o.Name, src.Len(), src.Name, o.Len())
		}
	}
	if options.Nodes > MaxNodes {
		return nil, fault.Value.Errorf("%s: expected at most %d vertices, got %d", op, MaxNodes, options.Nodes)
	}
	if most := MaxEdges / b.copies(); src.Len() > most {
		return nil, fault.Value.Errorf("%s: expected at most %d edges, got %d", op, most, src.Len())
	}
	if b.rule, err = options.merging(op); err != nil {
		return nil, err
	}
	if b.Target, err = dispatch.Place(op, r, b.Operands); err != nil {
		return nil, err
	}
	home, _ := dispatch.Home(op, b.Operands) // Place has seen to its error
	b.device, b.portable = b.Device.Index(), home == dispatch.Auto && r.Device == dispatch.Auto
	if b.portable && src.Len() < smallBuild && options.Nodes < smallBuild {
		b.Target = *Host(op)
	}
	return b, nil
}

// copies is the number of arcs made of each edge.
func (b *Builder) copies() int64 {
	if b.options.Directed || b.options.Mirrored {
		return 1
	}
	return 2
}

// Build checks the values and sorts the edges. The result is the same on every device.
func (b *Builder) Build(ctx context.Context) (*Graph, error) {
	t := &b.Target
	g := &Graph{Directed: b.options.Directed, Weighted: len(b.Operands) == 3, Device: b.device, Portable: b.portable, home: t.Device.Index()}
	t.Count(0, float64(8*int64(len(b.Operands))*b.Operands[0].Len()))
	err := t.Run(ctx, b.Operands, func() error {
		return g.keeping(ctx, t, func(keep Keep) error { return b.fill(ctx, g, keep) })
	})
	if err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

func (b *Builder) fill(ctx context.Context, g *Graph, keep Keep) error {
	t, given := &b.Target, b.Operands[0].Len()
	s, err := newSorter(t, given*b.copies(), g.Weighted)
	defer s.release()
	if err != nil {
		return err
	}
	if err := b.read(ctx, g, s.arcs); err != nil {
		return err
	}
	if b.copies() == 2 {
		if err := s.mirror(ctx, g.Nodes); err != nil {
			return err
		}
	}
	if err := s.sort(ctx, g.Nodes, byColumn, byRow); err != nil {
		return err
	}
	if g.forward, err = s.compress(ctx, keep, g.Nodes, b.rule); err != nil {
		return err
	}
	if g.Edges = g.forward.Edges; b.rule != mergeSum || !g.Weighted {
		return nil
	}
	sums := dispatch.Operand{Tensor: tensor.Dense(g.forward.Weights, g.home, tensor.Float32, g.Edges), Name: "the summed weights"}
	return Check(ctx, t, Finite(&sums))
}

// read checks the edges, copies them as 32-bit numbers, and counts the vertices.
func (b *Builder) read(ctx context.Context, g *Graph, into arcs) error {
	t, limit := &b.Target, b.options.Nodes
	if limit < 0 {
		limit = MaxNodes
	}
	checks := []Values{Indices(b.Operands[0], limit), Indices(b.Operands[1], limit)}
	checks[0].Into, checks[1].Into = into.rows, into.columns
	if g.Weighted {
		weights := Values{Of: b.Operands[2], High: math.MaxFloat32, Want: "finite and not negative", Into: into.weights, AsFloat: true}
		if b.options.Signed {
			checks = append(checks, Values{Of: weights.Of, High: math.Inf(1)})
			weights.Low, weights.Want = -math.MaxFloat32, "finite"
		}
		checks = append(checks, weights)
	}
	found, err := survey(ctx, t, checks)
	for i := 0; err == nil && i < len(checks); i++ {
		if checks[i].Want != "" {
			err = checks[i].complaint(ctx, t, found[i])
		} else if found[i].fromEnd > 0 {
			g.Negative, err = b.describe(ctx, b.Operands[0].Len()-found[i].fromEnd)
		}
	}
	if err != nil {
		return err
	}
	g.Nodes = max(b.options.Nodes, found[0].count, found[1].count)
	return nil
}

func (b *Builder) describe(ctx context.Context, edge int64) (_ string, err error) {
	var parts [3]any
	for i, o := range b.Operands {
		if parts[i], err = elementText(ctx, &b.Target, o, edge); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("the edge from %s to %s has weight %s", parts[:]...), nil
}
