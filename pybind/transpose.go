package pybind

import "gogpu/gogpu/ops"

// Transpose copies x to out, with its last two axes swapped. The result is as for submitOp.
func Transpose(x, out, workspace *Value, variant string, placement []int64) (int64, Pending, error) {
	o, err := arrays("transpose", named{"x", x}, named{"out", out})
	if err != nil {
		return 0, 0, err
	}
	call, err := ops.PlanTranspose(request(placement), &o[0], &o[1], variant)
	if err != nil {
		return 0, 0, err
	}
	return submitOp(call, o, out, workspace)
}
