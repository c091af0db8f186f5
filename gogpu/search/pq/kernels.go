package pq

import (
	"gogpu/gogpu/compile"
	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

func plain(name string) *dispatch.Builtin[struct{}] {
	return &dispatch.Builtin[struct{}]{File: "search/pq_" + name + ".cu", Entry: "pq_" + name}
}

func numbered(name, macro string) *dispatch.Builtin[int64] {
	return &dispatch.Builtin[int64]{File: "search/pq_" + name + ".cu", Entry: "pq_" + name, Defines: func(value int64) []compile.Define {
		var d dispatch.Defines
		d.Number(macro, int(value))
		return d
	}}
}

var (
	residualKernel, termKernel, moveKernel = plain("residual"), plain("term"), plain("move")
	rotateKernel, visitKernel              = plain("rotate"), plain("visit")
	encodeKernel, scanKernel               = numbered("encode", "PART"), numbered("scan", "SHARED_TABLE")

	widenKernel = &dispatch.Builtin[tensor.DType]{File: "search/pq_widen.cu", Entry: "pq_widen", Defines: func(dtype tensor.DType) []compile.Define {
		var d dispatch.Defines
		d.DType("T", dtype)
		return d
	}}
)

// These are also in the kernels.
const (
	encodeRows  = 2 * Entries // in a block
	rotateRows  = 4           // in a warp
	scanThreads = 512
)

// when is a kernel's argument that is 0 unless a condition holds.
func when(condition bool, value uintptr) int64 {
	if condition {
		return int64(value)
	}
	return 0
}

// onHost lends host memory, which has an address that stays put.
func onHost(bytes int64, use func(at uintptr) error) error {
	buffer, err := cpu.Get().Memory().Alloc(bytes, device.Legacy)
	if err != nil {
		return err
	}
	defer buffer.Release()
	return use(buffer.Ptr())
}
