package ops

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/internal/buildkit"
	"gogpu/gogpu/tensor"
)

func init() { opBuilds = append(opBuilds, lineBuilds, moveBuilds) }

func lineGPU(capability int) *cuda.Properties {
	return &cuda.Properties{Major: capability / 10, SMCount: 132, L2Cache: 50 << 20}
}

func lineBuilds(capability int) (builds []buildkit.Build) {
	const f16, bf16, f32, f64 = tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Float64
	add := func(kernel *lineKernel, l lineLaunch) {
		b := buildkit.Of(kernel, l.key, capability)
		b.Name, b.Threads = fmt.Sprintf("%+v", l.key), int(l.config.Block.Count())
		builds = append(builds, b)
	}
	for _, ladder := range []lineLadder[lineKey]{softmaxLadder, layerNormLadder, sumLadder, axpyLadder} {
		for _, rung := range ladder.rungs[:len(ladder.rungs)-1] {
			add(rung, lineLaunch{key: lineKey{dtype: f32}})
		}
	}
	add(axpyLadder.last(), lineLaunch{key: lineKey{dtype: bf16, skewed: true}})
	gpu := lineGPU(capability)
	for kernel, arrays := range map[*lineKernel]int64{
		softmaxLadder.last(): 1, layerNormLadder.last(): 1, sumLadder.last(): 1, softmaxBackward: 2, layerNormBackward: 2,
	} {
		for _, n := range []rowNeeds{{dtype: f64, width: 3}, {dtype: f16, width: 1}, {dtype: f16, width: 50257}, {dtype: f32, width: 1 << 20}} {
			n.rows, n.arrays, n.apart = 1000, arrays, kernel == sumLadder.last()
			l := n.launch(gpu)
			l.key.weight, l.key.bias = n.dtype, n.dtype
			if add(kernel, l); l.key.split > 0 && !n.apart {
				l.key.split = 2
				add(kernel, l)
			}
		}
	}
	for kernel, arrays := range map[*lineKernel]int64{softmaxColumns: 1, sumColumns: 1, softmaxBackwardColumns: 2, layerNormBackwardColumns: 2} {
		add(kernel, columnsLaunch(gpu, f16, lines{1, 4096, 4096}, 0, arrays))
	}
	add(sumColumns, columnsLaunch(gpu, tensor.Int8, lines{1, 4096, 4096}, 0, 1))
	return builds
}

func moveBuilds(capability int) (builds []buildkit.Build) {
	for _, rung := range copyLadder.rungs {
		builds = append(builds, buildkit.Of(rung, dispatch.CopyKey{Word: 2, Skewed: true}, capability))
	}
	for i, word := range []int64{1, 4, 16, 2} {
		rung, key := dispatch.TransposeTile(0, 0, tensor.Transposition{Rows: 4096, Columns: 4096, Word: word}, transposeLadder.rungs[i])
		builds = append(builds, buildkit.Of(rung, key, capability))
	}
	ragged, key := dispatch.TransposeTile(0, 0, tensor.Transposition{Count: 1, Rows: 4097, Columns: 4097, DstPitch: 4 * 4097, Word: 4}, transposeLadder.last())
	return append(builds, buildkit.Of(ragged, key, capability))
}

func lineSize(t *rapid.T, name string, maxBits int) int64 {
	return rapid.Int64Range(1, 1<<rapid.IntRange(0, maxBits).Draw(t, name+"'s bits")).Draw(t, name)
}

func TestTeamsHoldTheirRows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		dtype, capability := rapid.SampledFrom(lineFloats).Draw(t, "dtype"), rapid.SampledFrom([]int{75, 90}).Draw(t, "capability")
		n := rowNeeds{
			dtype: dtype, rows: lineSize(t, "rows", 12), width: lineSize(t, "width", 27), arrays: lineSize(t, "arrays", 1),
			anchor: rapid.Int64Range(0, 8).Draw(t, "shift") * dtype.Size(),
		}
		l := n.launch(lineGPU(capability))
		k, block := l.key, l.config.Block
		vec := int64(k.vec)
		for problem, found := range map[string]bool{
			"misses packs":         l.pieces*block[0]*int64(k.chunks) < n.width/vec,
			"misses rows":          l.config.Grid[0]/l.pieces*block[1] < n.rows,
			"misses loose ends":    k.peel && (block[0] < 2*(vec-1) || n.width < vec),
			"misaligns packs":      !k.peel && (n.anchor/dtype.Size()|n.width)%vec != 0,
			"has part of a warp":   block.Count()%lineWarp != 0 || block.Count() > int64(k.bound),
			"has pieces that part": k.split == 0 && l.pieces != int64(k.cluster),
			"needs clusters":       k.cluster > 1 && capability < 90 || k.cluster > lineCluster,
		} {
			if found {
				t.Fatalf("%+v %s", l, problem)
			}
		}
	})
}

func TestColumnLaunchesCoverTheirArrays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := lines{lineSize(t, "outer", 10), lineSize(t, "length", 33), lineSize(t, "inner", 20)}
		l := columnsLaunch(lineGPU(90), rapid.SampledFrom(lineFloats).Draw(t, "dtype"), s, 0, 1)
		grid, block, vec := l.config.Grid, l.config.Block, int64(l.key.vec)
		if s.inner%vec != 0 || grid[0]*block[0]*vec < s.count() || block.Count() > lineThreads ||
			grid[1] != dispatch.CeilDiv(s.length, l.piece) || grid[1] > maxGridYZ || grid[1] > max(1, s.length/2) {
			t.Fatalf("%+v does not fit %+v", l, s)
		}
	})
}

func TestTransposeTilesFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := tensor.Transposition{Count: 1, Rows: lineSize(t, "rows", 14), Columns: lineSize(t, "columns", 14), Word: 1 << rapid.IntRange(0, 4).Draw(t, "word")}
		rung, tile := dispatch.TransposeTile(0, 0, m, dispatch.TransposeVector)
		area := tile.Rows * tile.Columns
		if pack := tile.Rows / 16; area%lineThreads != 0 || area*m.Word > 32<<10 || rung == dispatch.TransposeVector && (m.Rows|m.Columns)%pack != 0 {
			t.Fatalf("%s with %+v does not fit %+v", rung.Entry, tile, m)
		}
	})
}
