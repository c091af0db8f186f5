package graph

import (
	"context"
	"math"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

type aggregateKey struct {
	gatherShape
	pass
	dtype, real tensor.DType
	ghosts      bool
}

var aggregateKernel = dispatch.Builtin[aggregateKey]{File: "graph/aggregate.cu", Entry: "aggregate", Defines: func(k aggregateKey) []compile.Define {
	d := k.defines()
	d.Number("PASS", int(k.pass))
	if k.ghosts {
		d.Number("GHOSTS", 1)
	}
	d.DType("T", k.dtype)
	d.DType("REAL", k.real)
	return d
}}

func (a *aggregation) planGPU() error {
	var pieces int64
	for _, s := range a.sweeps() {
		switch p, built := peek[*gatherPlan](a.g, &a.Target, a.g.gatherKey(s.direction)); {
		case built:
			pieces = max(pieces, p.pieceCount)
		case a.Capturing():
			return fault.Value.Errorf("%s: a CUDA graph cannot capture the first call on a graph: make it once before the capture", a.Op)
		default: // a hub's pieces are more than half full on average
			pieces = max(pieces, 2*a.g.Edges/gatherPiece)
		}
	}
	a.partials = a.Reserve(pieces * a.width * a.real.Size())
	return nil
}

const cacheLine = 128

// aggregateShape uses the widest packs that every row of every array is aligned to.
func aggregateShape(width, itemSize, addresses int64) gatherShape {
	vec, lanes := dispatch.Alike(addresses|width*itemSize)/itemSize, int64(32)
	if width*itemSize%cacheLine == 0 {
		// The whole graph is walked for each slice of two lines, of which the L2 cache holds more than of whole rows.
		lanes = min(lanes, 2*cacheLine/(vec*itemSize))
	}
	lanes = min(lanes, dispatch.PowerOfTwo(width/vec))
	return gatherShape{lanes: int(lanes), vec: int(vec)}
}

func (a *aggregation) sweepOnGPU(ctx context.Context, s sweep) error {
	plan, err := a.g.gatherPlan(ctx, &a.Target, s.direction)
	if err != nil {
		return err
	}
	s.own |= a.ghosts // the passes that have ghosts need no rows of their own
	key := aggregateKey{aggregateShape(a.width, a.in.ItemSize, int64(s.rows|s.own|s.extra|s.out)), s.pass, a.in.DType, a.real, a.ghosts != 0}
	p := cuda.NewParams()
	defer p.Release()
	plan.argument(p, a.Spare+uintptr(a.partials), a.width)
	p.Ints(int64(s.rows), int64(s.own), int64(s.extra), int64(s.out))
	if err := a.launch(plan, key, p); err != nil || plan.hubCount == 0 {
		return err
	}
	key.hubs = true
	return a.launch(plan, key, p)
}

func (a *aggregation) launch(plan *gatherPlan, key aggregateKey, p *cuda.Params) error {
	config := plan.config(key.gatherShape)
	slices := min(dispatch.CeilDiv(a.width, int64(key.lanes*key.vec)), math.MaxUint16)
	if a.width*a.in.ItemSize%cacheLine != 0 {
		// Slices that share lines are best read together, by one block, unless that leaves too few blocks.
		slices = min(slices, dispatch.CeilDiv(64*int64(a.GPU.SMCount), config.Grid[0]))
	}
	config.Grid[1] = slices
	return aggregateKernel.LaunchWith(&a.Target, key, config, p)
}
