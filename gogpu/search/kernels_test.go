package search

import (
	"testing"

	"gogpu/gogpu/internal/buildkit"
	"gogpu/gogpu/tensor"
)

func TestKernelsCompile(t *testing.T) {
	buildkit.Check(t, func(capability int) []buildkit.Build {
		return []buildkit.Build{
			buildkit.Of(ingestRows, conversion{tensor.Float64, tensor.Float16}, capability),
			buildkit.Of(ingestRows, conversion{tensor.Float8E4M3, tensor.BFloat16}, capability),
			buildkit.Of(ingestRows, conversion{tensor.Int64, tensor.Float32}, capability),
			buildkit.Of(allowCollect, tensor.Int64, capability),
			buildkit.Of(allowList, only{}, capability),
			buildkit.Of(mergeShards, only{}, capability),
			buildkit.Of(allowMark, only{}, capability),
		}
	}, func(string) bool { return false })
}
