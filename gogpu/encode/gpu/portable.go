package gpu

import (
	"context"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/ops"
	"gogpu/gogpu/tensor"
)

func (f *forward) portableLayer(ctx context.Context, l *layer) {
	normalized := f.x
	if f.fp8 {
		normalized = f.narrow
	}
	f.normalize(l.norms[0])
	f.do(func() error { return f.linear(ctx, &l.qkv, normalized, f.wide) })
	f.attend()
	f.do(func() error { return f.linear(ctx, &l.mix, f.attended, f.y) })
	f.normalize(l.norms[1])
	f.do(func() error { return f.linear(ctx, &l.up, normalized, f.wide) })
	f.do(func() error { return f.linear(ctx, &l.down, f.wide, f.y) })
}

func (f *forward) linear(ctx context.Context, w *product, from, to uintptr) error {
	operand := func(ptr uintptr, dtype tensor.DType, shape ...int64) *dispatch.Operand {
		return &dispatch.Operand{Tensor: tensor.Dense(ptr, f.to.GPU.Index(), dtype, shape...), Producer: f.to.Stream}
	}
	m, n, k := int64(f.shape.tokens), int64(w.outputs), int64(w.inputs)
	problem := ops.Product{
		Linear: true, Alpha: w.scale, A: operand(from, w.factors, m, k), B: operand(w.weight, w.factors, n, k),
		Bias: operand(w.columns, tensor.Float32, n), Out: operand(to, f.dtype, m, n),
	}
	if w.gelu {
		problem.Activation = "gelu"
	}
	if w.residual {
		problem.Residual = operand(f.x, f.dtype, m, n)
	}
	if w.factors == tensor.Float8E4M3 {
		problem.ScaleA = operand(f.scales, tensor.Float32, m)
	}
	call, err := ops.PlanProduct(dispatch.Request{Device: dispatch.Auto, StreamDevice: dispatch.Auto, Stream: f.to.Stream, HasStream: true}, problem)
	if err != nil {
		return err
	}
	// A graph may still use the smaller spare memory, so that is kept.
	if bytes := call.WorkspaceBytes(call.Operands); bytes > f.spare.ItemSize {
		bytes = dispatch.PowerOfTwo(bytes)
		ptr, err := f.alloc(bytes)
		if err != nil {
			return err
		}
		f.spare = tensor.Tensor{Ptr: ptr, ItemSize: bytes}
	}
	call.Workspace, call.Graph = &f.spare, f.to.Graph
	return call.Run(ctx)
}
