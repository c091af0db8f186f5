package pybind

import "gogpu/gogpu/ops"

// Softmax writes the softmax of x along an axis to out. The result is as for submitOp.
func Softmax(x, out, workspace *Value, axis int64, variant string, placement []int64) (int64, Pending, error) {
	o, err := arrays("softmax", named{"x", x}, named{"out", out})
	if err != nil {
		return 0, 0, err
	}
	call, err := ops.PlanSoftmax(request(placement), &o[0], &o[1], axis, variant)
	if err != nil {
		return 0, 0, err
	}
	return submitOp(call, o, out, workspace)
}

// SoftmaxBackward writes the gradient of softmax's input to dx. The result is as for submitOp.
func SoftmaxBackward(grad, y, dx, workspace *Value, axis int64, placement []int64) (int64, Pending, error) {
	o, err := arrays("softmax_backward", named{"y", y}, named{"grad", grad}, named{"dx", dx})
	if err != nil {
		return 0, 0, err
	}
	call, err := ops.PlanSoftmaxBackward(request(placement), &o[1], &o[0], &o[2], axis)
	if err != nil {
		return 0, 0, err
	}
	return submitOp(call, o, dx, workspace)
}
