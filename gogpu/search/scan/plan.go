package scan

import (
	"slices"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
)

// A plan is the kernels and the workspace of a search.
type plan struct {
	*Search
	rows pass
	// With lists, the centroids are searched first.
	centroids   pass
	probing     probing
	probeScores uintptr
	chosen      uintptr // host memory for the numbers of crowded queries
}

func (s *Search) plan(capability int) *plan {
	p := &plan{Search: s, rows: s.newPass(&s.Rows, s.K, capability)}
	p.rows.allow = s.Allow
	if s.Lists == nil || s.Probes >= s.Lists.Centroids.Count {
		return p
	}
	lists, reach := s.Lists.Centroids.Count, s.Lists.Reach
	p.centroids = s.newPass(&s.Lists.Centroids, s.Probes, capability)
	p.probing = probing{spans: s.Lists.Spans, lists: lists, probes: s.Probes}
	p.rows.visits, p.rows.lists, p.rows.tiles = s.Probes, lists, reach[s.Probes-1]
	// The best rows crowd into the first few lists, so groups must be smaller than among as many rows in no order.
	p.rows.setGroup(1, reach[lists-1]*tileRows*min(s.Probes, 4)/lists/4)
	return p
}

// layOut places the arrays for a batch of queries from an address on, and returns their size.
func (p *plan) layOut(base uintptr, count int64) (bytes int64) {
	take := func(size int64) uintptr {
		bytes += dispatch.Padded(size)
		return base + uintptr(bytes-dispatch.Padded(size))
	}
	r, c, g := &p.rows, &p.centroids, &p.probing
	r.exact, r.rounded, r.queries = take(count*r.exactBytes()), take(count*r.pitch), take(count*queryBytes)
	if r.visits == 0 {
		r.summaries = take(count * r.summaryBytes())
		return bytes
	}
	r.summaries = take(count * max(r.summaryBytes(), c.summaryBytes()))
	c.exact, c.rounded, c.queries, c.summaries = r.exact, r.rounded, r.queries, r.summaries
	visits, tiles := count*r.visits, count*r.tiles
	p.probeScores, g.probed, g.visits, g.starts = take(visits*4), take(visits*8), take(visits*visitBytes), take(g.lists*4)
	r.tileRows, r.tilesUsed, r.work = take(tiles*spanBytes), take(count*4), take(tiles*tileBytes)
	r.gathered, r.seats = take((visits+listBox)*r.pitch), take(visits*seatBytes)
	g.seatCount = take(p.counters() * 4)
	r.works, g.members = g.seatCount+4, g.seatCount+8
	return bytes
}

// counters is the number of ints, from seatCount on, that must start at zero.
func (p *plan) counters() int64 {
	if p.rows.visits == 0 {
		return 0
	}
	return 2 + p.probing.lists
}

// batch is the number of queries to search at a time.
func (p *plan) batch() int64 {
	// A batch cannot be interrupted, so its work is limited too.
	const workspace, mostQueries, mostProducts, wholeTiles = 768 << 20, 16384, 1 << 42, 256
	affordable := mostProducts / (p.rows.reach() * p.rows.dim)
	count := min(p.Count, mostQueries, max(wholeTiles, affordable-affordable%wholeTiles))
	for bytes := p.layOut(0, count); bytes > workspace && count > 1; bytes = p.layOut(0, count) {
		if count = max(1, count*workspace/bytes); count > wholeTiles {
			count -= count % wholeTiles
		}
	}
	return count
}

// prepare launches the check and the conversion of some of the queries.
func (p *plan) prepare(t *dispatch.Target, first, count int64) error {
	p.rows.count, p.centroids.count = count, count
	config := cuda.Config{Grid: cuda.Dim{count, 1, 1}, Block: cuda.Dim{256, 1, 1}}
	return launch(t, &prepareKernel, p.Rows.DType, config, &p.rows.problem, func(params *cuda.Params) {
		given := int64(p.Queries) + first*p.Rows.Dim*p.QueryType.Size()
		params.Ints(given, int64(slices.Index(types, p.QueryType)), int64(p.probing.seatCount), p.counters())
	})
}

// queue launches the search of some of the queries.
func (p *plan) queue(t *dispatch.Target, first, count int64) error {
	err := p.prepare(t, first, count)
	if err == nil && p.rows.visits > 0 {
		err = p.queueProbes(t)
	}
	if err != nil {
		return err
	}
	return p.rows.run(t, p.rows.patience(), p.resultsFrom(first))
}

func (p *plan) resultsFrom(query int64) results {
	return results{p.Scores + uintptr(query*p.K*4), p.IDs + uintptr(query*p.K*8)}
}

func (p *plan) queueProbes(t *dispatch.Target) error {
	if err := p.centroids.run(t, endless, results{p.probeScores, p.probing.probed}); err != nil {
		return err
	}
	p.probing.tileQueries = int64(p.rows.key().queries)
	for _, step := range []struct {
		kernel  *dispatch.Builtin[struct{}]
		threads int64
	}{{joinKernel, 32 * p.rows.count}, {planKernel, p.probing.lists}, {gatherKernel, 32 * p.rows.count * p.Probes}} {
		const block = 256
		err := launch(t, step.kernel, struct{}{}, following(t, dispatch.CeilDiv(step.threads, block), block, 0), &p.rows.problem, func(params *cuda.Params) {
			params.Bytes(cuda.BytesOf([]probing{p.probing}))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
