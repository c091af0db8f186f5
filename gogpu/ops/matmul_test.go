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

// gemmCase is a product of dense matrices, or with `linear` one whose b is stored along k.
type gemmCase struct {
	dtype             tensor.DType
	m, n, k           int64
	variant, epilogue string // "", "scales", "residual" or an activation
	linear, tf32      bool
}

// plan makes the choices that a GPU of that capability would get.
func (c gemmCase) plan(capability int) *gemm {
	next := uintptr(0)
	array := func(dtype tensor.DType, shape ...int64) *dispatch.Operand {
		next += 1 << 44
		return &dispatch.Operand{Name: "array", Tensor: tensor.Dense(next, 0, dtype, shape...)}
	}
	p := Product{A: array(c.dtype, c.m, c.k), B: array(c.dtype, c.k, c.n), Alpha: 1, Variant: c.variant, Linear: c.linear}
	if c.linear {
		p.B = array(c.dtype, c.n, c.k)
	}
	if c.tf32 {
		p.Precision = "tf32"
	}
	if c.epilogue == "scales" {
		p.ScaleA, p.ScaleB, p.Scaled, p.OutDType = array(tensor.Float32, c.m), array(tensor.Float32, c.n), true, "bfloat16"
	}
	shape, dtype, _ := p.Result()
	p.Out = array(dtype, shape...)
	switch c.epilogue {
	case "residual":
		p.Bias, p.Residual = array(dtype, c.n), array(dtype, shape...)
	case "relu", "gelu":
		p.Bias, p.Activation = array(dtype, c.n), c.epilogue
	}
	g := newGemm(p)
	gpu := &cuda.Device{Properties: cuda.Properties{Major: capability / 10, Minor: capability % 10, SMCount: 132}}
	g.Device, g.GPU = gpu, gpu
	for _, step := range []func() error{g.check, g.plan} {
		if err := step(); err != nil {
			panic(err)
		}
	}
	return g
}

func init() { opBuilds = append(opBuilds, gemmBuilds) }

func gemmBuilds(capability int) (builds []buildkit.Build) {
	const f32, f16, bf16, f8, i8 = tensor.Float32, tensor.Float16, tensor.BFloat16, tensor.Float8E4M3, tensor.Int8
	seen := map[any]bool{}
	add := func(key any, b buildkit.Build) {
		if id := [2]any{b.File, key}; !seen[id] {
			seen[id], builds = true, append(builds, b)
		}
	}
	for _, c := range []gemmCase{
		{dtype: f32, m: 9, n: 9, k: 9},
		{dtype: f8, m: 99, n: 99, k: 99, variant: "tiled", epilogue: "scales"},
		{dtype: f32, m: 4097, n: 1000, k: 777},
		{dtype: f32, m: 32, n: 4096, k: 4096, linear: true, epilogue: "gelu"},
		{dtype: f16, m: 1, n: 4096, k: 4096},
		{dtype: f32, m: 4096, n: 8, k: 4096},
		{dtype: f16, m: 4096, n: 4096, k: 4096, variant: "wmma"},
		{dtype: i8, m: 4096, n: 4096, k: 4096, variant: "wmma"},
		{dtype: f16, m: 4096, n: 4096, k: 4096, variant: "mma"},
		{dtype: bf16, m: 4096, n: 4096, k: 4096, linear: true, epilogue: "relu"},
		{dtype: bf16, m: 4096, n: 4096, k: 4096, linear: true, epilogue: "residual"},
		{dtype: f16, m: 512, n: 511, k: 512},
		{dtype: f16, m: 16384, n: 3072, k: 768, linear: true, epilogue: "gelu"},
		{dtype: f32, m: 4096, n: 4096, k: 4096, tf32: true},
		{dtype: f8, m: 4096, n: 4096, k: 4096, linear: true, epilogue: "scales"},
		{dtype: i8, m: 4096, n: 4096, k: 4096, linear: true},
	} {
		g := c.plan(capability)
		key, gather := g.keys()
		b := buildkit.Of(gemmKernels[g.rung], key, capability)
		b.Threads, b.Shared = int(g.tile.threads), g.tile.sharedBytes()
		if add(key, b); g.splits > 1 {
			add(gather, buildkit.Of(gemmGather, gather, capability))
		}
		for i, f := range []*gemmFactor{g.a, g.b} {
			if key := (packKey{f.ItemSize, g.packs[i].alongK != f.alongK}); g.packs[i].copied {
				add(key, buildkit.Of(&gemmPacker, key, capability))
			}
		}
	}
	return builds
}

func TestAGPUWithoutARungsInstructionsGetsTheNextOneDown(t *testing.T) {
	for dtype, want := range map[tensor.DType]string{
		tensor.Float16:    "[wmma mma mma wgmma mma]",
		tensor.Int8:       "[wmma mma mma wgmma mma]",
		tensor.BFloat16:   "[registers mma mma wgmma mma]",
		tensor.Float32:    "[registers mma mma wgmma mma]",
		tensor.Float8E5M2: "[registers registers mma wgmma mma]",
	} {
		for _, variant := range []string{"", "wgmma"} {
			var got []string
			for _, capability := range []int{75, 86, 89, 90, 120} {
				got = append(got, gemmVariants[gemmCase{dtype: dtype, m: 500, n: 500, k: 500, variant: variant, tf32: true}.plan(capability).rung])
			}
			if fmt.Sprint(got) != want {
				t.Errorf("%s with variant %q: got %v, want %s", dtype, variant, got, want)
			}
		}
	}
}

func TestEveryPlanCoversKAndFitsItsGPU(t *testing.T) {
	// Ampere's smaller chips have the least shared memory of those that run mma.
	limits := map[int]int{75: buildkit.SharedLimits[75], 86: 99 << 10, 90: buildkit.SharedLimits[90]}
	rapid.Check(t, func(t *rapid.T) {
		side := func(name string) int64 {
			return rapid.Int64Range(1, 1<<rapid.IntRange(1, 20).Draw(t, "bits")).Draw(t, name)
		}
		c := gemmCase{
			dtype: rapid.SampledFrom(gemmInputs).Draw(t, "dtype"), m: side("m"), n: side("n"), k: side("k"),
			linear: rapid.Bool().Draw(t, "linear"), tf32: rapid.Bool().Draw(t, "tf32"),
		}
		c.n = min(c.n, 1<<33/c.m)
		for capability, limit := range limits {
			g := c.plan(capability)
			covers := g.splits*g.span >= c.k && (g.splits-1)*g.span < c.k && (g.splits == 1 || g.span%longestSlice == 0)
			if !covers || g.tile.sharedBytes() > limit || g.splits > 1 && 4*g.splits*c.m*c.n > maxPartBytes {
				t.Fatalf("sm_%d: %+v", capability, g.gemmLaunch)
			}
		}
	})
}
