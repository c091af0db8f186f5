package pybind

import "gogpu/gogpu/ops"

// LayerNorm normalises the last axis of x into out. The result is as for submitOp.
func LayerNorm(x, weight, bias, out, workspace *Value, eps float64, variant string, placement []int64) (int64, Pending, error) {
	o, err := arrays("layer_norm", named{"x", x}, optional("weight", weight), optional("bias", bias), named{"out", out})
	if err != nil {
		return 0, 0, err
	}
	call, err := ops.PlanLayerNorm(request(placement), &o[0], given(&o[1]), given(&o[2]), &o[3], eps, variant)
	if err != nil {
		return 0, 0, err
	}
	return submitOp(call, o, out, workspace)
}

// LayerNormBackward writes the gradients of layer_norm's arguments to new arrays. The result is as for submitOp.
func LayerNormBackward(grad, x, weight, dx, dweight, dbias, workspace *Value, eps float64, placement []int64) (int64, Pending, error) {
	o, err := arrays("layer_norm_backward", named{"x", x}, named{"grad", grad}, optional("weight", weight),
		named{"dx", dx}, named{"dweight", dweight}, named{"dbias", dbias})
	if err != nil {
		return 0, 0, err
	}
	call, err := ops.PlanLayerNormBackward(request(placement), &o[1], &o[0], given(&o[2]), &o[3], &o[4], &o[5], eps)
	if err != nil {
		return 0, 0, err
	}
	return submitOp(call, o, dx, workspace)
}
