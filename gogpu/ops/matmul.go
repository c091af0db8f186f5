package ops

import (
	"context"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Product is out = activation(Alpha * ScaleA * ScaleB * (A @ B) + Bias) + Residual, or + Beta * Out.
// All arrays but A, B and Out may be nil.
type Product struct {
	A, B, Out, Bias, Residual, ScaleA, ScaleB *dispatch.Operand

	Linear      bool // B is a weight of shape (n, k)
	Scaled      bool // scales were given, perhaps as numbers that are now part of Alpha
	Alpha, Beta float64
	// Empty names choose the defaults.
	Precision, Activation, OutDType, Variant string
}

// These follow the order of activations.
const (
	gemmReLU = 1 + iota
	gemmGELU
	gemmThreshold // these two are for similarity, on a GPU
	gemmCosine
)

var precisions = []string{"float32", "tf32"}

// gemm is one planned product: a batch of m×k matrices times k×n ones.
type gemm struct {
	dispatch.Call
	Product
	operands [7]*dispatch.Operand

	factors    [2]gemmFactor
	a, b       *gemmFactor
	m, n, k    int64
	batch      [2]int64 // the batch's axes, collapsed to two
	addend     *dispatch.Operand
	activation int
	tf32       bool
	gemmLaunch
}

// Name is that of the op.
func (p *Product) Name() string {
	if p.Linear {
		return "linear"
	}
	return "matmul"
}

// PlanProduct plans matmul or linear.
func PlanProduct(r dispatch.Request, p Product) (*dispatch.Call, error) {
	g, err := planGemm(r, p)
	if err != nil {
		return nil, err
	}
	return &g.Call, nil
}

func planGemm(r dispatch.Request, p Product) (g *gemm, err error) {
	g = newGemm(p)
	if err := g.check(); err != nil {
		return nil, err
	}
	if g.Target, err = dispatch.Place(p.Name(), r, g.Operands); err != nil {
		return nil, err
	}
	return g, g.plan()
}

func newGemm(p Product) *gemm {
	g := &gemm{Product: p, addend: p.Residual}
	g.Operands, g.Run, g.a, g.b = g.operands[:0], g.run, &g.factors[0], &g.factors[1]
	for _, o := range [...]*dispatch.Operand{p.A, p.B, p.Bias, p.Residual, p.ScaleA, p.ScaleB} {
		if o != nil {
			o.Read, g.Operands = true, append(g.Operands, o)
		}
	}
	p.Out.Write, p.Out.Read, g.Operands = true, p.Beta != 0, append(g.Operands, p.Out)
	if p.Beta != 0 {
		g.addend = p.Out
	} else {
		g.Beta = 1
	}
	return g
}

func (g *gemm) plan() error {
	if g.Out.Len() > 0 {
		g.arrange()
	}
	if err := g.chooseRung(); err != nil || g.GPU == nil || g.Out.Len() == 0 {
		return err
	}
	return g.planLaunch()
}

func (g *gemm) check() error {
	op := g.Name()
	var room [tensor.MaxRank]int64
	shape, dtype, err := g.result(room[:0])
	if err != nil {
		return err
	}
	for _, o := range [...]*dispatch.Operand{g.Out, g.Residual} {
		switch {
		case o == nil:
		case o.DType != dtype:
			return fault.Type.Errorf("%s: expected %s to be %s, the type of the result, got %s; out_dtype= chooses another", op, o.Name, dtype, o.DType)
		case !slices.Equal(o.Shape, shape):
			return fault.Value.Errorf("%s: expected %s to have the result's shape %s, got %s",
				op, o.Name, tensor.FormatShape(shape), tensor.FormatShape(o.Shape))
		}
	}
	if err := g.checkEpilogue(); err != nil {
		return err
	}
	// The kernels follow these two's strides, so no copy stands between them and out.
	g.A.Strided, g.B.Strided = true, true
	for _, o := range g.Operands {
		if o.Device != g.A.Device {
			return fault.Value.Errorf("%s: expected arrays on one device, got %s on %s and %s on %s",
				op, g.A.Name, tensor.DeviceName(g.A.Device), o.Name, tensor.DeviceName(o.Device))
		}
		if o == g.Out {
			continue
		}
		if err := dispatch.CheckOverlap(op, g.Out, o, o == g.Residual); err != nil {
			return err
		}
	}
	return dispatch.CheckWrites(op, g.Operands)
}

func (g *gemm) checkEpilogue() error {
	op := g.Name()
	if g.Activation != "" {
		i, err := dispatch.Choose(op, "name for activation", g.Activation, activations)
		if err != nil {
			return err
		}
		g.activation = 1 + i
	}
	if g.Precision != "" {
		if _, err := dispatch.Choose(op, "precision", g.Precision, precisions); err != nil {
			return err
		}
		g.tf32 = g.Precision == "tf32" && g.A.DType == tensor.Float32
	}
	g.m, g.n, g.k = g.sizes()
	if bias := g.Bias; bias != nil {
		if d := bias.DType; d != g.Out.DType && d != tensor.Float32 && (d != g.A.DType || g.A.ItemSize == 1) {
			return fault.Type.Errorf("%s: expected bias to be float32, or of the type of x or of the result (%s and %s), got %s",
				op, g.A.DType, g.Out.DType, d)
		}
		if len(bias.Shape) != 1 || bias.Shape[0] != g.n {
			return fault.Value.Errorf("%s: expected bias of shape (%d,), for %s of shape %s, got %s",
				op, g.n, g.B.Name, tensor.FormatShape(g.B.Shape), tensor.FormatShape(bias.Shape))
		}
	}
	if err := g.checkScale(g.ScaleA, g.A, "row", -1); err != nil {
		return err
	}
	if g.Linear {
		return g.checkScale(g.ScaleB, g.B, "row", -1)
	}
	return g.checkScale(g.ScaleB, g.B, "column", -2)
}

// checkScale takes a single value, or one for each line: the factor's shape with its k axis left out or of size 1.
func (g *gemm) checkScale(scale, factor *dispatch.Operand, line string, kAxis int) error {
	switch {
	case scale == nil:
		return nil
	case scale.DType != tensor.Float32:
		return fault.Type.Errorf("%s: expected %s to be float32 or a number, got %s", g.Name(), scale.Name, scale.DType)
	case scale.Len() == 1:
		return nil
	case len(g.B.Shape) > 2:
		return fault.Value.Errorf("%s: expected a single value for %s when %s is a batch, of shape %s, got shape %s",
			g.Name(), scale.Name, g.B.Name, tensor.FormatShape(g.B.Shape), tensor.FormatShape(scale.Shape))
	}
	kept := slices.Clone(factor.Shape)
	kAxis = max(0, kAxis+len(kept))
	kept[kAxis] = 1
	dropped := slices.Delete(slices.Clone(kept), kAxis, kAxis+1)
	if slices.Equal(scale.Shape, kept) || slices.Equal(scale.Shape, dropped) {
		return nil
	}
	return fault.Value.Errorf("%s: expected %s to have a single value, or one for each %s of %s, in shape %s or %s, got shape %s",
		g.Name(), scale.Name, line, factor.Name, tensor.FormatShape(dropped), tensor.FormatShape(kept), tensor.FormatShape(scale.Shape))
}

func (g *gemm) count(t *dispatch.Target) {
	var bytes int64
	for _, o := range g.Operands {
		bytes += o.Bytes()
	}
	if g.Out.Read {
		bytes += g.Out.Bytes()
	}
	t.Precision = g.arithmetic()
	t.Count(2*float64(g.Out.Len())*float64(g.k), float64(bytes))
}

// arithmetic names the fastest that the caller allowed, whichever rung runs.
func (g *gemm) arithmetic() string {
	switch {
	case g.GPU == nil:
		return "float32"
	case g.tf32:
		return "tf32"
	case isFloat8(g.A.DType):
		return "fp8"
	}
	return g.A.DType.String()
}

func (g *gemm) run(ctx context.Context) error {
	g.count(&g.Target)
	if g.Out.Len() == 0 {
		return nil
	}
	return g.Target.Run(ctx, g.Operands, func() error { return g.compute(ctx) })
}

// compute needs the operands staged, and Spare set.
func (g *gemm) compute(ctx context.Context) error {
	if g.GPU == nil {
		return g.onCPU(ctx)
	}
	return g.onGPU()
}
