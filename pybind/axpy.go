package pybind

import "gogpu/gogpu/ops"

// Axpy writes alpha × x + y to out. The result is as for submitOp.
func Axpy(alpha float64, x, y, out, workspace *Value, variant string, placement []int64) (int64, Pending, error) {
	o, err := arrays("axpy", named{"x", x}, named{"y", y}, named{"out", out})
	if err != nil {
		return 0, 0, err
	}
	call, err := ops.PlanAxpy(request(placement), alpha, &o[0], &o[1], &o[2], variant)
	if err != nil {
		return 0, 0, err
	}
	return submitOp(call, o, out, workspace)
}
