package graph

import (
	"context"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

var (
	partsKernel   = plainKernel("pagerank_parts")
	chancesKernel = plainKernel("pagerank_chances")
)

// transitions says how rank leaves each vertex. kernels/graph/pagerank.cuh describes parts and chances.
type transitions struct {
	incoming       CSR
	parts, chances uintptr
}

type transitionsKey struct{ weighted bool }

func (p *pageRank) transitions(ctx context.Context) (transitions, error) {
	if s := p.share; s != nil {
		return transitions{s.forward, s.parts, s.forward.Weights}, nil
	}
	t, weighted := &p.Target, p.Weighted && p.g.Weighted && p.g.Edges > 0
	return Cached(ctx, p.g, t, transitionsKey{weighted}, func(keep Keep) (tr transitions, err error) {
		outgoing, err := p.g.CSR(ctx, t, Forward)
		if err != nil {
			return tr, err
		}
		if tr.incoming, err = p.g.CSR(ctx, t, Reverse); err != nil {
			return tr, err
		}
		if tr.parts, err = keep(4 * outgoing.Nodes); err != nil {
			return tr, err
		}
		if !weighted {
			return tr, tr.fromDegrees(t, outgoing)
		}
		if tr.chances, err = keep(4 * outgoing.Edges); err != nil {
			return tr, err
		}
		return tr, tr.fromWeights(ctx, t, outgoing)
	})
}

func (tr transitions) fromDegrees(t *dispatch.Target, outgoing CSR) error {
	n := outgoing.Nodes
	if t.GPU != nil {
		return partsKernel.Launch(t, struct{}{}, dispatch.Flat(n), int64(outgoing.Offsets), 0, int64(tr.parts), 0, n)
	}
	offsets, _, _ := outgoing.Host()
	parts := tensor.Slice[float32](tr.parts, n)
	for v := range parts {
		parts[v] = float32(offsets[v+1] - offsets[v])
	}
	return nil
}

func (tr transitions) fromWeights(ctx context.Context, t *dispatch.Target, outgoing CSR) error {
	n, in := outgoing.Nodes, tr.incoming
	room, release, err := t.Scratch(8 * n)
	if err != nil {
		return err
	}
	defer release()
	if t.GPU != nil {
		err := partsKernel.Launch(t, struct{}{}, dispatch.Flat(32*n), int64(outgoing.Offsets), int64(outgoing.Weights), int64(tr.parts), int64(room), n)
		if err != nil {
			return err
		}
		return chancesKernel.Launch(t, struct{}{}, dispatch.Flat(in.Edges), int64(in.Targets), int64(in.Weights), int64(room), int64(tr.chances), in.Edges)
	}
	totals, parts, chances := tensor.Slice[float64](room, n), tensor.Slice[float32](tr.parts, n), tensor.Slice[float32](tr.chances, in.Edges)
	offsets, _, weights := outgoing.Host()
	for v := range totals {
		totals[v], parts[v] = 0, 0
		for _, weight := range weights[offsets[v]:offsets[v+1]] {
			totals[v] += float64(weight)
		}
		if totals[v] > 0 {
			parts[v] = 1
		}
	}
	_, sources, weights := in.Host()
	return cpu.Chunks(ctx, in.Edges, cpuTask, func(start, end int64) {
		for edge := start; edge < end; edge++ {
			if chances[edge] = 0; weights[edge] > 0 {
				chances[edge] = float32(float64(weights[edge]) / totals[sources[edge]])
			}
		}
	})
}
