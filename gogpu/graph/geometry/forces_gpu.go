package geometry

import (
	"context"
	"math"
	"math/bits"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// The variants.
const gather, waves = "gather", "waves"

const (
	waveLanes, wavePacks = 8, 1
	listStep             = 4 // LIST_STEP in forces_sort.cu
)

type forcesKey struct {
	dtype, similarity tensor.DType
	vec, packs, lanes int64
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

func (f *forces) reserve(variant string) error {
	fits := f.packed() && f.embeddings.DType != tensor.Float64 && f.count <= MaxRows
	if variant == waves && !fits {
		return fault.Value.Errorf("%s: %s needs aligned rows that are a multiple of 16 bytes, and not float64", f.Op, waves)
	}
	if variant == waves {
		f.lists, f.lengths = f.Reserve(8*f.rows*dispatch.RoundUp(f.count, listStep)), f.Reserve(4*f.rows)
	}
	return nil
}

func (f *forces) launch(ctx context.Context) error {
	e := f.embeddings
	links := [][]int64{append(typed(f.neighbors), f.similarities.Address(), f.rows, f.count,
		int64(math.Float64bits(f.Attract)), int64(math.Float64bits(f.Repel)), int64(f.Spare))}
	key := forcesKey{dtype: e.DType, similarity: f.similarities.DType, vec: 1, packs: 4}
	if f.packed() {
		key.vec, key.packs = dispatch.PackBytes/e.ItemSize, 1
	}
	if f.lists != 0 {
		return f.inWaves(ctx, key, links)
	}
	width := max(f.width, 1) // without columns, the values are still checked
	key.lanes = min(max(int64(1)<<bits.Len64(uint64(dispatch.CeilDiv(width, key.vec*key.packs)-1)), 4), 32)
	config := teams(f.rows, key.lanes)
	config.Grid[1] = dispatch.CeilDiv(width, key.vec*key.packs*key.lanes)
	return gatherKernel.LaunchStructs(&f.Target, key, config, links, e.Address(), f.out.Address(), f.width)
}

// inWaves gives each wave a launch, which is what makes its teams start together.
func (f *forces) inWaves(ctx context.Context, key forcesKey, links [][]int64) error {
	lists, lengths, pitch := int64(f.Spare)+f.lists, int64(f.Spare)+f.lengths, dispatch.RoundUp(f.count, listStep)
	key.lanes, key.packs = waveLanes, wavePacks
	if err := sortKernel.LaunchStructs(&f.Target, key, teams(f.rows, 32), links, lists, lengths, pitch); err != nil {
		return err
	}
	kernel, err := wavesKernel.On(f.GPU, key)
	if err != nil {
		return err
	}
	blocks, err := kernel.BlocksPerSM(teamThreads, 0)
	count := dispatch.CeilDiv(f.rows, max(int64(blocks*f.GPU.SMCount)*teamThreads/key.lanes, 1))
	config := teams(dispatch.CeilDiv(f.rows, count), key.lanes)
	for i := int64(0); err == nil && i < count*dispatch.CeilDiv(f.width, key.vec*key.packs*key.lanes); i++ {
		if err = ctx.Err(); err == nil {
			err = wavesKernel.Launch(&f.Target, key, config, f.embeddings.Address(), lists, lengths, f.out.Address(),
				f.rows, f.width, pitch, i%count, i/count)
		}
	}
	return err
}
