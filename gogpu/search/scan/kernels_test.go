package scan

import (
	"testing"

	"gogpu/gogpu/internal/buildkit"
	"gogpu/gogpu/tensor"
)

func builds(capability int) []buildkit.Build {
	const f32, f16, bf16 = tensor.Float32, tensor.Float16, tensor.BFloat16
	all := []buildkit.Build{buildkit.Of(gatherKernel, struct{}{}, capability), buildkit.Of(mergeKernel, struct{}{}, capability)}
	for i, dtype := range types[:3] {
		finish := buildkit.Of(&finishKernel, finishKey{dtype: dtype, threads: 128 << (i % 2)}, capability)
		if i == 1 && capability >= 90 {
			finish = buildkit.Of(&finishKernel, finishKey{dtype: dtype, threads: 1024}, capability)
		}
		finish.Shared = int(poolRoom(MaxK)*hitBytes + mostStaged)
		all = append(all, finish, buildkit.Of(&prepareKernel, dtype, capability))
	}
	for _, key := range []scanKey{
		{dtype: f32, cosine: true, side: 8, queries: 64},
		{dtype: f16, lists: true, side: 1, queries: 8},
		{dtype: bf16, side: 4, queries: 64},
		{dtype: f16, cosine: true, side: 8, queries: 128, cluster: 2},
		{dtype: bf16, side: 2, queries: 128, cluster: 1},
		{dtype: f16, lists: true, side: 1, queries: 64, cluster: 1},
	} {
		kernel := &tiledKernel
		if key.cluster > 0 {
			if kernel = &wgmmaKernel; capability != 90 {
				continue
			}
		}
		b := buildkit.Of(kernel, key, capability)
		b.Threads, b.Shared = key.block(capability)
		all = append(all, b)
	}
	return all
}

func TestEveryKernelCompiles(t *testing.T) {
	buildkit.Check(t, builds, func(string) bool { return false })
}
