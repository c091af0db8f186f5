package gpu

import (
	"gogpu/gogpu/compile"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/ops"
	"gogpu/gogpu/tensor"
)

// rowKey is all that the kernels with a warp for each token are specialised on.
type rowKey struct {
	dtype    tensor.DType
	hidden   int
	quantize bool
}

func (k rowKey) defines() []compile.Define {
	var d dispatch.Defines
	d.DType("T", k.dtype)
	d.Number("HIDDEN", k.hidden)
	if k.quantize {
		d.Number("QUANTIZE", 1)
		d.Number("WITH_FP8", 1)
	}
	return d
}

// tile is a block's part of a product.
type tile struct{ rows, columns, stages, cluster int }

// productKey is the same for the products on Hopper.
type productKey struct {
	rowKey
	tile
	factors         tensor.DType
	outputs, inputs int
	gelu, residual  bool
	fp8Out          bool
	headDim         int // of the attention that follows in the same kernel, or 0
}

func (k productKey) defines() []compile.Define {
	d := append(dispatch.Defines(k.rowKey.defines()), ops.TensorCoreDefines(k.factors, k.factors)...)
	d.Number("CLUSTER", k.cluster)
	if k.headDim > 0 {
		d.Number("DIM", k.headDim)
		return d
	}
	d.Number("BM", k.rows)
	d.Number("BN", k.columns)
	d.Number("STAGES", k.stages)
	d.Number("OUTPUTS", k.outputs)
	d.Number("INPUTS", k.inputs)
	d.Flag("GELU", k.gelu)
	d.Flag("RESIDUAL", k.residual)
	d.Flag("FP8_OUT", k.fp8Out)
	return d
}

func (k productKey) kernel() *dispatch.Builtin[productKey] {
	if k.headDim > 0 {
		return attendKernel
	}
	return linearKernel
}

func (k productKey) threads() int {
	if k.headDim > 0 {
		return 512
	}
	return 128 + 2*k.rows
}

// shared counts the ring and its barriers, and then the tile that attention reads, or the residuals on their way.
func (k productKey) shared() int {
	ring := k.stages*(k.rows+k.columns)*128 + 256
	switch {
	case k.headDim > 0:
		return ring + (k.columns/8*(k.rows+2)+64)*16
	case k.residual && k.columns > 128:
		return ring + k.rows*k.columns
	case k.residual:
		return ring + 2*k.rows*k.columns
	}
	return ring
}

func kernel[K comparable](name string, defines func(K) []compile.Define) *dispatch.Builtin[K] {
	return &dispatch.Builtin[K]{File: "encode/" + name + ".cu", Entry: "encode_" + name, Defines: defines}
}

var (
	embedKernel  = kernel("embed", rowKey.defines)
	normKernel   = kernel("norm", rowKey.defines)
	poolKernel   = kernel("pool", rowKey.defines)
	linearKernel = kernel("linear", productKey.defines)
	attendKernel = kernel("attend", productKey.defines)
)
