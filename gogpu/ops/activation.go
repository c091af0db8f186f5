package ops

import (
	"context"
	"math"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// The order is that of ACTIVATION in kernels/matmul/epilogue.cuh, from 1.
var activations = []string{"relu", "gelu"}

func gelu(z float64) float64 { return z * math.Erfc(-z/math.Sqrt2) / 2 }

type activationKey struct {
	dtype          tensor.DType
	v              int
	gelu, backward bool
}

func (k activationKey) defines() []compile.Define {
	var d dispatch.Defines
	d.DType("T", k.dtype)
	d.Number("V", k.v)
	if k.gelu {
		d.Number("GELU", 1)
	}
	if k.backward {
		d.Number("BACKWARD", 1)
	}
	return d
}

var activationKernel = &dispatch.Builtin[activationKey]{File: "activation/activation.cu", Entry: "activation", Defines: activationKey.defines}

type activationCall struct {
	dispatch.Call
	z, other, out *dispatch.Operand
	key           activationKey
}

// PlanActivation plans out = act(z) + other, where other may be nil, or the gradient out = act′(z) × other.
// The function is "relu" or the exact "gelu". In the gradient, ReLU's result may stand for its z.
func PlanActivation(r dispatch.Request, z, other, out *dispatch.Operand, function string, backward bool) (*dispatch.Call, error) {
	const op = "activation"
	a := &activationCall{z: z, other: other, out: out, key: activationKey{z.DType, 1, function == "gelu", backward}}
	if _, err := dispatch.Choose(op, "function", function, activations); err != nil {
		return nil, err
	}
	a.Operands, a.Run = []*dispatch.Operand{z, other, out}, a.run
	if other == nil {
		a.Operands = []*dispatch.Operand{z, out}
	}
	return &a.Call, placeAlike(op, r, &a.Call, a.Operands...)
}

func (a *activationCall) run(ctx context.Context) error {
	n := a.z.Len()
	a.Count(float64(n), float64(len(a.Operands))*float64(a.z.Bytes()))
	if n == 0 {
		return nil
	}
	return a.Target.Run(ctx, a.Operands, func() error {
		if a.GPU == nil {
			return cpu.Chunks(ctx, n, 1<<14, a.onCPU)
		}
		z, other, out := a.z.Address(), a.other.Address(), a.out.Address()
		if (z|other|out)%16 == 0 {
			a.key.v = int(16 / a.z.ItemSize)
		}
		config := cuda.Config{Grid: cuda.Dim{dispatch.CeilDiv(n, int64(256*a.key.v)), 1, 1}, Block: cuda.Dim{256, 1, 1}}
		return activationKernel.Launch(&a.Target, a.key, config, z, other, out, n)
	})
}

func (a *activationCall) onCPU(start, end int64) {
	values, other := make([]float64, end-start), make([]float64, end-start)
	tensor.Load(values, a.z.At(start), a.z.DType)
	if a.other != nil {
		tensor.Load(other, a.other.At(start), a.other.DType)
	}
	for i, z := range values {
		switch {
		case a.key.gelu && a.key.backward:
			other[i] *= math.Erfc(-z/math.Sqrt2)/2 + z*math.Exp(-z*z/2)/(math.Sqrt2*math.SqrtPi)
		case a.key.gelu:
			other[i] += gelu(z)
		case !a.key.backward:
			other[i] += max(z, 0)
		case z <= 0:
			other[i] = 0
		}
	}
	tensor.Store(a.out.At(start), a.out.DType, other)
}
