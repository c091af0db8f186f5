package pybind

import (
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/ops"
)

type planTraining func(r dispatch.Request, first, second, out *dispatch.Operand) (*dispatch.Call, error)

// training runs one of the ops that only gogpu.torch uses.
func training(op string, plan planTraining, first, second named, out, workspace *Value) (int64, Pending, error) {
	o, err := arrays(op, first, second, named{"out", out})
	if err != nil {
		return 0, 0, err
	}
	r := dispatch.Anywhere
	r.Device = o[0].Device // as in torch, the work is where its tensors are
	call, err := plan(r, &o[0], &o[1], &o[2])
	if err != nil {
		return 0, 0, err
	}
	return submitOp(call, o, out, workspace)
}

// Conv2dBackwardX writes the gradient of conv2d's image. The result is as for submitOp.
func Conv2dBackwardX(grad, weight, out, workspace *Value, border string, layout int64) (int64, Pending, error) {
	return training("conv2d_backward_x", func(r dispatch.Request, grad, weight, out *dispatch.Operand) (*dispatch.Call, error) {
		return ops.PlanConv2dBackwardX(r, grad, weight, out, ops.Conv2dOptions{Border: border, Layout: ops.Layout(layout)})
	}, named{"grad", grad}, named{"weight", weight}, out, workspace)
}

// Conv2dBackwardWeight writes the gradient of conv2d's filter. The result is as for submitOp.
func Conv2dBackwardWeight(grad, x, out, workspace *Value, border string, layout int64) (int64, Pending, error) {
	return training("conv2d_backward_weight", func(r dispatch.Request, grad, x, out *dispatch.Operand) (*dispatch.Call, error) {
		return ops.PlanConv2dBackwardWeight(r, grad, x, out, ops.Conv2dOptions{Border: border, Layout: ops.Layout(layout)})
	}, named{"grad", grad}, named{"x", x}, out, workspace)
}

// Activation writes act(z) + other, or act′(z) × other. The result is as for submitOp.
func Activation(z, other, out, workspace *Value, function string, backward bool) (int64, Pending, error) {
	return training("activation", func(r dispatch.Request, z, other, out *dispatch.Operand) (*dispatch.Call, error) {
		return ops.PlanActivation(r, z, given(other), out, function, backward)
	}, named{"z", z}, optional("the residual or gradient", other), out, workspace)
}
