package ops

import (
	"testing"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/internal/buildkit"
	"gogpu/gogpu/tensor"
)

func convBuilds(capability int) (builds []buildkit.Build) {
	const f32, f16, bf16, u8, u16 = tensor.Float32, tensor.Float16, tensor.BFloat16, tensor.Uint8, tensor.Uint16
	for _, c := range []struct {
		dtype, weight        tensor.DType // an Opaque weight is on the host
		kh, kw, step, sets   int
		length               int64
		common, forEveryRung bool
	}{
		{f32, tensor.Opaque, 3, 3, 1, 1, 4096, true, true},
		{f32, f32, 7, 7, 1, 1, 4095, true, false},
		{f32, f32, 15, 15, 1, 1, 4096, true, false},
		{u8, tensor.Opaque, 5, 5, 3, 1, 3 * 1920, true, true},
		{f16, f16, 3, 3, 1, 1, 4096, true, false},
		{u8, f32, 3, 3, 3, 3, 3 * 1919, true, false},
		{u16, tensor.Float64, 1, 1, 2, 2, 6, false, false},
		{bf16, tensor.Int64, 2, 4, 4, 4, 4 * 33, false, true},
		{f32, tensor.Opaque, MaxFilter, MaxFilter, 1, 1, 4096, false, false},
	} {
		for _, rung := range convRungs {
			if !rung.blocked && !c.forEveryRung {
				continue
			}
			k := convKey{dtype: c.dtype, weight: c.weight, kh: c.kh, kw: c.kw}
			switch {
			case rung.separable:
				k.weight, k.byValue = f32, c.sets*(c.kh+c.kw)
			case c.weight == tensor.Opaque && rung.blocked:
				k.weight, k.byValue = f32, c.sets*c.kh*c.kw
			case c.weight == tensor.Opaque:
				k.weight = f32
			}
			if rung.blocked {
				k.step, k.sets, k.aligned = c.step, c.sets, c.length*c.dtype.Size()%16 == 0
				k.tile = chooseTile(k, rung.separable, c.length, buildkit.SharedLimits[capability])
			}
			b := buildkit.Of(rung.kernel, k, capability)
			if b.Common = c.common; rung.blocked {
				b.Threads, b.Shared = k.tile.tx*k.tile.ty, k.tile.sharedBytes(k)
			}
			builds = append(builds, b)
		}
	}
	return builds
}

// opBuilds lists the versions of each op's kernels. An op's own test file adds to it.
var opBuilds = []func(capability int) []buildkit.Build{convBuilds}

func allBuilds(capability int) (builds []buildkit.Build) {
	for _, list := range opBuilds {
		builds = append(builds, list(capability)...)
	}
	for _, key := range []dispatch.StridedKey{{Rank: 1, Word: 1}, {Rank: 3, Word: 16}, {Rank: tensor.MaxRank + 1, Word: 8, Wide: true}} {
		builds = append(builds, buildkit.Of(&dispatch.Strided, key, capability))
	}
	builds = append(builds, buildkit.Of(dispatch.Lines, struct{}{}, capability))
	for _, entry := range []string{"read_memory", "fma_float32", "fma_float64", "nothing"} {
		probe := &dispatch.Builtin[string]{File: "measure/probes.cu", Entry: entry}
		builds = append(builds, buildkit.Of(probe, entry, capability))
	}
	// gogpu/measure's tests compile it with each instruction.
	probe := &dispatch.Builtin[string]{File: "measure/tensor_cores.cu", Entry: "tensor_cores"}
	return append(builds, buildkit.Of(probe, "default", capability))
}

func TestEveryKernelCompiles(t *testing.T) {
	buildkit.Check(t, allBuilds, func(folder string) bool {
		return folder != "search" && folder != "graph" && folder != "geometry" && folder != "encode"
	})
}

func TestEveryTileFitsItsGPU(t *testing.T) {
	for capability, limit := range buildkit.SharedLimits {
		for _, dtype := range convTypes {
			for step := 1; step <= fewChannels; step++ {
				for i := range 2 * MaxFilter * MaxFilter {
					k, separable := convKey{dtype: dtype, kh: 1 + i/2/MaxFilter, kw: 1 + i/2%MaxFilter, step: step, sets: step}, i%2 == 1
					for _, length := range []int64{5, 4095} {
						tile := chooseTile(k, separable, length, limit)
						if threads := tile.tx * tile.ty; threads%32 != 0 || 32%tile.tx != 0 || tile.sharedBytes(k) > limit {
							t.Fatalf("sm_%d, %+v: %+v takes %d bytes", capability, k, tile, tile.sharedBytes(k))
						}
					}
				}
			}
		}
	}
}
