package gpu

import (
	"slices"
	"testing"

	"gogpu/gogpu/encode/model"
	"gogpu/gogpu/internal/buildkit"
	"gogpu/gogpu/tensor"
)

var (
	base   = model.Config{Hidden: 768, Heads: 12, Intermediate: 3072}
	miniLM = model.Config{Hidden: 384, Heads: 12, Intermediate: 1536}
)

func builds(capability int) (builds []buildkit.Build) {
	for _, key := range []rowKey{{tensor.Float16, 768, false}, {tensor.BFloat16, 384, false}, {tensor.Float32, 30, false}} {
		builds = append(builds, buildkit.Of(embedKernel, key, capability), buildkit.Of(normKernel, key, capability), buildkit.Of(poolKernel, key, capability))
	}
	if capability < 90 {
		return builds
	}
	builds = append(builds, buildkit.Of(normKernel, rowKey{tensor.Float16, 768, true}, capability))
	keys := func(c model.Config, dtype tensor.DType, s shape) []productKey {
		keys := plan(c, dtype, capability, 132).productKeys(s, 132)
		return keys[:]
	}
	full := shape{tokens: 16384, fused: true}
	for _, key := range slices.Concat(keys(base, tensor.Float16, full)[:3], keys(base, tensor.Float8E4M3, full)[2:],
		keys(miniLM, tensor.Float8E4M3, full)[:3], keys(miniLM, tensor.BFloat16, shape{tokens: 64})[:2]) {
		b := buildkit.Of(key.kernel(), key, capability)
		b.Threads, b.Shared = key.threads(), key.shared()
		builds = append(builds, b)
	}
	return builds
}

func TestEveryKernelCompiles(t *testing.T) {
	buildkit.Check(t, builds, func(folder string) bool { return folder == "encode" })
}
