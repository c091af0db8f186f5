package ops

import (
	"math"
	"math/bits"

	"gogpu/gogpu/tensor"
)

const (
	maxPartBytes = 64 << 20 // of the sums of a split k
	longestSlice = 128      // a part of k ends where a slice does, for every rung and type
)

func (g *gemm) chooseTile() {
	g.splits, g.span = 1, g.k
	switch g.rung {
	case gemmNaive:
		g.tile = gemmTile{threads: 256}
	case gemmTiled:
		g.tile = gemmTile{threads: 1024, m: 32, n: 32}
	case gemmSkinny:
		g.chooseSkinny()
	default:
		g.chooseCheapest()
	}
	if g.rung == gemmWMMA && g.A.DType != tensor.Float16 {
		g.tile.minBlocks = 1 // the other types' fragments need more registers
	}
	if g.rung == gemmWGMMA && g.tile.takeTurns == 0 && g.blocks() > int64(g.GPU.SMCount) {
		g.refineWGMMA()
	}
}

// split cuts k into at most that many parts.
func (g *gemm) split(most int64) (splits, span int64) {
	if most = min(most, maxPartBytes/(4*g.Out.Len())); most <= 1 {
		return 1, g.k
	}
	span = ceilDiv(ceilDiv(g.k, most), longestSlice) * longestSlice
	return ceilDiv(g.k, span), span
}

// chooseCheapest weighs large tiles, which are efficient, against small ones and a split k, which fill more SMs.
func (g *gemm) chooseCheapest() {
	sms, best := int64(g.GPU.SMCount), math.Inf(1)
	for i := range gemmOptions[g.rung] {
		option := &gemmOptions[g.rung][i]
		tiles := option.count(g.m, g.n) * g.products()
		// Taking turns pays only when it has a long epilogue to hide, and leaves fp8 no one to promote its sums.
		if option.takeTurns != 0 && (g.activation != gemmGELU || tiles < 2*sms || isFloat8(g.A.DType)) {
			continue
		}
		for rounds := int64(0); rounds <= 4; rounds++ {
			splits, span := g.split(rounds * sms / tiles)
			if rounds > 0 && splits == 1 {
				continue
			}
			if cost := g.cost(option, ceilDiv(tiles*splits, sms), splits, span); cost < best {
				best, g.tile, g.splits, g.span = cost, option.gemmTile, splits, span
			}
		}
	}
}

// cost estimates microseconds, when the busiest SM has `rounds` tiles.
func (g *gemm) cost(option *gemmOption, rounds, splits, span int64) float64 {
	const bytesPerMicrosecond, gatherLaunch = 2.8e6, 2.0
	steps := float64(span)
	if g.rung != gemmRegisters {
		steps = float64(ceilDiv(span*g.A.ItemSize, 128))
	}
	epilogue, exposed := float64(option.m)*float64(option.n)/20_000, float64(rounds)
	if g.activation == gemmGELU && splits == 1 {
		epilogue *= 2.5
	}
	if option.takeTurns != 0 {
		exposed = 1
	}
	reading := float64(g.products()*(g.m+g.n)*g.k*g.A.ItemSize) / bytesPerMicrosecond
	// Among choices that all wait for memory, the one with time to spare is least disturbed by it.
	working := max(steps*option.alone, float64(rounds)*(steps*option.busy+0.2))
	cost := max(working, reading) + 0.1*min(working, reading) + exposed*epilogue
	if splits > 1 {
		cost += gatherLaunch + float64(4*splits*g.Out.Len())/bytesPerMicrosecond
	}
	return cost
}

// refineWGMMA adds what pays only when each block has several tiles.
func (g *gemm) refineWGMMA() {
	// The results that wait need registers, which a heavy epilogue or fp8's second set of sums would take.
	if g.Out.ItemSize == 2 && g.n%8 == 0 && g.splits == 1 && g.addend == nil && g.activation != gemmGELU && g.A.ItemSize > 1 {
		g.tile.deferred = 1
	}
	// A cluster spares the L2 cache, and so power, but its two blocks wait for each other.
	if down := ceilDiv(g.m, int64(g.tile.m)); g.tile.n == 256 && g.span*g.A.ItemSize >= 4096 && down%2 == 0 {
		g.tile.clustered = 2
	}
}

func (g *gemm) chooseSkinny() {
	thin, wide := g.thinAndWide()
	few, sms := int16(1)<<bits.Len(uint(min(g.m, g.n, 8)-1)), int64(g.GPU.SMCount)
	t := gemmTile{threads: 256, run: 1, thinRun: 1, unroll: 8}
	if g.aligned(wide, true) {
		t.run = int16(min(16/wide.ItemSize, 8))
	}
	var many int16
	if wide.alongK {
		// A warp takes a line, or two when they can share its loads of the thin factor. With few lines, a block does.
		if many = 1 + min(few/4, 1); max(g.m, g.n)*g.products() >= 4*sms || g.k < 1024 {
			many *= 8
		}
		if t.run > 1 {
			t.unroll = 4
		}
		if thin.alongK && g.aligned(thin, true) {
			t.thinRun = t.run
		}
	} else if many = max(8*t.run, 32); few <= 2 {
		t.threads = 512
	}
	if t.m, t.n = few, many; wide == &g.a {
		t.m, t.n, t.thinB = many, few, 1
	}
	g.tile = t
	if blocks := g.blocks(); 3*blocks < sms {
		const worthALaunch = 128 << 10 // bytes for each block
		g.splits, g.span = g.split(min(2*sms/blocks, g.k*int64(many)*wide.ItemSize/worthALaunch))
	}
}
