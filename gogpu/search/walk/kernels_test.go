package walk

import (
	"testing"

	"gogpu/gogpu/internal/buildkit"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

func builds(capability int) []buildkit.Build {
	const f32, f16, bf16 = tensor.Float32, tensor.Float16, tensor.BFloat16
	all := []buildkit.Build{buildkit.Of(pruneKernel, struct{}{}, capability), buildkit.Of(decodeKernel, f16, capability), buildkit.Of(encodeKernel, f32, capability)}
	keys := []searchKey{{f32, true, 256, 1}, {bf16, false, 512, 1}}
	if capability >= 90 {
		keys = append(keys, searchKey{f16, true, 512, team}, searchKey{f16, false, 256, 1})
	}
	for _, key := range keys {
		g := Graph{Degree: MaxDegree}
		a := arguments{degree: g.Degree, beam: scan.MaxK, parents: g.parents(scan.MaxK)}
		b := buildkit.Of(searchKernel, key, capability)
		b.Threads, b.Shared = key.threads, int(a.layOut(key, 16<<10, int64(buildkit.SharedLimits[capability]-1024)))
		all = append(all, b)
	}
	return all
}

func TestKernelsCompile(t *testing.T) {
	buildkit.Check(t, builds, func(string) bool { return false })
}
