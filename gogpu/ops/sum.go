package ops

import (
	"context"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// SumOptions are sum's choices.
type SumOptions struct {
	Axes     []int64
	All      bool // every axis, whatever Axes holds
	KeepDims bool
	Variant  string
}

// summation is one problem.
type summation struct {
	lineCall
	lines
	x, out *dispatch.Operand
	steps  sumSteps
}

// PlanSum plans the sum of x over some of its axes. It may reorder the axes of x's description.
func PlanSum(r dispatch.Request, x, out *dispatch.Operand, o SumOptions) (*dispatch.Call, error) {
	s := &summation{x: x, out: out}
	s.reads(x)
	s.writes(out)
	s.Run = s.run
	summed, err := s.check(o)
	if err != nil {
		return nil, err
	}
	if err := s.place("sum", r); err != nil {
		return nil, err
	}
	s.gather(summed[:len(x.Shape)])
	rung, err := sumLadder.choose(o.Variant)
	if err == nil && s.GPU != nil && x.Len() > 0 {
		s.steps = s.planSum(rung, s.lines, x.DType, out.DType, s.placed(x))
	}
	return &s.Call, err
}

func (s *summation) check(o SumOptions) (summed [tensor.MaxRank]bool, err error) {
	x, out := s.x, s.out
	if !x.DType.IsReal() || x.DType.IsFloat() && !slices.Contains(lineFloats, x.DType) {
		return summed, fault.Type.Errorf("sum: expected x to hold bools, integers, or floats of 16 bits or more, got %s", x.DType)
	}
	for _, axis := range o.Axes {
		at, err := lineAxis("sum", x, axis)
		if err != nil {
			return summed, err
		}
		if summed[at] {
			return summed, fault.Value.Errorf("sum: expected each axis once, got %s", tensor.FormatShape(o.Axes))
		}
		summed[at] = true
	}
	shape := make([]int64, 0, tensor.MaxRank)
	for axis, n := range x.Shape {
		if summed[axis] = summed[axis] || o.All; !summed[axis] {
			shape = append(shape, n)
		} else if o.KeepDims {
			shape = append(shape, 1)
		}
	}
	if wide := lineReal(x.DType); out.DType != wide && (out.DType != x.DType || !x.DType.IsFloat()) {
		want := wide.String()
		if x.DType.IsFloat() && x.DType != wide {
			want = x.DType.String() + " or " + want
		}
		return summed, fault.Type.Errorf("sum: expected the result to be %s, for x of %s, got %s", want, x.DType, out.DType)
	}
	if !slices.Equal(out.Shape, shape) {
		return summed, fault.Value.Errorf("sum: expected out to have shape %s, for x of shape %s, got %s",
			tensor.FormatShape(shape), tensor.FormatShape(x.Shape), tensor.FormatShape(out.Shape))
	}
	return summed, nil
}

// gather makes the summed axes one. If others lie between them, it moves them to the end, and x is then staged.
func (s *summation) gather(summed []bool) {
	x := s.x
	first, last := slices.Index(summed, true), len(summed)-1
	for last >= 0 && !summed[last] {
		last--
	}
	if first >= 0 && slices.Contains(summed[first:last], false) {
		var shape, strides []int64
		for _, wanted := range []bool{false, true} {
			first = len(shape)
			for axis, is := range summed {
				if is == wanted {
					shape, strides = append(shape, x.Shape[axis]), append(strides, x.Strides[axis])
				}
			}
		}
		x.Shape, x.Strides, last = shape, strides, len(shape)-1
	}
	s.lines = linesOf(x.Shape, first, last)
}

func (s *summation) run(ctx context.Context) error {
	s.report(1)
	if s.out.Len() == 0 {
		return nil
	}
	return s.Target.Run(ctx, s.Operands, func() error {
		switch {
		case s.length == 0:
			return s.Device.Zero(s.out.Ptr, s.out.Bytes(), s.Stream)
		case s.GPU != nil:
			return s.startSum(s.steps, s.x.Address(), s.out.Address())
		}
		return s.onCPU(ctx)
	})
}
