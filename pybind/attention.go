package pybind

import "gogpu/gogpu/ops"

// Attention writes the attention within packed sequences to out. lengths may be None, and scale holds one number, or
// none. The result is as for submitOp.
func Attention(q, k, v, lengths, out, workspace *Value, scale []float64, causal bool, variant string, placement []int64) (int64, Pending, error) {
	o, err := arrays("attention", named{"q", q}, named{"k", k}, named{"v", v}, optional("lengths", lengths), named{"out", out})
	if err != nil {
		return 0, 0, err
	}
	options := ops.Attending{Causal: causal, Variant: variant}
	if len(scale) > 0 {
		options.Scale, options.HasScale = scale[0], true
	}
	call, err := ops.PlanAttention(request(placement), &o[0], &o[1], &o[2], given(&o[3]), &o[4], options)
	if err != nil {
		return 0, 0, err
	}
	return submitOp(call, o, out, workspace)
}
