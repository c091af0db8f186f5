package graph

import (
	"context"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
)

const (
	gatherThreads = 128
	// A vertex with more edges is a hub, whose edges are cut into pieces of this many.
	gatherPiece = 128
)

// gatherShape is the macros of kernels/graph/gather.cuh.
type gatherShape struct {
	lanes, vec int
	hubs       bool
}

func (s gatherShape) defines() (d dispatch.Defines) {
	d.Number("LANES", s.lanes)
	d.Number("VEC", s.vec)
	d.Number("THREADS", s.threads())
	d.Number("PIECE", gatherPiece)
	if s.hubs {
		d.Number("HUBS", 1)
	}
	return d
}

func (s gatherShape) threads() int {
	if s.hubs {
		return 2 * gatherThreads
	}
	return gatherThreads
}

// gatherPlan is a graph's edges in one direction, with those of its hubs cut into pieces.
type gatherPlan struct {
	CSR
	pieces, hubs         uintptr
	pieceCount, hubCount int64
}

type gatherKey Direction

func (g *Graph) gatherKey(d Direction) gatherKey {
	if !g.Directed {
		d = Forward
	}
	return gatherKey(d)
}

// cutHubs lists each piece as its hub and first edge, and each hub with its first piece.
func cutHubs(offsets []int32, piece int32) (pieces, hubs [][2]int32) {
	for v, end := range offsets[1:] {
		if end-offsets[v] <= piece {
			continue
		}
		hubs = append(hubs, [2]int32{int32(v), int32(len(pieces))})
		for edge := offsets[v]; edge < end; edge += piece {
			pieces = append(pieces, [2]int32{int32(v), edge})
		}
	}
	return pieces, hubs
}

func (g *Graph) gatherPlan(ctx context.Context, t *dispatch.Target, d Direction) (*gatherPlan, error) {
	return Cached(ctx, g, t, g.gatherKey(d), func(keep Keep) (p *gatherPlan, err error) {
		p = &gatherPlan{}
		if p.CSR, err = g.CSR(ctx, t, d); err != nil {
			return nil, err
		}
		offsets, err := offsetsOnHost(ctx, t, p.CSR)
		if err != nil {
			return nil, err
		}
		pieces, hubs := cutHubs(offsets, gatherPiece)
		p.pieceCount, p.hubCount = int64(len(pieces)), int64(len(hubs))
		if p.pieces, err = keepCopy(ctx, t, keep, pieces); err != nil {
			return nil, err
		}
		p.hubs, err = keepCopy(ctx, t, keep, hubs)
		return p, err
	})
}

// argument adds the kernels' Gather.
func (p *gatherPlan) argument(to *cuda.Params, partials uintptr, width int64) {
	words := [...]int64{
		int64(p.Offsets), int64(p.Targets), int64(p.pieces), int64(p.hubs), int64(partials), p.Nodes, p.pieceCount, p.hubCount, width,
	}
	to.Bytes(cuda.BytesOf(words[:]))
}

// config is a launch in which nothing takes a second turn along x.
func (p *gatherPlan) config(s gatherShape) cuda.Config {
	if s.hubs {
		return dispatch.Blocks(p.hubCount, s.threads())
	}
	return dispatch.Blocks(dispatch.CeilDiv(p.pieceCount+p.Nodes, int64(s.threads()/s.lanes)), s.threads())
}

// offsetsOnHost downloads a GPU's offsets.
func offsetsOnHost(ctx context.Context, t *dispatch.Target, c CSR) ([]int32, error) {
	offsets := make([]int32, c.Nodes+1)
	return offsets, dispatch.Fetch(ctx, t, offsets, c.Offsets)
}
