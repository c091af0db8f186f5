package graph

import (
	"context"

	"gogpu/gogpu/dispatch"
)

// These agree with kernels/graph/build.cu.
const (
	gpuDigitBits = 8
	buildThreads = 256
	buildTile    = 8 * buildThreads
)

// buildStep is a kernel of kernels/graph/build.cu.
type buildStep struct{ dispatch.Builtin[struct{}] }

func newBuildStep(entry string) *buildStep {
	return &buildStep{dispatch.Builtin[struct{}]{File: "graph/build.cu", Entry: entry}}
}

var (
	mirrorArcs  = newBuildStep("mirror_arcs")
	countDigits = newBuildStep("count_digits")
	scatterArcs = newBuildStep("scatter_arcs")
	scanTiles   = newBuildStep("scan_tiles")
	addTotals   = newBuildStep("add_totals")
	markFirsts  = newBuildStep("mark_firsts")
	mergeArcs   = newBuildStep("merge_arcs")
	findOffsets = newBuildStep("find_offsets")
	expandArcs  = newBuildStep("expand_arcs")
	listDegrees = newBuildStep("list_degrees")
)

// over launches a block for each `perBlock` of n items. The kernel's first argument is n.
func (b *buildStep) over(t *dispatch.Target, n, perBlock int64, words ...uintptr) error {
	if n == 0 {
		return nil
	}
	args := []int64{n}
	for _, word := range words {
		args = append(args, int64(word))
	}
	return b.Launch(t, struct{}{}, dispatch.Blocks(dispatch.CeilDiv(n, perBlock), buildThreads), args...)
}

// prefixSums replaces each of n int32 values with the sum of those before it.
func prefixSums(t *dispatch.Target, values uintptr, n int64) error {
	tiles := dispatch.CeilDiv(n, buildTile)
	totals, release, err := t.Scratch(4 * tiles)
	if err != nil {
		return err
	}
	defer release()
	if err := scanTiles.over(t, n, buildTile, values, totals); err != nil || tiles <= 1 {
		return err
	}
	if err := prefixSums(t, totals, tiles); err != nil {
		return err
	}
	return addTotals.over(t, n, buildThreads, values, totals)
}

func (s *sorter) mirrorOnGPU(nodes int64) error {
	from, to := s.arcs, s.spare
	return mirrorArcs.over(s.target, s.n, buildThreads, uintptr(nodes), from.rows, from.columns, from.weights, to.rows, to.columns, to.weights)
}

func (s *sorter) passOnGPU(_ context.Context, key uintptr, shift int) error {
	t, from, to, counters := s.target, s.arcs, s.spare, dispatch.CeilDiv(s.n, buildTile)<<gpuDigitBits
	places, release, err := t.Scratch(4 * counters)
	if err != nil {
		return err
	}
	defer release()
	if err := countDigits.over(t, s.n, buildTile, key, uintptr(shift), places); err != nil {
		return err
	}
	if err := prefixSums(t, places, counters); err != nil {
		return err
	}
	return scatterArcs.over(t, s.n, buildTile, key, uintptr(shift), places, from.rows, from.columns, from.weights, to.rows, to.columns, to.weights)
}

func (s *sorter) compressOnGPU(ctx context.Context, keep Keep, nodes int64, rule merging) (CSR, error) {
	t, a, edges := s.target, s.arcs, []int32{0}
	places, err := s.take(4 * (s.n + 1))
	if err == nil {
		err = markFirsts.over(t, s.n+1, buildThreads, uintptr(nodes), uintptr(rule), a.rows, a.columns, places)
	}
	if err == nil {
		err = prefixSums(t, places, s.n+1)
	}
	if err == nil {
		err = dispatch.Fetch(ctx, t, edges, places+uintptr(4*s.n))
	}
	if err != nil {
		return CSR{}, err
	}
	c, err := newCSR(keep, nodes, int64(edges[0]), a.weights != 0)
	if err == nil {
		err = mergeArcs.over(t, s.n, buildThreads, uintptr(rule), a.rows, a.columns, a.weights, places, c.Targets, c.Weights)
	}
	if err != nil {
		return c, err
	}
	return c, findOffsets.over(t, nodes+1, buildThreads, uintptr(s.n), a.rows, places, c.Offsets)
}

func expandOnGPU(t *dispatch.Target, c CSR, into arcs) error {
	return expandArcs.over(t, c.Edges, buildThreads, uintptr(c.Nodes), c.Offsets, c.Targets, c.Weights, into.rows, into.columns, into.weights)
}
