package pq

import (
	"testing"

	"gogpu/gogpu/internal/buildkit"
	"gogpu/gogpu/tensor"
)

func TestKernelsCompile(t *testing.T) {
	buildkit.Check(t, func(capability int) []buildkit.Build {
		var only struct{}
		return []buildkit.Build{
			buildkit.Of(widenKernel, tensor.BFloat16, capability), buildkit.Of(residualKernel, only, capability),
			buildkit.Of(encodeKernel, 1, capability), buildkit.Of(encodeKernel, mostPart, capability),
			buildkit.Of(termKernel, only, capability), buildkit.Of(moveKernel, only, capability),
			buildkit.Of(rotateKernel, only, capability), buildkit.Of(visitKernel, only, capability),
			buildkit.Of(scanKernel, 0, capability), buildkit.Of(scanKernel, 1, capability),
		}
	}, func(string) bool { return false })
}
