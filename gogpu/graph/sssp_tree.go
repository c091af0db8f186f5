package graph

import (
	"context"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
)

var treeKernel = plainKernel("sssp_tree")

// trees fills a row of predecessors for each row of distances. Among the edges that lie on shortest paths, a vertex
// takes those that reach it in the fewest hops, and of those the one from the lowest vertex. The others get -1.
func (f *pathFinder) trees(ctx context.Context, sources []int32, distances, predecessors uintptr) error {
	c, err := f.graph.CSR(ctx, f.Target, f.direction)
	if err != nil {
		return err
	}
	if f.GPU == nil {
		return treesOnHost(ctx, c, sources, distances, predecessors)
	}
	return f.treesOnGPU(ctx, c, sources, distances, predecessors)
}

func (f *pathFinder) treesOnGPU(ctx context.Context, c CSR, sources []int32, distances, predecessors uintptr) error {
	tails, err := f.graph.edgeRows(ctx, f.Target, f.direction)
	if err != nil {
		return err
	}
	hops, release, err := f.Scratch(4 * c.Nodes * int64(min(len(sources), maxLanes)))
	if err != nil {
		return err
	}
	defer release()
	for batch := range slices.Chunk(sources, maxLanes) {
		if err := f.nearFar(ctx, c, batch, distances, hops); err != nil {
			return err
		}
		for stage, threads := range []int64{c.Nodes, max(c.Edges, 1)} {
			config := dispatch.Flat(threads)
			config.Grid[1] = int64(len(batch))
			if err := treeKernel.Launch(f.Target, struct{}{}, config, int64(tails), int64(c.Targets), int64(c.Weights),
				int64(distances), int64(hops), int64(predecessors), c.Nodes, c.Edges, int64(stage)); err != nil {
				return err
			}
		}
		step := uintptr(4 * c.Nodes * int64(len(batch)))
		distances, predecessors = distances+step, predecessors+step
	}
	return nil
}

func treesOnHost(ctx context.Context, c CSR, sources []int32, distances, predecessors uintptr) error {
	return cpu.For(ctx, cpu.Workers(), int64(len(sources)), func(_ int, i int64) error {
		return growTree(ctx, c, sources[i], rowAt[float32](distances, c, i), rowAt[int32](predecessors, c, i))
	})
}

// growTree searches breadth first, along the edges that lie on shortest paths.
func growTree(ctx context.Context, c CSR, source int32, distances []float32, predecessors []int32) error {
	offsets, targets, weights := c.Host()
	for v := range predecessors {
		predecessors[v] = -1
	}
	levels, queue := make([]int32, c.Nodes), append(make([]int32, 0, c.Nodes), source)
	levels[source] = 1
	for at := 0; at < len(queue) && (at%verticesPerPoll != 0 || ctx.Err() == nil); at++ {
		u := queue[at]
		for e, end := offsets[u], offsets[u+1]; e < end; e++ {
			switch v, offer := targets[e], distances[u]+weightAt(weights, e); {
			case offer != distances[v] || offer == unreached:
			case levels[v] == 0:
				levels[v], predecessors[v], queue = levels[u]+1, u, append(queue, v)
			case levels[v] == levels[u]+1:
				predecessors[v] = min(predecessors[v], u)
			}
		}
	}
	return ctx.Err()
}
