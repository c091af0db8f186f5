package ops

import (
	"math"
	"math/bits"

	"gogpu/gogpu/dispatch"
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
	if g.rung != gemmWGMMA {
		return
	}
	rounds := dispatch.CeilDiv(g.blocks(), int64(g.GPU.SMCount))
	// Results that wait for the next tile need registers, which a long epilogue or the other types' loops would take.
	light := g.A.ItemSize == 2 && g.Out.ItemSize == 2 && g.n%8 == 0 && g.splits == 1 && !g.longEpilogue()
	switch {
	case g.tile.n == 64 && rounds > 3:
		g.tile.stages, g.tile.minBlocks = 5, 2 // small tiles are mostly waiting, which blocks on one SM can do together
	case light && rounds > 1:
		g.tile.deferred = 1
	}
}

func (g *gemm) longEpilogue() bool { return g.activation == gemmGELU || g.addend != nil }

// split cuts k into at most that many parts.
func (g *gemm) split(most int64) (splits, span int64) {
	if most = min(most, maxPartBytes/(4*g.Out.Len())); most <= 1 {
		return 1, g.k
	}
	span = dispatch.CeilDiv(dispatch.CeilDiv(g.k, most), longestSlice) * longestSlice
	return dispatch.CeilDiv(g.k, span), span
}

// chooseCheapest weighs large tiles, which are efficient, against small ones and a split k, which fill more SMs.
func (g *gemm) chooseCheapest() {
	sms, best := int64(g.GPU.SMCount), math.Inf(1)
	for i := range gemmOptions[g.rung] {
		option := &gemmOptions[g.rung][i]
		tiles := option.count(g.m, g.n) * g.products()
		// Taking turns pays only with a long epilogue to hide, and not when a consumer waits for each slice's products.
		waits := isFloat8(g.A.DType) || g.tf32 && !g.a.alongK
		if option.takeTurns != 0 && (!g.longEpilogue() || tiles < 2*sms || waits) {
			continue
		}
		// Splits that fill whole rounds of the GPU are worth trying, and so are the smallest.
		for i, most := range [...]int64{1, sms / tiles, 2 * sms / tiles, 3 * sms / tiles, 4 * sms / tiles, 2, 3} {
			if i > 0 && (most < 2 || g.k <= longestSlice || tiles > 4*sms) {
				continue
			}
			splits, span := g.split(most)
			if cost := g.cost(option, dispatch.CeilDiv(tiles*splits, sms), splits, span); cost < best {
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
		steps = float64(dispatch.CeilDiv(span*g.A.ItemSize, 128))
	}
	epilogue, exposed := float64(option.m)*float64(option.n)/20_000, float64(rounds)
	if g.longEpilogue() && splits == 1 {
		epilogue *= 2.5
	}
	if option.takeTurns != 0 {
		exposed = 1
	}
	reading := float64(g.products()*(g.m+g.n)*g.k*g.A.ItemSize) / bytesPerMicrosecond
	busy := option.busy
	if g.rung == gemmWGMMA {
		busy = max(busy, g.fetch(&option.gemmTile))
	}
	if option.clustered != 0 {
		epilogue += 0.3 // its two blocks wait for each other
	}
	last := (rounds-1)%int64(max(1, option.minBlocks)) + 1 // the blocks that are left to share the SM at the end
	working := float64(rounds)*0.2 + steps*(float64(rounds-last)*busy+max(option.alone, float64(last)*busy))
	// Among choices that all wait for memory, the one with time to spare is least disturbed by it.
	cost := max(working, reading) + 0.1*min(working, reading) + exposed*epilogue
	if splits > 1 {
		cost += gatherLaunch + float64(4*splits*g.Out.Len())/bytesPerMicrosecond
	}
	return cost
}

// fetch is the time that the copy engine takes over one slice.
func (g *gemm) fetch(t *gemmTile) float64 {
	lines := func(f *gemmPack, count int64) float64 {
		// A row is slower for each finer boundary that it misses: a cache line, half of one, and a sector.
		return float64(count) * [...]float64{0.003, 0.002, 0.0018, 0.001}[bits.TrailingZeros64(uint64(f.pitch*g.A.ItemSize/16|8))]
	}
	return lines(&g.packs[0], min(int64(t.m), g.m)) + lines(&g.packs[1], min(int64(t.n)/t.cluster(), g.n))
}

// powerBelow is the largest power of two from low to high that is at most n, or else low.
func powerBelow(n int64, low, high int16) int16 {
	return max(low, int16(1)<<(bits.Len64(uint64(min(max(n, 1), int64(high))))-1))
}

func (g *gemm) chooseSkinny() {
	thin, wide := g.thinAndWide()
	lines, sms := max(g.m, g.n), int64(g.GPU.SMCount)
	few := powerBelow(2*min(g.m, g.n)-1, 1, 8)
	t := gemmTile{run: 1, thinRun: 1, unroll: 8}
	if g.aligned(wide, true) {
		t.run = int16(min(16/wide.ItemSize, 8))
	}
	// Threads lie side by side and one behind another along k. Each needs enough of k to be worth adding up afterwards.
	var own, side, behind int16
	if wide.alongK {
		own, behind = 1+min(few/4, 1), powerBelow(g.k/int64(4*t.run), 2, 32)
		if lines*g.products() < 4*sms && g.k >= 1024 {
			behind = 256
		}
		side = powerBelow((2*lines-1)/int64(own), max(1, 32/behind), 256/behind)
		if t.run > 1 {
			t.unroll = 4
		}
		if thin.alongK && g.aligned(thin, true) {
			t.thinRun = t.run
		}
	} else {
		own, side = t.run, max(8, 32/t.run)
		most := int16(256) // threads
		if few <= 2 {
			if most = 512; lines*g.products() >= 64*int64(own)*sms {
				side = 32
			}
		}
		side = powerBelow(2*lines/int64(own)-1, 1, side)
		behind = powerBelow(g.k/16, 32/side, most/side)
	}
	t.threads, t.m, t.n = side*behind, few, own*side
	if wide == g.a {
		t.m, t.n, t.thinB = t.n, t.m, 1
	}
	g.tile = t
	if blocks := g.blocks(); 3*blocks < sms {
		const worthALaunch = 128 << 10 // bytes for each block
		g.splits, g.span = g.split(min(2*sms/blocks, g.k*int64(own*side)*wide.ItemSize/worthALaunch))
	}
}
