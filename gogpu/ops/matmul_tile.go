package ops

import "gogpu/gogpu/dispatch"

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
	consumers, slots, clustered, takeTurns, deferred int16
}

func (t gemmTile) define(d *dispatch.Defines) {
	for _, macro := range []struct {
		name  string
		value int16
	}{
		{"BM", t.m}, {"BN", t.n}, {"TM", t.ownM}, {"TN", t.ownN}, {"BK", t.depth}, {"MIN_BLOCKS", t.minBlocks}, {"STAGES", t.stages},
		{"BLOCK", t.threads}, {"RUN", t.run}, {"THIN_RUN", t.thinRun}, {"UNROLL", t.unroll}, {"THIN_B", t.thinB},
		{"CONSUMERS", t.consumers}, {"SLOTS", t.slots}, {"CLUSTER", t.clustered}, {"TAKE_TURNS", t.takeTurns}, {"DEFER", t.deferred},
	} {
		if macro.value != 0 {
			d.Number(macro.name, int(macro.value))
		}
	}
}

func (t gemmTile) cluster() int64 { return int64(max(1, t.clustered)) }

// count is the number of tiles that cover a result, in whole clusters.
func (t gemmTile) count(m, n int64) int64 {
	return dispatch.CeilDiv(m, int64(t.m)*t.cluster()) * dispatch.CeilDiv(n, int64(t.n)) * t.cluster()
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

func mmaTile(side, stages int16) gemmTile {
	return gemmTile{threads: 128, m: side, n: side, ownM: side / 2, ownN: side / 2, stages: stages}
}

func wgmmaTile(m, n, stages, slots, takeTurns int16) gemmTile {
	return gemmTile{threads: 128 + 2*m, m: m, n: n, consumers: m / 64, stages: stages, slots: slots, takeTurns: takeTurns}
}

func (t gemmTile) paired() gemmTile {
	t.clustered = 2
	return t
}

// gemmOption is a tile with its costs in microseconds. They were measured on an H100, and only their ratios matter.
type gemmOption struct {
	gemmTile
	// A step along k takes `busy` for each block on a full SM, and at least `alone`. A step is an element in the
	// registers rung, and 128 bytes on the tensor cores.
	busy, alone float64
}

var gemmOptions = [...][]gemmOption{
	gemmRegisters: {
		{registerTile(128, 128, 16, 8, 8, 2), 0.082, 0.123},
		{registerTile(64, 64, 8, 4, 16, 4), 0.027, 0.05},
		{registerTile(32, 64, 4, 4, 16, 4), 0.0165, 0.04},
	},
	gemmWMMA: {{gemmTile{threads: 256, m: 128, n: 128}, 0.95, 1.2}},
	gemmMMA:  {{mmaTile(128, 3), 0.66, 0.8}, {mmaTile(64, 4), 0.25, 0.35}},
	gemmWGMMA: {
		{wgmmaTile(128, 256, 4, 2, 0), 0.65, 0},
		{wgmmaTile(128, 256, 4, 2, 0).paired(), 0.64, 0}, // fewer reads of the L2 cache leave power for a higher clock
		{wgmmaTile(128, 192, 5, 1, 0), 0.5, 0},
		{wgmmaTile(128, 128, 6, 2, 0), 0.34, 0},
		{wgmmaTile(64, 128, 8, 2, 0), 0.23, 0},
		{wgmmaTile(64, 64, 8, 1, 0), 0.15, 0},
		{wgmmaTile(128, 128, 5, 4, 1), 0.35, 0},
	},
}
