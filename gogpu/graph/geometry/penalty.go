package geometry

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Ontology is a forest with a point on the hyperboloid for each node. A root's parent is -1.
type Ontology struct {
	Coords, Parents, Levels *dispatch.Operand
	// Weights, if given, scales each row's penalty by the entry for its level.
	Weights *dispatch.Operand
}

// A refused position is reasons × row + reason, as in penalty.cu.
const (
	badParent = iota
	badLevel
	badWeight
	badCoords
	reasons
)

type penalty struct {
	call
	Ontology
	out, grad, gradient *dispatch.Operand
	rows, width         int64
	levels              int64 // one more than the highest allowed

	penaltySpare
}

// PlanPenalty plans out[i] = weight × (d(i, parent) − ln(1 + |level difference|))². If gradient is not nil, it gets that of
// Σ grad[i] × out[i] by the coordinates, and a nil grad stands for ones.
func PlanPenalty(r dispatch.Request, o Ontology, out, grad, gradient *dispatch.Operand) (_ *dispatch.Call, err error) {
	const op = "ontology_penalty"
	p := &penalty{Ontology: o, out: out, grad: grad, gradient: gradient, levels: math.MaxInt64}
	if p.rows, p.width, err = table(op, o.Coords, wideFloats); err != nil {
		return nil, err
	}
	_, _, err = points(op, o.Coords)
	same, each := typeOf(o.Coords), []int64{p.rows}
	if err := cmp.Or(err, require(op, o.Parents, integerTypes, each), require(op, o.Levels, integerTypes, each),
		require(op, o.Weights, wideFloats, nil), require(op, out, same, each), require(op, grad, same, each),
		require(op, gradient, same, o.Coords.Shape)); err != nil {
		return nil, err
	}
	if w := o.Weights; w != nil {
		if len(w.Shape) != 1 || w.Len() == 0 {
			return nil, fault.Value.Errorf("%s: expected %s to list a weight for each level, got shape %s", op, w.Name, tensor.FormatShape(w.Shape))
		}
		p.levels = w.Len()
	}
	if p.flops = 6 * o.Coords.Len(); gradient != nil {
		p.flops += 8 * o.Coords.Len()
	}
	reads := []*dispatch.Operand{o.Coords, o.Parents, o.Levels, o.Weights, grad}
	if err := p.plan(op, r, p, p.rows, reads, []*dispatch.Operand{out, gradient}); err != nil {
		return nil, err
	}
	p.Precision = "float64"
	if p.GPU != nil {
		p.reserve()
	}
	return &p.Call, nil
}

func (p *penalty) explain(ctx context.Context, position int64) error {
	row := position / reasons
	switch position % reasons {
	case badParent:
		return p.expected(ctx, p.Parents, row, indexOrNone(p.rows))
	case badLevel:
		if p.Weights == nil {
			return p.expected(ctx, p.Levels, row, "0 or more")
		}
		return p.expected(ctx, p.Levels, row, fmt.Sprintf("from 0 to %d, the last level in %s", p.levels-1, p.Weights.Name))
	case badWeight:
		level, err := p.integer(ctx, p.Levels, row)
		return cmp.Or(err, p.expected(ctx, p.Weights, level, "finite and not negative"))
	}
	return p.badPoint(p.Coords, row, goodPoint)
}
