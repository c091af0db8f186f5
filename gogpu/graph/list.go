package graph

import (
	"context"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// planListing plans work that writes vectors of n elements, the third of float32 and the others of int32, from one view.
func (g *Graph) planListing(op string, r dispatch.Request, d Direction, n int64, outs []*dispatch.Operand,
	list func(context.Context, *dispatch.Target, CSR) error,
) (c *dispatch.Call, err error) {
	for i, o := range outs {
		o.Write = true
		if want := []tensor.DType{tensor.Int32, tensor.Int32, tensor.Float32}[i]; o.DType != want || o.Len() != n {
			return nil, fault.Value.Errorf("%s: expected %s to hold %d of %s", op, o.Name, n, want)
		}
	}
	c = &dispatch.Call{Operands: outs}
	c.Run = func(ctx context.Context) error {
		c.Count(0, float64(8*n*int64(len(outs))))
		return g.Run(ctx, &c.Target, outs, func() error {
			view, err := g.CSR(ctx, &c.Target, d)
			if err != nil {
				return err
			}
			return list(ctx, &c.Target, view)
		})
	}
	if outs[0].Device == tensor.Host && g.home == tensor.Host {
		r.Device = tensor.Host
	}
	c.Target, err = g.Place(op, r, outs)
	return c, err
}

// PlanEdges plans a list of the arcs, sorted by source and then target. weights may be nil.
func (g *Graph) PlanEdges(r dispatch.Request, src, dst, weights *dispatch.Operand) (*dispatch.Call, error) {
	outs := []*dispatch.Operand{src, dst}
	if !g.Weighted {
		weights = nil
	} else if weights != nil {
		outs = append(outs, weights)
	}
	return g.planListing("edges", r, Forward, g.Edges, outs, func(ctx context.Context, t *dispatch.Target, c CSR) error {
		return expand(ctx, t, c, arcs{src.Ptr, dst.Ptr, uintptr(weights.Address())})
	})
}

// PlanDegrees plans a count of the arcs that leave each vertex, or that reach it.
func (g *Graph) PlanDegrees(r dispatch.Request, d Direction, out *dispatch.Operand) (*dispatch.Call, error) {
	return g.planListing("degrees", r, d, g.Nodes, []*dispatch.Operand{out}, func(ctx context.Context, t *dispatch.Target, c CSR) error {
		if t.GPU != nil {
			return listDegrees.over(t, c.Nodes, buildThreads, c.Offsets, out.Ptr)
		}
		offsets, _, _ := c.Host()
		degrees := tensor.Slice[int32](out.Ptr, c.Nodes)
		return cpu.Chunks(ctx, c.Nodes, arcsPerTask, func(start, end int64) {
			for v := start; v < end; v++ {
				degrees[v] = offsets[v+1] - offsets[v]
			}
		})
	})
}
