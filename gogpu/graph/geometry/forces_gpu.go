package geometry

import (
	"math"
	"math/bits"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

type forcesKey struct {
	dtype, similarity tensor.DType
	vec, packs, lanes int64
}

var forcesKernel = dispatch.Builtin[forcesKey]{File: "geometry/forces.cu", Entry: "semantic_forces", Defines: func(k forcesKey) []compile.Define {
	var d dispatch.Defines
	d.DType("T", k.dtype)
	d.DType("SIMILARITY", k.similarity)
	if k.dtype == tensor.Float64 {
		d.DType("REAL", k.dtype)
	}
	d.Number("VEC", int(k.vec))
	d.Number("PACKS", int(k.packs))
	d.Number("LANES", int(k.lanes))
	return d
}}

func (f *forces) launch() error {
	e := f.embeddings
	key := forcesKey{dtype: e.DType, similarity: f.similarities.DType, vec: 1, packs: 4}
	if dispatch.Alike(e.Address()|f.out.Address()|f.width*e.ItemSize) == dispatch.PackBytes {
		key.vec, key.packs = dispatch.PackBytes/e.ItemSize, 1
	}
	width := max(f.width, 1) // without columns, the values are still checked
	key.lanes = min(max(int64(1)<<bits.Len64(uint64(dispatch.CeilDiv(width, key.vec*key.packs)-1)), 4), 32)
	config := teams(f.rows, key.lanes)
	config.Grid[1] = dispatch.CeilDiv(width, key.vec*key.packs*key.lanes)
	return forcesKernel.Launch(&f.Target, key, config, e.Address(), f.neighbors.Address(), f.neighbors.ItemSize, f.similarities.Address(),
		f.out.Address(), f.rows, f.width, f.count, int64(math.Float64bits(f.Attract)), int64(math.Float64bits(f.Repel)), int64(f.Spare))
}
