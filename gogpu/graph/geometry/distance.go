package geometry

import (
	"cmp"
	"context"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

var distanceKernel = teamKernel("distance", "lorentz_distance")

// distance is one problem. With grad it is the backward pass, which writes dx and dy in place of out.
type distance struct {
	call
	x, y, out, grad, dx, dy *dispatch.Operand
	rows, width             int64
	xStep, yStep            int64 // 0 for one point that serves every row
}

// PlanDistance plans the distances between the points of x and y, which have one shape unless either is a single point.
func PlanDistance(r dispatch.Request, x, y, out *dispatch.Operand) (*dispatch.Call, error) {
	return (&distance{x: x, y: y, out: out}).prepare("lorentz_distance", r)
}

// PlanDistanceBackward plans the gradients of x and y, given that of the distances. dx and dy have a row for each distance.
func PlanDistanceBackward(r dispatch.Request, grad, x, y, dx, dy *dispatch.Operand) (*dispatch.Call, error) {
	return (&distance{x: x, y: y, grad: grad, dx: dx, dy: dy}).prepare("lorentz_distance_backward", r)
}

func (d *distance) prepare(op string, r dispatch.Request) (*dispatch.Call, error) {
	many, other := d.x, d.y
	if len(other.Shape) > len(many.Shape) {
		many, other = other, many
	}
	leading, width, err := points(op, many)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(other.Shape, many.Shape) && !slices.Equal(other.Shape, []int64{width}) {
		return nil, fault.Value.Errorf("%s: expected x and y to have one shape, or one of them to be a single point, got %s and %s",
			op, tensor.FormatShape(d.x.Shape), tensor.FormatShape(d.y.Shape))
	}
	same := typeOf(many)
	if err := cmp.Or(require(op, other, same, nil), require(op, d.out, same, leading), require(op, d.grad, same, leading),
		require(op, d.dx, same, many.Shape), require(op, d.dy, same, many.Shape)); err != nil {
		return nil, err
	}
	d.rows, d.width, d.flops = many.Len()/width, width, 6*many.Len()
	d.xStep, d.yStep = int64(min(len(d.x.Shape)-1, 1)), int64(min(len(d.y.Shape)-1, 1))
	err = d.plan(op, r, d, d.rows, []*dispatch.Operand{d.x, d.y, d.grad}, []*dispatch.Operand{d.out, d.dx, d.dy})
	d.Precision = "float64"
	return &d.Call, err
}

func (d *distance) launch(ctx context.Context) (int64, error) {
	key := teamFor(d.x)
	config, steps := key.pairs(d.rows)
	return d.judged(ctx, distanceKernel.Launch(&d.Target, key, config, d.x.Address(), d.xStep, d.y.Address(), d.yStep,
		d.out.Address(), d.grad.Address(), d.dx.Address(), d.dy.Address(), d.rows, d.width, steps, int64(d.Spare)))
}

func (d *distance) onCPU(ctx context.Context) error {
	return forRows(ctx, d.rows, d.width, func(start, end int64) {
		x, y, sums := make([]float64, d.width), make([]float64, d.width), make([]float64, d.width)
		for row := start; row < end; row++ {
			p := measure(loadRow(x, d.x, row*d.xStep), loadRow(y, d.y, row*d.yStep))
			if !p.xIsGood {
				d.refuse(2 * row * d.xStep)
			}
			if !p.yIsGood {
				d.refuse(2*row*d.yStep + 1)
			}
			if d.grad == nil {
				storeRow(d.out, row, p.distance)
				continue
			}
			s := p.slope(floatAt(d.grad, row))
			clear(sums)
			pull(sums, x, y, s.scale, s.ratio)
			storeRow(d.dx, row, sums...)
			clear(sums)
			pull(sums, y, x, s.scale, s.inverse)
			storeRow(d.dy, row, sums...)
		}
	})
}

func (d *distance) explain(_ context.Context, position int64) error {
	return d.badPoint([]*dispatch.Operand{d.x, d.y}[position%2], position/2, goodPoint)
}
