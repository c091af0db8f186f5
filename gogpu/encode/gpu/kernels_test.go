package gpu

import (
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
	for _, c := range []struct {
		model.Config
		dtype  tensor.DType
		tokens int
	}{{base, tensor.Float16, 16384}, {base, tensor.Float8E4M3, 16384}, {miniLM, tensor.BFloat16, 64}} {
		p := plan(c.Config, c.dtype, capability, 132)
		l := p.emptyLayer()
		for i, w := range []*product{&l.qkv, &l.qkv, &l.mix, &l.up, &l.down} {
			key := p.productKey(w, p.chooseTile(w, c.tokens, 132), i == 0)
			b := buildkit.Of(key.kernel(), key, capability)
			b.Threads, b.Shared = key.threads(), key.shared()
			builds = append(builds, b)
		}
	}
	return builds
}

func TestEveryKernelCompiles(t *testing.T) {
	buildkit.Check(t, builds, func(folder string) bool { return folder == "encode" })
}
