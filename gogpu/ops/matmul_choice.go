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
	// Results that wait for the next tile need registers, which a long epilogue or the other types' loops would take.
	light := g.A.ItemSize == 2 && g.Out.ItemSize == 2 && g.n%8 == 0 && g.splits == 1 && !g.longEpilogue()
	if g.rung == gemmWGMMA && light && g.blocks() > int64(g.GPU.SMCount) {
		g.tile.deferred = 1
	}
}

func (g *gemm) longEpilogue() bool { return g.activation == gemmGELU || g.addend != nil }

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
		// Taking turns pays only with a long epilogue to hide, and not when a consumer waits for each slice's products.
		waits := isFloat8(g.A.DType) || g.tf32 && !g.a.alongK
		if option.takeTurns != 0 && (!g.longEpilogue() || tiles < 2*sms || waits) {
			continue
		}
		// Splits that fill whole rounds of the GPU are worth trying, and so are the smallest.
		for i, most := range [...]int64{1, sms / tiles, 2 * sms / tiles, 3 * sms / tiles, 4 * sms / tiles, 2, 3} {
			splits, span := g.split(most)
			if i > 0 && splits == 1 {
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
	const onACacheLine, acrossTwo = 0.001, 0.003 // for each line
	each := [2]float64{onACacheLine, onACacheLine}
	for i, f := range g.packs {
		if f.pitch*g.A.ItemSize%128 != 0 {
			each[i] = acrossTwo
		}
	}
	return each[0]*float64(min(int64(t.m), g.m)) + each[1]*float64(min(int64(t.n)/t.cluster(), g.n))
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
	if t.m, t.n = few, many; wide == g.a {
		t.m, t.n, t.thinB = many, few, 1
	}
	g.tile = t
	if blocks := g.blocks(); 3*blocks < sms {
		const worthALaunch = 128 << 10 // bytes for each block
		g.splits, g.span = g.split(min(2*sms/blocks, g.k*int64(many)*wide.ItemSize/worthALaunch))
	}
}
