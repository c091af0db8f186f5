package graph

import (
	"testing"

	"pgregory.net/rapid"

	"gogpu/gogpu/internal/buildkit"
	"gogpu/gogpu/tensor"
)

func init() {
	graphBuilds = append(graphBuilds, func(capability int) (builds []buildkit.Build) {
		for _, key := range []aggregateKey{
			{aggregateShape(128, 4, 0), passMean, tensor.Float32, tensor.Float32, false},
			{aggregateShape(128, 2, 0), passMax, tensor.Float16, tensor.Float32, true},
			{aggregateShape(3, 8, 0), passMeanBackward, tensor.Float64, tensor.Float64, false},
			{gatherShape{lanes: 16, vec: 8, hubs: true}, passTies, tensor.Float16, tensor.Float32, false},
			{aggregateShape(128, 2, 0), passMaxBackward, tensor.BFloat16, tensor.Float32, false},
		} {
			builds = append(builds, buildkit.Of(&aggregateKernel, key, capability))
		}
		return builds
	})
}

// A graph's first call reserves room for its pieces before it has cut them.
func TestPiecesCoverTheHubsAndKeepToTheirBound(t *testing.T) {
	const piece = 4
	rapid.Check(t, func(t *rapid.T) {
		offsets := drawOffsets(t)
		pieces, hubs := cutHubs(offsets, piece)
		if bound := 2 * offsets[len(offsets)-1] / piece; len(pieces) > int(bound) {
			t.Fatalf("%d pieces, above %d", len(pieces), bound)
		}
		covered := map[int32]int32{}
		for _, hub := range hubs {
			for _, each := range pieces[hub[1]:] {
				if v := hub[0]; each == [2]int32{v, offsets[v] + covered[v]} {
					covered[v] += min(piece, offsets[v+1]-each[1])
				}
			}
		}
		for v, end := range offsets[1:] {
			if degree := end - offsets[v]; (degree > piece) != (degree > 0 && covered[int32(v)] == degree) {
				t.Fatalf("pieces cover %d of the %d edges of vertex %d", covered[int32(v)], degree, v)
			}
		}
	})
}
