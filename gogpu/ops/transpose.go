package ops

import (
	"context"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

var transposeLadder = newLineLadder("transpose", dispatch.TransposeNaive, dispatch.TransposeTiled, dispatch.TransposePadded, dispatch.TransposeVector)

func init() { transposeLadder.register() }

// transposition is one problem.
type transposition struct {
	lineCall
	x, out *dispatch.Operand
	rung   *dispatch.Builtin[dispatch.TransposeKey]
}

// PlanTranspose plans a copy of x with its last two axes swapped.
func PlanTranspose(r dispatch.Request, x, out *dispatch.Operand, variant string) (_ *dispatch.Call, err error) {
	t := &transposition{x: x, out: out}
	t.reads(x)
	t.writes(out)
	t.Run = t.run
	if len(x.Shape) < 2 {
		return nil, fault.Value.Errorf("transpose: expected x of shape (…, rows, columns), got %s", tensor.FormatShape(x.Shape))
	}
	if out.DType != x.DType || out.ItemSize != x.ItemSize {
		return nil, dispatch.CheckOut("transpose", out, x)
	}
	if want := transposeSwap(x.Shape); !slices.Equal(out.Shape, want) {
		return nil, fault.Value.Errorf("transpose: expected out to have shape %s, for x of shape %s, got %s",
			tensor.FormatShape(want), tensor.FormatShape(x.Shape), tensor.FormatShape(out.Shape))
	}
	if t.rung, err = transposeLadder.choose(variant); err != nil {
		return nil, err
	}
	// The last rung is that of any copy of a view, which follows strides.
	x.Strided = t.rung == transposeLadder.last() && !x.MayOverlap(&out.Tensor)
	return &t.Call, t.place("transpose", r)
}

func transposeSwap(axes []int64) []int64 {
	axes = slices.Clone(axes)
	slices.Reverse(axes[len(axes)-2:])
	return axes
}

func (t *transposition) run(ctx context.Context) error {
	t.report(0)
	if t.x.Len() == 0 {
		return nil
	}
	return t.Target.Run(ctx, t.Operands, func() error {
		x, out := t.x.Tensor, &t.out.Tensor
		// Records that are not one word go the general way.
		if word := dispatch.Alike(int64(x.Ptr|out.Ptr) | x.ItemSize); t.GPU != nil && t.rung != transposeLadder.last() && word == x.ItemSize {
			l := linesOf(x.Shape, len(x.Shape)-2, len(x.Shape)-2)
			step := l.length * l.inner * word
			return t.Transpose(out.Ptr, x.Ptr, tensor.Transposition{
				Count: l.outer, Rows: l.length, Columns: l.inner, Word: word,
				SrcPitch: l.inner * word, DstPitch: l.length * word, SrcStep: step, DstStep: step,
			}, t.rung)
		}
		x.Shape, x.Strides = out.Shape, transposeSwap(x.Strides)
		return t.Move(ctx, out, &x)
	})
}
