package ops

import (
	"context"
	"math"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

var axpyLadder = newLineLadder("axpy", newLineKernel("axpy", "naive"), newLineKernel("axpy", "coalesced"), newLineKernel("axpy", "vector"))

func init() { axpyLadder.register() }

// axpy is one problem.
type axpy struct {
	lineCall
	alpha     float64
	x, y, out *dispatch.Operand
	kernel    *lineKernel
}

// PlanAxpy plans out = alpha × x + y. out may be x or y.
func PlanAxpy(r dispatch.Request, alpha float64, x, y, out *dispatch.Operand, variant string) (_ *dispatch.Call, err error) {
	a := &axpy{alpha: alpha, x: x, y: y, out: out}
	a.reads(x, y)
	a.writes(out)
	a.Run = a.run
	if err := lineCheckFloat("axpy", x); err != nil {
		return nil, err
	}
	for _, o := range a.Operands[1:] {
		if err := dispatch.CheckOut("axpy", o, x); err != nil {
			return nil, err
		}
	}
	if a.kernel, err = axpyLadder.choose(variant); err != nil {
		return nil, err
	}
	return &a.Call, a.place("axpy", r, x, y)
}

func (a *axpy) run(ctx context.Context) error {
	a.report(2)
	if a.x.Len() == 0 {
		return nil
	}
	return a.Target.Run(ctx, a.Operands, func() error {
		if a.GPU == nil {
			return a.onCPU(ctx)
		}
		return a.launch()
	})
}

func (a *axpy) launch() error {
	x, y, out := a.x.Address(), a.y.Address(), a.out.Address()
	l, each := lineLaunch{key: lineKey{dtype: a.x.DType}}, int64(1)
	switch a.kernel {
	case axpyLadder.rungs[0]:
		each = 32
	case axpyLadder.last():
		each = linePack(a.x.DType)
		l.key.vec = int(each)
		l.skew(out, x, a.x.ItemSize)
		l.skew(out, y, a.x.ItemSize)
	}
	l.config = dispatch.Flat(dispatch.CeilDiv(a.x.Len(), each))
	return a.start(a.kernel, l, lineScalar(a.alpha, a.x.DType), x, y, out, a.x.Len())
}

func (a *axpy) onCPU(ctx context.Context) error {
	alpha, dtype := a.alpha, a.x.DType
	if dtype != tensor.Float64 {
		alpha = float64(float32(alpha)) // as on the GPU
	}
	return cpu.Chunks(ctx, a.x.Len(), 4*lineTask, func(at, end int64) {
		var x, y [1024]float64
		for ; at < end; at += int64(len(x)) {
			n := min(int64(len(x)), end-at)
			tensor.Load(x[:n], a.x.At(at), dtype)
			tensor.Load(y[:n], a.y.At(at), dtype)
			for i, v := range x[:n] {
				y[i] = math.FMA(alpha, v, y[i])
			}
			tensor.Store(a.out.At(at), dtype, y[:n])
		}
	})
}
