package graph

import (
	"context"
	"os"
	"unsafe"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
)

const (
	gpuWidth = 32 // rankings side by side fill a cache line
	rankPack = 4  // and a thread takes this many
	fixedOne = 1 << 60
	// A step reads the sums of the one before, adds to its own, and clears the next one's.
	sumsRing = 3
)

// gpuSums and stepArgument are Sums and Step of kernels/graph/pagerank.cuh.
type gpuSums struct{ _, change [gpuWidth]uint64 }

type stepArgument struct {
	parts, chances, teleport, from, to, before, sums, next uintptr
	last                                                   int64
	damping, rest, uniform, _                              float32
}

type manyKey struct {
	gatherShape
	weighted bool
}

func withWeights(d dispatch.Defines, weighted bool) []compile.Define {
	if weighted {
		d.Number("WEIGHTED", 1)
	}
	return d
}

var (
	startKernel = dispatch.Builtin[int]{File: "graph/pagerank_start.cu", Entry: "pagerank_start", Defines: func(width int) []compile.Define {
		var d dispatch.Defines
		d.Number("WIDTH", width)
		return d
	}}
	oneKernel = dispatch.Builtin[bool]{File: "graph/pagerank_one.cu", Entry: "pagerank_one", Defines: func(weighted bool) []compile.Define {
		return withWeights(nil, weighted)
	}}
	manyKernel = dispatch.Builtin[manyKey]{File: "graph/pagerank_many.cu", Entry: "pagerank_many", Defines: func(k manyKey) []compile.Define {
		return withWeights(k.defines(), k.weighted)
	}}
)

type gpuWalker struct {
	walk
	keep     Keep
	sums     uintptr
	steps    int64
	tiles    tilePlan    // for one ranking
	gather   *gatherPlan // for several
	partials uintptr
}

// Tests set this, so that a graph small enough for compute-sanitizer takes the paths of one that fills the GPU.
var planForOneSM = os.Getenv("_GOGPU_PAGERANK_ONE_SM") == "1"

func (p *pageRank) sms() int {
	if planForOneSM {
		return 1
	}
	return p.GPU.SMCount
}

func groupWidth(rankings int64) int64 {
	if rankings == 1 {
		return 1
	}
	return min(max(dispatch.PowerOfTwo(rankings), rankPack), gpuWidth)
}

func (p *pageRank) onGPU(ctx context.Context, keep Keep, j jumps) (_ partWalker, err error) {
	w := &gpuWalker{keep: keep}
	if w.walk, err = p.newWalk(ctx, keep, j); err != nil {
		return nil, err
	}
	w.sums, err = keep(sumsRing * int64(unsafe.Sizeof(gpuSums{})))
	return w, err
}

// prepare finds the plan for the group's width, and room for its hubs. No group is wider than the first.
func (w *gpuWalker) prepare(ctx context.Context) (err error) {
	t := &w.Target
	if w.width > 1 {
		if w.gather != nil {
			return nil
		}
		if w.gather, err = w.g.gatherPlan(ctx, t, Reverse); err == nil {
			w.partials, err = w.keep(4 * max(w.gather.pieceCount, 1) * w.width)
		}
		return err
	}
	if w.tiles, err = w.tilePlan(ctx); err != nil {
		return err
	}
	if w.partials, err = w.keep(8 * w.tiles.count); err != nil {
		return err
	}
	return w.Device.Zero(w.partials, 8*w.tiles.count, w.Stream)
}

func (w *gpuWalker) sumsOf(step int64) uintptr {
	return w.sums + uintptr((step+sumsRing)%sumsRing)*unsafe.Sizeof(gpuSums{})
}

func (w *gpuWalker) params(teleport uintptr, last bool) *cuda.Params {
	damping := float32(w.Damping)
	step := [1]stepArgument{{
		parts: w.parts, chances: w.chances, teleport: teleport, from: w.from, to: w.destination(last),
		before: w.sumsOf(w.steps - 1), sums: w.sumsOf(w.steps), next: w.sumsOf(w.steps + 1),
		damping: damping, rest: 1 - damping, uniform: float32(1 / float64(w.vertices)),
	}}
	if w.width == 1 {
		step[0].chances = w.tiles.chances
	}
	if last {
		step[0].last = 1
	}
	p := cuda.NewParams()
	p.Bytes(cuda.BytesOf(step[:]))
	return p
}

func (w *gpuWalker) start(ctx context.Context, first int64, last bool) (int64, error) {
	if err := w.take(first); err != nil {
		return 0, err
	}
	if err := w.prepare(ctx); err != nil {
		return 0, err
	}
	if err := w.Device.Zero(w.sums, sumsRing*int64(unsafe.Sizeof(gpuSums{})), w.Stream); err != nil {
		return 0, err
	}
	w.steps = 0
	p := w.params(w.origin(), last)
	defer p.Release()
	p.Ints(w.g.Nodes)
	blocks := min(dispatch.CeilDiv(w.g.Nodes*w.width, 256), 8*int64(w.sms()))
	if err := startKernel.LaunchWith(&w.Target, int(w.width), dispatch.Blocks(blocks, 256), p); err != nil {
		return 0, err
	}
	return w.count, w.advance(ctx, last)
}

func (w *gpuWalker) step(ctx context.Context, last bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w.steps++
	p := w.params(w.teleport, last)
	defer p.Release()
	launch := w.stepMany
	if w.width == 1 {
		launch = w.stepOne
	}
	if err := launch(p); err != nil {
		return err
	}
	return w.advance(ctx, last)
}

func (w *gpuWalker) stepOne(p *cuda.Params) error {
	w.tiles.argument(p)
	p.Ints(int64(w.partials), int64(w.partials)+4*w.tiles.count)
	config := w.tiles.config()
	config.Early = w.share == nil
	return oneKernel.LaunchWith(&w.Target, w.chances != 0, config, p)
}

func manyShape(width int64, hubs bool) gatherShape {
	return gatherShape{lanes: int(width / rankPack), vec: rankPack, hubs: hubs}
}

func (w *gpuWalker) stepMany(p *cuda.Params) error {
	w.gather.argument(p, w.partials, w.width)
	launch := func(hubs bool) error {
		key := manyKey{manyShape(w.width, hubs), w.chances != 0}
		config := w.gather.config(key.gatherShape)
		// Each block ends by adding to the same sums, so there must not be too many.
		config.Grid[0] = min(config.Grid[0], 64*int64(w.sms()))
		return manyKernel.LaunchWith(&w.Target, key, config, p)
	}
	if err := launch(false); err != nil || w.gather.hubCount == 0 {
		return err
	}
	return launch(true)
}

func (w *gpuWalker) addChanges(ctx context.Context, before, latest *[gpuWidth]float64) error {
	ring := make([]gpuSums, sumsRing)
	err := dispatch.Fetch(ctx, &w.Target, ring, w.sums)
	for i := range w.count {
		before[i] += float64(ring[(w.steps-1)%sumsRing].change[i]) / fixedOne
		latest[i] += float64(ring[w.steps%sumsRing].change[i]) / fixedOne
	}
	return err
}
