package ops

import (
	"context"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// MaxK is the most values that topk takes from a row.
const MaxK = 2048

// topk is one problem, with its axis moved to the end.
type topk struct {
	lineCall
	x, values, indices *dispatch.Operand
	rows, length, k    int64
	largest            bool

	kernel *topkKernel
	stages []topkStage
}

// PlanTopK plans the k largest or smallest values along an axis, and their indices. The best comes first, and of equal
// values the one with the lower index. NaN is larger than every number, and -0 equals 0.
func PlanTopK(r dispatch.Request, x, values, indices *dispatch.Operand, k, axis int64, largest bool, variant string) (*dispatch.Call, error) {
	const op = "topk"
	if !slices.Contains(lineFloats, x.DType) && !x.DType.IsSigned() && !x.DType.IsUnsigned() {
		return nil, fault.Type.Errorf("%s: expected x to be float16, bfloat16, float32, float64 or an integer type, got %s", op, x.DType)
	}
	at, err := lineAxis(op, x, axis)
	if err != nil {
		return nil, err
	}
	if k < 0 || k > min(MaxK, x.Shape[at]) {
		return nil, fault.Value.Errorf("%s: expected k from 0 to %d, which is the smaller of %d and the length of axis %d in shape %s, got %d",
			op, min(MaxK, x.Shape[at]), MaxK, axis, tensor.FormatShape(x.Shape), k)
	}
	shape := slices.Clone(x.Shape)
	shape[at] = k
	if err := dispatch.CheckResult(op, values, x.DType, shape); err != nil {
		return nil, err
	}
	if err := dispatch.CheckResult(op, indices, tensor.Int64, shape); err != nil {
		return nil, err
	}
	t := &topk{x: x, values: values, indices: indices, rows: linesOf(x.Shape, at, at).count(), length: x.Shape[at], k: k, largest: largest}
	t.reads(x)
	t.writes(values, indices)
	t.Run = t.run
	if err := t.place(op, r); err != nil {
		return nil, err
	}
	// Along another axis these views are strided, and so go through transposed copies.
	for _, o := range t.Operands {
		if at < len(shape)-1 {
			o.Shape, o.Strides = movedToEnd(o.Shape, at), movedToEnd(o.Strides, at)
		}
	}
	return &t.Call, t.planGPU(variant)
}

func movedToEnd(axes []int64, at int) []int64 {
	return slices.Concat(axes[:at], axes[at+1:], axes[at:at+1])
}

func (t *topk) run(ctx context.Context) error {
	t.report(1)
	if t.values.Len() == 0 {
		return nil
	}
	return t.Target.Run(ctx, t.Operands, func() error {
		if t.GPU != nil {
			return t.launch()
		}
		switch t.x.ItemSize {
		case 1:
			return topkOnCPU[uint8](ctx, t)
		case 2:
			return topkOnCPU[uint16](ctx, t)
		case 4:
			return topkOnCPU[uint32](ctx, t)
		}
		return topkOnCPU[uint64](ctx, t)
	})
}
