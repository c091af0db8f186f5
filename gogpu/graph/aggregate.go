package graph

import (
	"context"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// pass is one walk over the edges. The values are those of Pass in kernels/graph/aggregate.cu, which describes them.
type pass int

const (
	passSum pass = iota
	passMean
	passMax
	passMeanBackward
	passTies
	passMaxBackward
)

var reductions = []string{passSum: "sum", passMean: "mean", passMax: "max"}

// sweep is a pass with its arrays, which are those of the kernel.
type sweep struct {
	pass
	direction             Direction
	rows, own, extra, out uintptr
}

// aggregation is a planned aggregate, or its gradient.
type aggregation struct {
	dispatch.Call
	g         *Graph
	reduce    pass
	backward  bool
	in, out   *dispatch.Operand // in is the features, or the gradient of the result
	x, y      *dispatch.Operand // the features and their maxima, for the gradient of those
	width     int64
	real      tensor.DType // in which sums are kept
	partials  int64        // places in the spare memory
	tieShares int64
	// ghosts is for a part of a graph: the rows of neighbours beyond its vertices are in an array that would start here.
	ghosts uintptr
}

// PlanAggregate plans the "mean", "sum" or "max" of x over each vertex's out-neighbours. x has a row for each vertex.
func PlanAggregate(r dispatch.Request, g *Graph, x, out *dispatch.Operand, reduce string) (*dispatch.Call, error) {
	a := &aggregation{g: g, in: x, out: out}
	return &a.Call, a.plan(aggregateOp, r, reduce)
}

// PlanAggregateBackward plans the gradient of aggregate's features, from that of its result.
// Only "max" needs the features x and the result y. Neighbours that tie for a maximum share its gradient equally.
func PlanAggregateBackward(r dispatch.Request, g *Graph, grad, x, y, dx *dispatch.Operand, reduce string) (*dispatch.Call, error) {
	const op = "aggregate_backward"
	a := &aggregation{g: g, in: grad, out: dx, backward: true}
	if reduce == reductions[passMax] {
		if x == nil || y == nil {
			return nil, fault.Value.Errorf("%s: expected the features and their maxima", op)
		}
		a.x, a.y = x, y
	}
	return &a.Call, a.plan(op, r, reduce)
}

// checkAll reads the reduction, and checks the arrays.
func (a *aggregation) checkAll(op, reduce string) error {
	chosen, err := dispatch.Choose(op, "reduction", reduce, reductions)
	if err != nil {
		return err
	}
	a.reduce = pass(chosen)
	return a.check(op)
}

func (a *aggregation) plan(op string, r dispatch.Request, reduce string) (err error) {
	if err := a.checkAll(op, reduce); err != nil {
		return err
	}
	if a.Target, err = a.g.Place(op, r, a.Operands); err != nil {
		return err
	}
	a.Run, a.width, a.real = a.run, a.in.Len()/max(a.g.Nodes, 1), tensor.Float32
	if a.in.DType == tensor.Float64 {
		a.real, a.Precision = tensor.Float64, "float64"
	}
	if a.x != nil {
		a.tieShares = a.Reserve(a.in.Len() * a.real.Size())
	}
	if a.GPU == nil || a.in.Len() == 0 {
		return nil
	}
	return a.planGPU()
}

func (a *aggregation) check(op string) error {
	in := a.in
	if !slices.Contains([]tensor.DType{tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Float64}, in.DType) {
		return fault.Type.Errorf("%s: expected %s to be float16, bfloat16, float32 or float64, got %s", op, in.Name, in.DType)
	}
	if len(in.Shape) == 0 || in.Shape[0] != a.g.Nodes {
		return fault.Value.Errorf("%s: expected %s to have a row for each of the graph's %d vertices, got shape %s",
			op, in.Name, a.g.Nodes, tensor.FormatShape(in.Shape))
	}
	if err := dispatch.CheckOut(op, a.out, in); err != nil {
		return err
	}
	for _, o := range []*dispatch.Operand{in, a.x, a.y} {
		if o == nil {
			continue
		}
		if err := dispatch.CheckOut(op, o, in); err != nil {
			return err
		}
		if err := dispatch.CheckOverlap(op, a.out, o, false); err != nil {
			return err
		}
		o.Read, a.Operands = true, append(a.Operands, o)
	}
	a.out.Write, a.Operands = true, append(a.Operands, a.out)
	return dispatch.CheckWrites(op, a.Operands)
}

// sweeps has the right addresses only once the operands are staged.
func (a *aggregation) sweeps() []sweep {
	in, out := a.in.Ptr, a.out.Ptr
	switch {
	case !a.backward:
		return []sweep{{a.reduce, Forward, in, 0, 0, out}}
	case a.reduce == passSum:
		return []sweep{{passSum, Reverse, in, 0, 0, out}}
	case a.reduce == passMean:
		return []sweep{{passMeanBackward, Reverse, in, 0, 0, out}}
	}
	shares := a.Spare + uintptr(a.tieShares)
	return []sweep{{passTies, Forward, a.x.Ptr, a.y.Ptr, in, shares}, {passMaxBackward, Reverse, a.y.Ptr, a.x.Ptr, shares, out}}
}

func (a *aggregation) run(ctx context.Context) error {
	passes, bytes := float64(len(a.sweeps())), float64(a.in.Bytes())*float64(len(a.Operands))
	a.Count(passes*float64(a.g.Edges)*float64(a.width), bytes+passes*4*float64(a.g.Edges+a.g.Nodes))
	if a.in.Len() == 0 {
		return nil
	}
	return a.g.Run(ctx, &a.Target, a.Operands, func() error {
		for _, s := range a.sweeps() {
			if s.pass == passMeanBackward {
				forward, err := a.g.CSR(ctx, &a.Target, Forward)
				if err != nil {
					return err
				}
				s.extra = forward.Offsets
			}
			walk := a.sweepOnGPU
			if a.GPU == nil {
				walk = a.sweepOnCPU
			}
			if err := walk(ctx, s); err != nil {
				return err
			}
		}
		return nil
	})
}
