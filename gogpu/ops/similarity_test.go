package ops

import (
	"testing"

	"pgregory.net/rapid"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/internal/buildkit"
	"gogpu/gogpu/tensor"
)

func init() { opBuilds = append(opBuilds, similarityBuilds, topkBuilds) }

func similarityBuilds(capability int) []buildkit.Build {
	return []buildkit.Build{
		buildkit.Of(similarityNaive, similarityKey{tensor.Float32, metricIP, 1}, capability),
		buildkit.Of(similarityShuffle, similarityKey{tensor.BFloat16, metricCosine, 8}, capability),
		buildkit.Of(similarityTiled, similarityKey{tensor.Float32, metricCosine, 1}, capability),
		buildkit.Of(similarityGEMM, similarityKey{tensor.Float16, metricL2, 1}, capability),
	}
}

func topkOf(kernel *topkKernel, dtype tensor.DType, rows, k int64) *topk {
	return &topk{kernel: kernel, x: &dispatch.Operand{Tensor: tensor.Dense(0, 0, dtype)}, rows: rows, k: k, largest: true}
}

func topkBuilds(capability int) (builds []buildkit.Build) {
	for _, t := range []*topk{
		topkOf(topkRadix, tensor.Float64, 1, MaxK), topkOf(topkFiltered, tensor.Float16, 1, MaxK),
		topkOf(topkShuffle, tensor.Int32, 1, 5),
	} {
		s := t.stage(lineGPU(capability), map[bool]int64{true: longestShuffled, false: 1 << 20}[t.kernel == topkShuffle])
		b := buildkit.Of(t.kernel, s.key, capability)
		b.Threads, b.Shared = int(s.config.Block.Count()), s.config.Shared
		builds = append(builds, b)
	}
	return builds
}

func TestTopKStagesShrinkAndFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		k, dtype := rapid.Int64Range(1, MaxK).Draw(t, "k"), rapid.SampledFrom(lineFloats).Draw(t, "dtype")
		length := rapid.Int64Range(k, 1<<36).Draw(t, "length")
		s := topkOf(topkFiltered, dtype, rapid.Int64Range(1, 1<<20).Draw(t, "rows"), k).stage(lineGPU(75), length)
		shrinks := s.pieces == 1 || 2*s.pieces*k <= length
		if !shrinks || dispatch.CeilDiv(length, s.pieces) > longestPiece || s.most < k || s.room <= s.most || s.config.Shared > 56<<10 {
			t.Fatalf("%+v", s)
		}
	})
}
