package ops

import (
	"context"
	"math"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// layerNorm is one problem. With grad it is the backward pass, in which out is the gradient of x.
type layerNorm struct {
	lineCall
	lines
	x, weight, bias, out *dispatch.Operand
	grad, dweight, dbias *dispatch.Operand
	eps                  float64

	layerNormLaunches
}

// PlanLayerNorm plans the normalisation of x's last axis. weight and bias may be nil, and out may be x.
func PlanLayerNorm(r dispatch.Request, x, weight, bias, out *dispatch.Operand, eps float64, variant string) (*dispatch.Call, error) {
	n := &layerNorm{x: x, weight: weight, bias: bias, out: out, eps: eps}
	n.reads(x, weight, bias)
	n.writes(out)
	if err := n.check("layer_norm"); err != nil {
		return nil, err
	}
	if err := n.place("layer_norm", r, x); err != nil {
		return nil, err
	}
	n.Run = n.run
	return &n.Call, n.planGPU(variant)
}

// PlanLayerNormBackward plans the gradients of layer_norm's arguments. weight may be nil.
func PlanLayerNormBackward(r dispatch.Request, grad, x, weight, dx, dweight, dbias *dispatch.Operand, eps float64) (*dispatch.Call, error) {
	const op = "layer_norm_backward"
	n := &layerNorm{x: x, weight: weight, out: dx, grad: grad, dweight: dweight, dbias: dbias, eps: eps}
	n.reads(x, grad, weight)
	n.writes(dx, dweight, dbias)
	if err := n.check(op); err != nil {
		return nil, err
	}
	if err := dispatch.CheckOut(op, grad, x); err != nil {
		return nil, err
	}
	if sums := lineReal(x.DType); dweight.DType != sums || dbias.DType != sums {
		return nil, fault.Type.Errorf("%s: expected dweight and dbias to be %s, got %s and %s", op, sums, dweight.DType, dbias.DType)
	}
	if err := n.place(op, r); err != nil {
		return nil, err
	}
	n.Run = n.run
	return &n.Call, n.planGPU("")
}

func (n *layerNorm) check(op string) (err error) {
	if n.lines, err = linesAlong(op, n.x, -1); err != nil {
		return err
	}
	for _, o := range []*dispatch.Operand{n.weight, n.bias, n.dweight, n.dbias} {
		switch {
		case o == nil:
		case o.DType != n.x.DType && o.DType != tensor.Float32:
			return fault.Type.Errorf("%s: expected %s to be float32 or of x's type, %s, got %s", op, o.Name, n.x.DType, o.DType)
		case len(o.Shape) != 1 || o.Shape[0] != n.length:
			return fault.Value.Errorf("%s: expected %s to have shape (%d,), for x of shape %s, got %s",
				op, o.Name, n.length, tensor.FormatShape(n.x.Shape), tensor.FormatShape(o.Shape))
		}
	}
	if !(n.eps >= 0) || math.IsInf(n.eps, 0) {
		return fault.Value.Errorf("%s: expected eps to be finite and not negative, got %v", op, n.eps)
	}
	return dispatch.CheckOut(op, n.out, n.x)
}

func (n *layerNorm) run(ctx context.Context) error {
	if n.grad == nil {
		n.report(8)
	} else {
		n.report(16)
	}
	// Without rows, the gradients of weight and bias are still written, as zeros.
	if n.length == 0 || n.outer == 0 && n.grad == nil {
		return nil
	}
	return n.Target.Run(ctx, n.Operands, func() error {
		switch {
		case n.outer == 0:
			if err := n.Device.Zero(n.dweight.Ptr, n.dweight.Bytes(), n.Stream); err != nil {
				return err
			}
			return n.Device.Zero(n.dbias.Ptr, n.dbias.Bytes(), n.Stream)
		case n.GPU != nil:
			return n.launch()
		case n.grad != nil:
			return n.backwardOnCPU(ctx)
		}
		return n.onCPU(ctx)
	})
}
