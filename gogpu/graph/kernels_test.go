package graph

import (
	"testing"

	"gogpu/gogpu/internal/buildkit"
	"gogpu/gogpu/tensor"
)

// graphBuilds lists the versions of each algorithm's kernels. Its own test file adds to it.
var graphBuilds []func(capability int) []buildkit.Build

func TestEveryKernelCompiles(t *testing.T) {
	buildkit.Check(t, func(capability int) (builds []buildkit.Build) {
		for _, list := range graphBuilds {
			builds = append(builds, list(capability)...)
		}
		for _, key := range []checkKey{{tensor.Int64, false}, {tensor.Float16, true}} {
			builds = append(builds, buildkit.Of(&checkKernel, key, capability))
		}
		for _, step := range []*buildStep{
			mirrorArcs, countDigits, scatterArcs, scanTiles, addTotals, markFirsts, mergeArcs, findOffsets, expandArcs, listDegrees,
		} {
			builds = append(builds, buildkit.Of(&step.Builtin, struct{}{}, capability))
		}
		return builds
	}, func(folder string) bool { return folder == "graph" })
}
