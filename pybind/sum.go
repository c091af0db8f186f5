package pybind

import "gogpu/gogpu/ops"

// Sum adds x up over some axes, or all, into out. The result is as for submitOp.
func Sum(x, out, workspace *Value, axes []int64, all, keepDims bool, variant string, placement []int64) (int64, Pending, error) {
	o, err := arrays("sum", named{"x", x}, named{"out", out})
	if err != nil {
		return 0, 0, err
	}
	call, err := ops.PlanSum(request(placement), &o[0], &o[1], ops.SumOptions{Axes: axes, All: all, KeepDims: keepDims, Variant: variant})
	if err != nil {
		return 0, 0, err
	}
	return submitOp(call, o, out, workspace)
}
