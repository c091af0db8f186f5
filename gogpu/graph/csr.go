package graph

import (
	"context"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// CSR lists each vertex's edges, sorted by target. Parallel edges, where they were kept, are in the order given.
type CSR struct {
	Nodes, Edges int64
	// Offsets is int32[Nodes+1], Targets int32[Edges], and Weights float32[Edges], or null if every weight is 1.
	Offsets, Targets, Weights uintptr
}

// Host views a CSR of the CPU's. The slices are valid inside Run.
func (c CSR) Host() (offsets, targets []int32, weights []float32) {
	if c.Weights != 0 {
		weights = tensor.Slice[float32](c.Weights, c.Edges)
	}
	return tensor.Slice[int32](c.Offsets, c.Nodes+1), tensor.Slice[int32](c.Targets, c.Edges), weights
}

func newCSR(keep Keep, nodes, edges int64, weighted bool) (c CSR, err error) {
	c.Nodes, c.Edges = nodes, edges
	if c.Offsets, err = keep(4 * (nodes + 1)); err != nil {
		return c, err
	}
	if c.Targets, err = keep(4 * edges); err != nil || !weighted {
		return c, err
	}
	c.Weights, err = keep(4 * edges)
	return c, err
}

// Direction says whether a CSR lists the edges that leave each vertex, or those that reach it.
type Direction int

// The directions.
const (
	Forward Direction = iota
	Reverse
)

// CSR returns a view of the graph on the target's device, which is made on first use. Call it inside Run.
func (g *Graph) CSR(ctx context.Context, t *dispatch.Target, d Direction) (CSR, error) {
	if !g.Directed {
		d = Forward
	}
	atHome := t.Device.Index() == g.home
	if atHome && d == Forward {
		return g.forward, nil
	}
	return Cached(ctx, g, t, d, func(keep Keep) (CSR, error) {
		if atHome {
			return reversed(ctx, t, keep, g.forward)
		}
		return g.copyTo(ctx, t, keep, d)
	})
}

func (g *Graph) copyTo(ctx context.Context, t *dispatch.Target, keep Keep, d Direction) (CSR, error) {
	home, err := dispatch.Place(t.Op, dispatch.Request{Device: g.home, StreamDevice: dispatch.Auto}, nil)
	if err != nil {
		return CSR{}, err
	}
	from, err := g.CSR(ctx, &home, d)
	if err != nil {
		return CSR{}, err
	}
	to, err := newCSR(keep, g.Nodes, g.Edges, g.Weighted)
	if err != nil {
		return to, err
	}
	array := func(dst, src uintptr, n int64) dispatch.Transfer {
		return dispatch.Transfer{To: t, From: &home, Dst: dst, Src: src, Bytes: 4 * n}
	}
	arrays := []dispatch.Transfer{array(to.Offsets, from.Offsets, g.Nodes+1), array(to.Targets, from.Targets, g.Edges)}
	if from.Weights != 0 {
		arrays = append(arrays, array(to.Weights, from.Weights, g.Edges))
	}
	return to, dispatch.Exchange(ctx, arrays...)
}

// To returns a copy of the graph on a device.
func (g *Graph) To(ctx context.Context, t *dispatch.Target) (*Graph, error) {
	index := t.Device.Index()
	moved := &Graph{Nodes: g.Nodes, Edges: g.Edges, Directed: g.Directed, Weighted: g.Weighted, Negative: g.Negative, Device: index, home: index}
	return moved, g.Run(ctx, t, nil, func() error {
		return moved.keeping(ctx, t, func(keep Keep) (err error) {
			moved.forward, err = g.copyTo(ctx, t, keep, Forward)
			return err
		})
	})
}
