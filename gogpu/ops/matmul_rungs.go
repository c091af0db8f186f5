package ops

import (
	"fmt"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

type gemmRung int

const (
	gemmNaive gemmRung = iota
	gemmTiled
	gemmRegisters
	gemmSkinny
	gemmWMMA
	gemmMMA
	gemmWGMMA
)

var gemmVariants = []string{"naive", "tiled", "registers", "skinny", "wmma", "mma", "wgmma"}

var (
	gemmKernels []*dispatch.Builtin[gemmKey] // by rung
	gemmGather  = gemmKernel("gather")
)

func gemmKernel(name string) *dispatch.Builtin[gemmKey] {
	return &dispatch.Builtin[gemmKey]{File: "matmul/" + name + ".cu", Entry: "matmul_" + name, Defines: gemmKey.defines}
}

func init() {
	for i, name := range gemmVariants {
		gemmKernels = append(gemmKernels, gemmKernel(name))
		ladders["matmul"] = append(ladders["matmul"], Rung{name, gemmKernels[i].File})
	}
	ladders["linear"] = ladders["matmul"]
}

// wide reports whether the rung reads and writes 16 bytes at a time, so that its factors must be aligned.
func (r gemmRung) wide() bool { return r == gemmRegisters || r >= gemmWMMA }

// runs reports whether a GPU has the rung's instructions for a type. float32 stands for TF32 on the tensor cores.
func (r gemmRung) runs(dtype tensor.DType, capability int) bool {
	switch r {
	case gemmWGMMA:
		return capability == 90
	case gemmMMA:
		return capability >= 89 || capability >= 80 && !isFloat8(dtype)
	case gemmWMMA:
		return dtype == tensor.Float16 || dtype == tensor.Int8 || capability >= 80 && !isFloat8(dtype)
	}
	return true
}

// onGPU steps down to a rung that the GPU can run. The skinny rung is for its own shapes, and so is passed over.
func (r gemmRung) onGPU(dtype tensor.DType, capability int) gemmRung {
	for !r.runs(dtype, capability) {
		if r--; r == gemmSkinny {
			r--
		}
	}
	return r
}

// chooseRung checks the variant on the CPU too, so that a script fails alike on both.
func (g *gemm) chooseRung() error {
	trueFloat32 := g.A.DType == tensor.Float32 && !g.tf32
	switch {
	case g.Variant != "":
		i, err := dispatch.Choose(g.Name(), "variant", g.Variant, gemmVariants)
		if err != nil {
			return err
		}
		if g.rung = gemmRung(i); g.rung >= gemmWMMA && trueFloat32 {
			return fault.Value.Errorf(`%s: the %s variant uses tensor cores, which round float32 factors to TF32: pass precision="tf32" to allow that`,
				g.Name(), g.Variant)
		}
	case g.m*g.n <= 256 && g.k <= 32:
		g.rung = gemmNaive // a batch of tiny matrices, where a tile would be nearly all padding
	case min(g.m, g.n) <= g.mostSkinny(trueFloat32):
		g.rung = gemmSkinny
	case trueFloat32:
		g.rung = gemmRegisters
	default:
		g.rung = gemmWGMMA
	}
	if g.k == 0 {
		g.rung = gemmNaive // there is nothing to read, and a tensor map cannot say so
	}
	if g.GPU != nil {
		g.rung = g.rung.onGPU(g.A.DType, g.GPU.Capability())
	}
	if g.GPU != nil && g.rung == gemmMMA && isFloat8(g.A.DType) {
		// Ada's fp8 instructions came to NVRTC later than Ada did. Without any NVRTC, the launch says so.
		if t, err := compile.Find(g.GPU.Capability(), cuda.DriverVersion()); err == nil && !t.AtLeast(12, 4) {
			g.rung = gemmRegisters
		}
	}
	return nil
}

// mostSkinny is the most rows or columns for which streaming the other factor beats tiles.
func (g *gemm) mostSkinny(trueFloat32 bool) int64 {
	switch _, wide := g.thinAndWide(); {
	case trueFloat32:
		return 16
	case max(g.m, g.n) <= 8, g.A.ItemSize == 1 && !wide.alongK: // tiles would be padding, or would need a transposed copy
		return 8
	}
	return 1
}

func (g *gemm) thinAndWide() (thin, wide *gemmFactor) {
	if g.n < g.m {
		return g.b, g.a
	}
	return g.a, g.b
}

// gemmKey is all that a kernel is specialised on.
type gemmKey struct {
	a, b, out, bias            tensor.DType // Opaque for no bias
	aAlongK, bAlongK           bool
	addend, aligned, swapped   bool
	activation, scaleA, scaleB uint8
	tile                       gemmTile
}

func (k gemmKey) sumType() tensor.DType {
	if k.a == tensor.Int8 {
		return tensor.Int32
	}
	return tensor.Float32
}

var ptxNames = map[tensor.DType]string{
	tensor.Float32: "tf32", tensor.Float16: "f16", tensor.BFloat16: "bf16", tensor.Float8E4M3: "e4m3", tensor.Float8E5M2: "e5m2", tensor.Int8: "s8",
}

// TensorCoreDefines are the macros by which kernels/matmul/tensor_cores.cuh knows the types of the factors.
func TensorCoreDefines(a, b tensor.DType) dispatch.Defines {
	d := dispatch.Defines{
		{Name: "PTX_K", Value: fmt.Sprintf(`"k%d"`, 32/a.Size())},
		{Name: "PTX_FACTORS", Value: fmt.Sprintf(`"%s.%s"`, ptxNames[a], ptxNames[b])},
	}
	d.Number("ELEMENT_BYTES", int(a.Size()))
	d.DType("TA", a)
	d.DType("TB", b)
	return d
}

func (k gemmKey) defines() []compile.Define {
	d := append(TensorCoreDefines(k.a, k.b), compile.Define{Name: "PLANNED"})
	flag := func(name string, on bool) { d.Number(name, map[bool]int{true: 1}[on]) }
	d.DType("TOUT", k.out)
	d.DType("TSUM", k.sumType())
	if k.a == tensor.Int8 {
		flag("INTEGER", true)
	}
	if k.swapped {
		flag("SWAPPED", true)
	}
	if flag("BIAS", k.bias != tensor.Opaque); k.bias != tensor.Opaque {
		d.DType("TBIAS", k.bias)
	}
	flag("A_ALONG_K", k.aAlongK)
	flag("B_ALONG_K", k.bAlongK)
	flag("ADDEND", k.addend)
	flag("ALIGNED", k.aligned)
	d.Number("ACTIVATION", int(k.activation))
	d.Number("SCALE_A", int(k.scaleA))
	d.Number("SCALE_B", int(k.scaleB))
	k.tile.define(&d)
	return d
}
