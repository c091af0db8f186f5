package ops

import (
	"context"
	"math"
	"slices"

	"gogpu/gogpu/dispatch"
)

// softmax is one problem. With grad it is the backward pass, in which x is the forward pass's result.
type softmax struct {
	lineCall
	lines
	x, grad, out *dispatch.Operand

	kernel *lineKernel
	shape  lineLaunch
}

// PlanSoftmax plans exp(x) over its sum along an axis. out may be x.
func PlanSoftmax(r dispatch.Request, x, out *dispatch.Operand, axis int64, variant string) (*dispatch.Call, error) {
	return (&softmax{x: x, out: out}).plan("softmax", r, axis, variant)
}

// PlanSoftmaxBackward plans the gradient of softmax's input, from its result y and the gradient of that.
func PlanSoftmaxBackward(r dispatch.Request, grad, y, dx *dispatch.Operand, axis int64) (*dispatch.Call, error) {
	const op = "softmax_backward"
	if err := dispatch.CheckOut(op, grad, y); err != nil {
		return nil, err
	}
	return (&softmax{x: y, grad: grad, out: dx}).plan(op, r, axis, "")
}

func (s *softmax) plan(op string, r dispatch.Request, axis int64, variant string) (_ *dispatch.Call, err error) {
	s.reads(s.x, s.grad)
	s.writes(s.out)
	s.Run = s.run
	if s.lines, err = linesAlong(op, s.x, axis); err != nil {
		return nil, err
	}
	if err := dispatch.CheckOut(op, s.out, s.x); err != nil {
		return nil, err
	}
	if err := s.place(op, r, s.x, s.grad); err != nil {
		return nil, err
	}
	return &s.Call, s.planGPU(variant)
}

func (s *softmax) run(ctx context.Context) error {
	s.report(5)
	if s.x.Len() == 0 {
		return nil
	}
	return s.Target.Run(ctx, s.Operands, func() error {
		switch {
		case s.GPU != nil:
			return s.launch()
		case s.grad != nil:
			return s.mapOnCPU(ctx, s.x, s.grad, s.out, softmaxLineBackward)
		}
		return s.mapOnCPU(ctx, s.x, nil, s.out, softmaxLine)
	})
}

func softmaxLine(_ int64, x, _ []float64) {
	top, total := slices.Max(x), 0.0
	for i, v := range x {
		x[i] = math.Exp(v - top)
		total += x[i]
	}
	for i := range x {
		x[i] /= total
	}
}

func softmaxLineBackward(_ int64, y, grad []float64) {
	dot := 0.0
	for i, v := range y {
		dot += v * grad[i]
	}
	for i := range y {
		y[i] *= grad[i] - dot
	}
}
