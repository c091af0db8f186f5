package ops

import "math/bits"

// gemmTile holds a rung's macros. Those that it lacks are 0.
type gemmTile struct {
	threads, m, n int16 // a block, and its part of the result
	ownM, ownN    int16 // a thread's part, or a warp's
	depth         int16
	minBlocks     int16
	stages        int16
	// skinny
	run, thinRun, unroll, thinB int16
	// wgmma
	consumers, slots, clusterM, clusterN, takeTurns int16
}

func (t gemmTile) define(d *defines) {
	for _, macro := range []struct {
		name  string
		value int16
	}{
		{"BM", t.m}, {"BN", t.n}, {"TM", t.ownM}, {"TN", t.ownN}, {"BK", t.depth}, {"MIN_BLOCKS", t.minBlocks}, {"STAGES", t.stages},
		{"BLOCK", t.threads}, {"RUN", t.run}, {"THIN_RUN", t.thinRun}, {"UNROLL", t.unroll}, {"THIN_B", t.thinB},
		{"CONSUMERS", t.consumers}, {"SLOTS", t.slots}, {"CLUSTER_M", t.clusterM}, {"CLUSTER_N", t.clusterN}, {"TAKE_TURNS", t.takeTurns},
	} {
		if macro.value != 0 {
			d.number(macro.name, int(macro.value))
		}
	}
}

func (t gemmTile) cluster() int { return int(max(1, t.clusterM*t.clusterN)) }

// count is the number of tiles that cover a result, in whole clusters.
func (t gemmTile) count(m, n int64) int64 {
	return ceilDiv(m, int64(t.m*max(1, t.clusterM))) * ceilDiv(n, int64(t.n*max(1, t.clusterN))) * int64(t.cluster())
}

// sharedBytes is the dynamic shared memory: the ring, and for wgmma the epilogue's slots and the barriers.
func (t gemmTile) sharedBytes() int {
	bytes := int(t.stages) * int(t.m+t.n) * 128
	if t.consumers > 0 {
		bytes += int(t.consumers*t.slots)*8192 + int(t.stages)*16
	}
	return bytes
}

func registerTile(m, n, ownM, ownN, depth, minBlocks int16) gemmTile {
	return gemmTile{threads: m / ownM * (n / ownN), m: m, n: n, ownM: ownM, ownN: ownN, depth: depth, minBlocks: minBlocks}
}

func mmaTile(m, n, ownM, ownN, stages int16) gemmTile {
	return gemmTile{threads: m / ownM * (n / ownN) * 32, m: m, n: n, ownM: ownM, ownN: ownN, stages: stages}
}

func wgmmaTile(m, n, consumers, takeTurns, clusterM, clusterN, stages, slots int16) gemmTile {
	return gemmTile{
		threads: 128 * (1 + consumers), m: m, n: n,
		consumers: consumers, takeTurns: takeTurns, clusterM: clusterM, clusterN: clusterN, stages: stages, slots: slots,
	}
}

func (g *gemm) chooseTile() {
	g.splits, g.band = 1, 8
	switch g.rung {
	case gemmNaive:
		g.tile = gemmTile{threads: 256}
	case gemmTiled:
		g.tile = gemmTile{threads: 1024, m: 32, n: 32}
	case gemmRegisters:
		g.tile = registerTile(128, 128, 8, 8, 8, 2)
	case gemmSkinny:
		g.tile = g.skinnyTile(256, 8, 8)
	case gemmWMMA:
		g.tile = gemmTile{threads: 256, m: 128, n: 128}
	case gemmMMA:
		g.tile = mmaTile(128, 128, 64, 64, 3)
	case gemmWGMMA:
		g.tile = wgmmaTile(128, 256, 2, 0, 2, 1, 4, 2)
	}
	if blocks := g.blocks(); g.rung >= gemmRegisters && blocks < 32 {
		g.splits = max(1, min(g.k/512, 128/blocks))
	}
}

func (g *gemm) skinnyTile(threads, side, unroll int16) gemmTile {
	thin, wide := &g.a, &g.b
	if g.n < g.m {
		thin, wide = wide, thin
	}
	few := int16(1) << bits.Len(uint(min(g.m, g.n, 8)-1))
	t := gemmTile{threads: threads, run: 1, thinRun: 1, unroll: unroll}
	if g.aligned(wide, true) {
		t.run = int16(min(16/wide.ItemSize, 8))
	}
	many := side * t.run
	if wide.alongK {
		many = side * (1 + min(few/4, 1))
		if thin.alongK && g.aligned(thin, true) {
			t.thinRun = t.run
		}
	} else if t.run == 1 {
		many = 32
	}
	if t.m, t.n = few, many; g.n < g.m {
		t.m, t.n, t.thinB = many, few, 1
	}
	return t
}
