package geometry

import (
	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// teamThreads is THREADS in team.cuh.
const teamThreads = 128

// teamKey selects a version of a kernel on the hyperboloid.
type teamKey struct {
	dtype tensor.DType
	lanes int64
}

func teamFor(o *dispatch.Operand) teamKey {
	if o.Shape[len(o.Shape)-1] <= 129 {
		return teamKey{o.DType, 4}
	}
	return teamKey{o.DType, 32}
}

func teamKernel(file, entry string) *dispatch.Builtin[teamKey] {
	return &dispatch.Builtin[teamKey]{File: "geometry/" + file + ".cu", Entry: entry, Defines: func(k teamKey) []compile.Define {
		var d dispatch.Defines
		d.DType("T", k.dtype)
		d.Number("LANES", int(k.lanes))
		d.Number("BATCH", int(32/k.dtype.Size()))
		return d
	}}
}

func teams(count, lanes int64) cuda.Config {
	return dispatch.Blocks(dispatch.CeilDiv(count*lanes, teamThreads), teamThreads)
}

// pairs gives each team several pairs to measure, once there are enough to fill the GPU many times.
func (k teamKey) pairs(rows int64) (config cuda.Config, steps int64) {
	steps = max(1, min(rows*k.lanes>>20, k.lanes, 16))
	return teams(dispatch.CeilDiv(rows, steps), k.lanes), steps
}

// typed is an array whose type a kernel tells from its size, as in struct Integers.
func typed(o *dispatch.Operand) []int64 { return []int64{o.Address(), o.ItemSize} }
