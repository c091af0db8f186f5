package graph

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/internal/buildkit"
	"gogpu/gogpu/tensor"
)

func init() {
	graphBuilds = append(graphBuilds, func(capability int) (builds []buildkit.Build) {
		for _, kernel := range []*dispatch.Builtin[struct{}]{partsKernel, chancesKernel, totalsKernel, rowsKernel, seedsKernel, orderKernel, foldKernel} {
			builds = append(builds, buildkit.Of(kernel, struct{}{}, capability))
		}
		return append(builds,
			buildkit.Of(&startKernel, gpuWidth, capability),
			buildkit.Of(&oneKernel, true, capability),
			buildkit.Of(&manyKernel, manyKey{manyShape(gpuWidth, false), true}, capability),
			buildkit.Of(&manyKernel, manyKey{manyShape(rankPack, true), false}, capability),
		)
	})
}

func drawOffsets(t *rapid.T) []int32 {
	offsets := []int32{0}
	for _, degree := range rapid.SliceOf(rapid.Int32Range(0, 20)).Draw(t, "degrees") {
		offsets = append(offsets, offsets[len(offsets)-1]+degree)
	}
	return offsets
}

func TestTilesCoverEachVertexAndEdgeOnce(t *testing.T) {
	const size = 8
	rapid.Check(t, func(t *rapid.T) {
		offsets := drawOffsets(t)
		var vertex, edge int32
		for _, each := range cutTiles(offsets, size) {
			if each.vertex != vertex || each.edge != edge || each.edges+each.vertices > size {
				t.Fatalf("%+v follows vertex %d and edge %d", each, vertex, edge)
			}
			vertex, edge = vertex+each.vertices, edge+each.edges
			if each.vertices == 0 && edge == offsets[vertex+1] {
				vertex++
			}
		}
		if int(vertex) != len(offsets)-1 || edge != offsets[vertex] {
			t.Fatalf("the tiles end at vertex %d and edge %d", vertex, edge)
		}
	})
}

func TestSettlingStopsAtTheToleranceOrWhenChangesStall(t *testing.T) {
	for floor, want := range map[float64]int64{0: 20, 0x1p-10: 12} {
		s, step := settling{damping: 0.5, tolerance: 1e-6, least: math.Inf(1)}, int64(2)
		change := func(step int64) float64 { return max(math.Ldexp(1, int(-step)), floor) }
		for s.left(step, change(step-1), change(step)) > 0 {
			step++
		}
		if step != want || step > s.enough() {
			t.Errorf("with a floor of %g it stopped at step %d of %d, not %d", floor, step, s.enough(), want)
		}
	}
}

func TestSeedsRankWhatTheyReach(t *testing.T) {
	g := testGraph(t, 3, []int32{0}, []int32{1}, nil, true)
	ptr, release, err := Host("test").Scratch(4 * 6)
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	out := &dispatch.Operand{Tensor: tensor.Dense(ptr, tensor.Host, tensor.Float32, 2, 3)}
	options := PageRankOptions{Damping: 0.5, Iterations: UntilSettled, Seeds: [][]Seed{{{0, 7}}, {{1, 1}, {2, 3}}}}
	call, err := PlanPageRank(dispatch.Anywhere, g, options, out)
	if err == nil {
		err = call.Run(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []float64{2.0 / 3, 1.0 / 3, 0, 0, 0.25, 0.75} {
		if got := tensor.Slice[float32](ptr, 6)[i]; !(math.Abs(float64(got)-want) < 1e-6) {
			t.Errorf("rank %d is %v, not %v", i, got, want)
		}
	}
}
