package ops

import (
	"context"
	"math"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// The limits of attention.
const (
	MaxHeadDim        = 128
	maxHeads          = 1 << 16
	maxAttentionCount = 1 << 30 // of tokens, and of sequences
)

// Attending is the options of attention. Without HasScale, the scale is 1/√dim.
type Attending struct {
	Scale            float64
	HasScale, Causal bool
	Variant          string
}

// attentionCall is attention on a user's arrays.
type attentionCall struct {
	lineCall
	Attention
	inputs       [3]*dispatch.Operand
	lengths, out *dispatch.Operand
	// starts has an entry for each sequence and one more, unless the lengths are on a GPU.
	starts []int64
}

// PlanAttention plans softmax(scale q kᵀ) v for each head of each sequence. The arrays are (tokens, heads, dim), and
// `lengths` cuts the tokens into sequences. Without it, they are one.
func PlanAttention(r dispatch.Request, q, k, v, lengths, out *dispatch.Operand, o Attending) (*dispatch.Call, error) {
	const op = "attention"
	a := &attentionCall{inputs: [3]*dispatch.Operand{q, k, v}, lengths: lengths, out: out}
	if err := a.readArrays(op); err != nil {
		return nil, err
	}
	if err := a.readLengths(op); err != nil {
		return nil, err
	}
	a.Scale, a.Causal, a.Variant = 1/math.Sqrt(float64(a.Dim)), o.Causal, o.Variant
	if o.HasScale {
		if a.Scale = o.Scale; !(math.Abs(a.Scale) <= 1e30) {
			return nil, fault.Value.Errorf("%s: expected a scale from -1e30 to 1e30, got %v", op, o.Scale)
		}
	}
	a.reads(q, k, v, lengths)
	a.writes(out)
	a.Run = a.run
	if err := a.place(op, r); err != nil {
		return nil, err
	}
	if _, err := a.rung(op, a.GPU); err != nil {
		return nil, err
	}
	if a.GPU != nil {
		for _, x := range a.inputs { // such as the thirds of one fused projection
			x.Strided = x.Strides[2] == x.ItemSize && x.Strides[1] == a.Dim*x.ItemSize && x.Strides[0]%x.ItemSize == 0
		}
		if lengths != nil {
			a.Reserve(4 * (a.Sequences + 1))
		}
	}
	return &a.Call, nil
}

func (a *attentionCall) readArrays(op string) error {
	q, k, v := a.inputs[0], a.inputs[1], a.inputs[2]
	if q.DType != k.DType || q.DType != v.DType || q.DType != tensor.Float32 && q.DType != tensor.Float16 && q.DType != tensor.BFloat16 {
		return fault.Type.Errorf("%s: expected q, k and v to be all float32, all float16 or all bfloat16, got %s, %s and %s", op, q.DType, k.DType, v.DType)
	}
	if len(q.Shape) != 3 || !slices.Equal(q.Shape, k.Shape) || !slices.Equal(q.Shape, v.Shape) {
		return fault.Value.Errorf("%s: expected q, k and v of one shape (tokens, heads, dim), with a batch packed along the tokens, got %s, %s and %s",
			op, tensor.FormatShape(q.Shape), tensor.FormatShape(k.Shape), tensor.FormatShape(v.Shape))
	}
	a.DType, a.Tokens, a.Heads, a.Dim = q.DType, q.Shape[0], q.Shape[1], q.Shape[2]
	if a.Tokens > maxAttentionCount || a.Heads > maxHeads || a.Dim > MaxHeadDim {
		return fault.Value.Errorf("%s: expected at most 2**30 tokens, %d heads and a dim of %d, got shape %s", op, maxHeads, MaxHeadDim, tensor.FormatShape(q.Shape))
	}
	return dispatch.CheckResult(op, a.out, q.DType, q.Shape)
}

func (a *attentionCall) readLengths(op string) error {
	l := a.lengths
	switch {
	case l == nil:
		a.Sequences, a.Longest, a.starts = 1, a.Tokens, []int64{0, a.Tokens}
		return nil
	case l.DType != tensor.Int32 && l.DType != tensor.Int64:
		return fault.Type.Errorf("%s: expected lengths to be int32 or int64, got %s", op, l.DType)
	case len(l.Shape) != 1 || l.Len() > maxAttentionCount:
		return fault.Value.Errorf("%s: expected lengths of shape (sequences,), with at most 2**30, got %s", op, tensor.FormatShape(l.Shape))
	}
	if a.Sequences = l.Len(); l.Device != tensor.Host && a.Sequences > 0 {
		return nil
	}
	a.starts = make([]int64, 1, a.Sequences+1)
	var one [1]float64
	for s := range a.Sequences {
		tensor.Load(one[:], l.Ptr+uintptr(s*l.Strides[0]), l.DType)
		if one[0] < 0 || one[0] > float64(a.Tokens) {
			return fault.Value.Errorf("%s: expected lengths from 0 to the %d tokens, got %.0f for sequence %d", op, a.Tokens, one[0], s)
		}
		a.Longest, a.starts = max(a.Longest, int64(one[0])), append(a.starts, a.starts[s]+int64(one[0]))
	}
	if sum := a.starts[a.Sequences]; sum != a.Tokens {
		return fault.Value.Errorf("%s: expected lengths that add up to the %d tokens, got a sum of %d", op, a.Tokens, sum)
	}
	return nil
}

// pairs counts the scores of one head. Lengths on a GPU count as equal, which is the least that they can cost.
func (a *attentionCall) pairs() (pairs float64) {
	if a.starts == nil {
		pairs = float64(a.Tokens*a.Tokens) / float64(a.Sequences)
	}
	for s := 1; s < len(a.starts); s++ {
		length := float64(a.starts[s] - a.starts[s-1])
		pairs += length * length
	}
	if a.Causal {
		return (pairs + float64(a.Tokens)) / 2
	}
	return pairs
}

func (a *attentionCall) run(ctx context.Context) error {
	if a.GPU != nil {
		a.Precision = a.DType.String()
	}
	a.Count(4*a.pairs()*float64(a.Heads*a.Dim), 4*float64(a.out.Bytes()))
	if a.out.Len() == 0 {
		return nil
	}
	return a.Target.Run(ctx, a.Operands, func() error {
		a.Q, a.K, a.V, a.Out = a.inputs[0].Ptr, a.inputs[1].Ptr, a.inputs[2].Ptr, a.out.Ptr
		for i, x := range a.inputs {
			if a.Pitches[i] = a.Heads * a.Dim; !x.Contiguous() {
				a.Pitches[i] = x.Strides[0] / x.ItemSize
			}
		}
		if a.GPU == nil {
			return a.onCPU(ctx, a.starts)
		}
		if a.lengths != nil {
			a.Starts, a.Early = a.Spare, true
			err := attentionStarts.Launch(&a.Target, a.lengths.DType, dispatch.Blocks(1, 256),
				a.lengths.Address(), int64(a.Starts), a.Sequences, a.Tokens, a.out.Address(), a.out.Bytes()/2)
			if err != nil {
				return err
			}
		}
		return a.Queue(&a.Target)
	})
}
