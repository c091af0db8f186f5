package geometry

import (
	"context"
	"math"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

type forcesKey struct {
	dtype, similarity tensor.DType
	vec, packs, lanes int64
	blocks            int64 // that must fit on an SM, for waves
}

var (
	gatherKernel = forcesKernel("forces", "semantic_forces")
	sortKernel   = forcesKernel("forces_sort", "forces_sort")
	wavesKernel  = forcesKernel("forces_waves", "forces_waves")
)

func forcesKernel(file, entry string) *dispatch.Builtin[forcesKey] {
	return &dispatch.Builtin[forcesKey]{File: "geometry/" + file + ".cu", Entry: entry, Defines: func(k forcesKey) []compile.Define {
		var d dispatch.Defines
		d.DType("T", k.dtype)
		d.DType("SIMILARITY", k.similarity)
		if k.dtype == tensor.Float64 {
			d.DType("REAL", k.dtype)
		}
		d.Number("VEC", int(k.vec))
		d.Number("PACKS", int(k.packs))
		d.Number("LANES", int(k.lanes))
		d.Number("BLOCKS", int(k.blocks))
		return d
	}}
}

// packed reports whether rows can move 16 bytes at a time. Staged copies are aligned.
func (f *forces) packed() bool {
	offsets := f.width * f.embeddings.ItemSize
	for _, o := range []*dispatch.Operand{f.embeddings, f.out} {
		if f.Direct(o) {
			offsets |= o.Address()
		}
	}
	return offsets%dispatch.PackBytes == 0
}

func (f *forces) launch(ctx context.Context) (int64, error) {
	key := forcesKey{dtype: f.embeddings.DType, similarity: f.similarities.DType, vec: 1, packs: 4}
	if f.packed() {
		key.vec, key.packs = dispatch.PackBytes/key.dtype.Size(), 1
	}
	if f.lists != 0 {
		return f.sortAndSum(ctx, key)
	}
	return f.judged(ctx, f.gather(key))
}

// links is struct Links.
func (f *forces) links() [][]int64 {
	return [][]int64{append(typed(f.neighbors), f.similarities.Address(), f.rows, f.count,
		int64(math.Float64bits(f.Attract)), int64(math.Float64bits(f.Repel)), int64(f.Spare))}
}

func (f *forces) gather(key forcesKey) error {
	width := max(f.width, 1) // without columns, the values are still checked
	key.lanes = min(max(dispatch.PowerOfTwo(dispatch.CeilDiv(width, key.vec*key.packs)), 4), 32)
	config := teams(f.rows, key.lanes)
	config.Grid[1] = dispatch.CeilDiv(width, key.vec*key.packs*key.lanes)
	return gatherKernel.LaunchStructs(&f.Target, key, config, f.links(), f.embeddings.Address(), f.out.Address(), f.width)
}
