package graph

import (
	"context"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

const (
	maxLanes = 128 // sources: four for each lane of a warp
	// Sweeps grow with the graph's diameter. A graph that needs more than this is left to near-far.
	maxSweeps     = 48
	sweepsPerWait = 4
	// A sweep is several launches, each of which sees the changes of those before.
	sweepPhases, leastPhase       = 4, 1 << 18
	sweepThreads, sweepBlockEdges = 128, 512
)

var (
	lanesKernel      = plainKernel("sssp_lanes")
	lanesStartKernel = plainKernel("sssp_lanes_start")
)

func (f *pathFinder) suitsLanes(sources int) bool {
	return !f.deep && sources >= 16 && f.graph.Edges >= 1<<19
}

// sweepLanes fills `table`, which is columns. Unless it was asked for by name, it gives up on a graph that is deep.
func (f *pathFinder) sweepLanes(ctx context.Context, sources []int32, table tensor.Tensor) (done bool, err error) {
	against := Forward + Reverse - f.direction
	c, err := f.graph.CSR(ctx, f.Target, against)
	if err != nil {
		return false, err
	}
	heads, err := f.graph.edgeRows(ctx, f.Target, against)
	if err != nil {
		return false, err
	}
	memory := arena{target: f.Target}
	defer memory.release()
	listed, err := keepCopy(ctx, f.Target, memory.take, sources)
	if err != nil {
		return false, err
	}
	maskBytes := 4 * (c.Nodes + 1)
	before, err := memory.take(2 * maskBytes)
	if err != nil {
		return false, err
	}
	changed, pitch, count := before+uintptr(maskBytes), table.Strides[1]/4, int64(len(sources))
	if err := lanesStartKernel.Launch(f.Target, struct{}{}, dispatch.Blocks(min(dispatch.CeilDiv(c.Nodes, 8), 4096), 256),
		int64(listed), int64(table.Ptr), int64(before), int64(changed), c.Nodes, pitch, count, pitchOf(len(sources))); err != nil {
		return false, err
	}
	phase := dispatch.RoundUp(max(dispatch.CeilDiv(c.Edges, sweepPhases), leastPhase), sweepBlockEdges)
	for sweeps := int64(1); sweeps <= maxSweeps || f.variant == lanes; sweeps++ {
		for first := int64(0); first < c.Edges; first += phase {
			end := min(first+phase, c.Edges)
			if err := lanesKernel.LaunchStructs(f.Target, struct{}{}, dispatch.Blocks(dispatch.CeilDiv(end-first, sweepBlockEdges), sweepThreads), [][]int64{{
				int64(heads), int64(c.Targets), int64(c.Weights), int64(table.Ptr), int64(before), int64(changed),
				c.Nodes, c.Edges, pitch, first, end,
			}}); err != nil {
				return false, err
			}
		}
		// Sweeps after the last change cost less than a wait for each would.
		if news := []int32{0}; sweeps%sweepsPerWait == 0 {
			if err := dispatch.Fetch(ctx, f.Target, news, changed+uintptr(4*c.Nodes)); err != nil || news[0] == 0 {
				return err == nil, err
			}
		}
		before, changed = changed, before
		if err := f.Device.Zero(changed, maskBytes, f.Stream); err != nil {
			return false, err
		}
	}
	return false, nil
}
