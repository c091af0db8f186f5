package ops

import (
	"gogpu/gogpu/internal/buildkit"
	"gogpu/gogpu/tensor"
)

func init() { opBuilds = append(opBuilds, attentionBuilds) }

func attentionBuilds(capability int) []buildkit.Build {
	builds := []buildkit.Build{
		buildkit.Of(attentionStarts, tensor.Int64, capability),
		buildkit.Of(attentionNaive, attentionKey{dtype: tensor.Float32, dim: 8}, capability),
		buildkit.Of(attentionTiled, attentionKey{dtype: tensor.Float32, dim: MaxHeadDim, causal: true}, capability),
	}
	newest := tensor.Float16
	if capability >= 80 {
		newest = tensor.BFloat16
	}
	keys := map[*attentionKernel]attentionKey{
		attentionMMA:       {dtype: tensor.Float16, dim: MaxHeadDim, warps: 4, strips: 1, causal: true, aligned: true},
		attentionPipelined: {dtype: newest, dim: 64, warps: 4, strips: 2, aligned: true},
	}
	if capability == 90 {
		keys[attentionWGMMA] = attentionKey{dtype: tensor.Float16, dim: 64, warps: 8, strips: 1, aligned: true}
	}
	for kernel, key := range keys {
		b := buildkit.Of(kernel, key, capability)
		b.Threads, b.Shared = 32*key.warps, key.shared(kernel)
		builds = append(builds, b)
	}
	return builds
}
