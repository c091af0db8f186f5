package scan

import (
	"math"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
)

// results is k scores and ids for each of some queries.
type results struct{ scores, ids uintptr }

// mostStaged is the size of the largest query that scan_finish keeps in shared memory.
const mostStaged = 6 << 10

// endless is the patience of a kernel that never gives up.
const endless = math.MaxInt32

// patience is the number of rows that one block scores before its query is better spread over the GPU.
// The larger the batch, the busier the GPU is anyway.
func (p *pass) patience() int64 { return (4096 + 16*p.k) * min(1+p.count/128, 8) }

// finish queues scan_finish, with some blocks for each query.
func (p *pass) finish(t *dispatch.Target, queries, parts, patience int64, chosen uintptr, to results) error {
	// Large blocks finish a query sooner, but few fit on the GPU. Before Hopper the kernel needs too many registers.
	key, room := finishKey{dtype: p.dtype, threads: 256}, poolRoom(p.k)
	switch perSM := dispatch.CeilDiv(queries*parts, int64(t.GPU.SMCount)); {
	case perSM == 1 && t.GPU.Capability() >= 90:
		key.threads = 1024
	case perSM > 4 && p.k <= 256 && p.summaryBytes() <= 64<<10:
		key.threads = 128
	}
	staged := p.exactBytes()
	if staged > mostStaged {
		staged = 0
	}
	config := following(t, queries, key.threads, int(room*hitBytes+staged))
	config.Grid[1] = parts
	return launch(t, &finishKernel, key, config, &p.problem, func(params *cuda.Params) {
		params.Ints(p.k, room, staged, patience, int64(chosen), int64(to.scores), int64(to.ids))
	})
}

// spread finishes crowded queries, whose numbers are int32 at `chosen`, with the whole GPU.
func (p *pass) spread(t *dispatch.Target, queries int64, chosen uintptr, to results) error {
	parts := min(spreadBlocks(t.GPU.SMCount)/queries, p.tiles)
	places := queries * parts * p.k
	room, release, err := t.Scratch(places * 12)
	if err != nil {
		return err
	}
	defer release()
	partial := results{scores: room + uintptr(places*8), ids: room}
	if err := p.finish(t, queries, parts, endless, chosen, partial); err != nil {
		return err
	}
	return launch(t, mergeKernel, struct{}{}, following(t, queries, 512, int(p.k*hitBytes)), &p.problem, func(params *cuda.Params) {
		params.Ints(p.k, parts*p.k, int64(chosen), int64(partial.scores), int64(partial.ids), int64(to.scores), int64(to.ids))
	})
}

// spreadBlocks is the number of blocks that fill a GPU.
func spreadBlocks(sms int) int64 { return 4 * int64(sms) }

// spreadQueries is the most queries that spread takes. Each may read every row, and a launch cannot be interrupted.
func (p *pass) spreadQueries(sms int) int64 {
	const mostBytes, leastPitch = 1 << 39, 512 // a short row takes as long as one of that size
	return max(1, min(spreadBlocks(sms), mostBytes/(p.reach()*max(p.pitch, leastPitch))))
}
