package search

import (
	"cmp"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

var mergeShards = plain("shards_merge")

// brief judges each shard as if it had the work of them all, since they may share a device, and do share the host.
func (x *sharded) brief(_ *task, q *Query) bool {
	all := rowsOf(q.Vectors, 0, q.Vectors.Shape[0]*int64(len(x.shards))) // only counted
	for _, shard := range x.shards {
		gpu, _ := shard.device.(*cuda.Device)
		own := x.passedOn(q, shard)
		own.Vectors = &all
		if !shard.kind.brief(&task{Target: dispatch.Target{Device: shard.device, GPU: gpu}, format: shard.format}, own) {
			return false
		}
	}
	return true
}

func (x *sharded) passedOn(q *Query, shard *Index) *Query {
	own := *q
	own.Probes, own.Candidates = cmp.Or(q.Probes, x.ownProbes.Load()), x.candidates(q)
	own.elsewhere = float64(x.size-shard.size) / float64(max(1, x.size))
	return &own
}

func (x *sharded) plan(_ *task, q *Query) (plan, error) {
	p := plan{k: q.K, probes: x.probesFor(q), asked: q}
	if q.Allow != nil {
		p.allow = 1 // each shard makes its own bitmap
	}
	return p, nil
}

func (x *sharded) exact(_ *task, p plan) (plan, error) {
	p.probes, p.reference = 0, true
	return p, nil
}

func (x *sharded) answer(t *task, p plan) error {
	var allow []*dispatch.Operand
	if p.asked.Allow != nil {
		allow = append(allow, p.asked.Allow)
	}
	return t.Ordered(allow, func() error { return x.answerBy(x.scoreShards, t, p) })
}

// scoreShards searches every shard, and joins their results on the task's device.
func (x *sharded) scoreShards(t *task, p plan) error {
	shards := int64(len(x.shards))
	step, found := min(p.count(), max(1, 4*chunkBytes/(shards*p.k*12))), p
	if err := t.allocResults(&found, shards*step); err != nil {
		return err
	}
	for first := int64(0); first < p.count(); first += step {
		found.queries = someRows(p.queries, first, min(step, p.count()-first))
		places := found.count() * p.k
		err := x.together(t, func(m *member) error {
			m.firstRow = first
			at := uintptr(int64(m.number) * places)
			return x.searchShard(m, found, found.scores+4*at, found.ids+8*at)
		})
		if err != nil {
			return err
		}
		scores, ids := p.scores+uintptr(4*first*p.k), p.ids+uintptr(8*first*p.k)
		if err := t.merge(found, shards, scores, ids); err != nil {
			return err
		}
	}
	return nil
}

// searchShard leaves a shard's results at two addresses on the call's device.
func (x *sharded) searchShard(m *member, all plan, scores, ids uintptr) (err error) {
	q, shard := x.passedOn(all.asked, m.shard), m.shard
	if q.Vectors, err = m.bring(dispatch.Operand{Tensor: all.queries, Name: q.Vectors.Name}); err != nil {
		return err
	}
	if q.Allow != nil {
		if q.Allow, err = m.bring(*q.Allow); err != nil {
			return err
		}
	}
	p, err := shard.kind.plan(m.task, q)
	if err == nil && all.reference {
		p, err = shard.kind.exact(m.task, p)
	}
	near := m.near()
	if p.scores, p.ids = scores, ids; err == nil && !near {
		err = m.allocResults(&p, all.count())
	}
	if err != nil {
		return err
	}
	err = m.withQueries(q.Vectors, nil, func(queries tensor.Tensor) error {
		if p.queries = queries; !x.asOne() {
			return shard.kind.answer(m.task, p)
		}
		// The index as a whole chooses the probes, and finds the queries for which they are too few.
		if p.probes = 0; p.rows == shard.rows && p.slots > 0 && shard.size > 0 {
			p.probes = all.probes
		}
		return shard.score(m.task, p)
	})
	if err != nil || near {
		return err
	}
	if err := m.wait(); err != nil { // or else the call's stream would, and with it the other shards' copies
		return err
	}
	places := all.count() * p.k
	return dispatch.Exchange(m.ctx, m.sending(scores, p.scores, 4*places), m.sending(ids, p.ids, 8*places))
}

// merge keeps the best of results that are laid out as [shard][query][k].
func (t *task) merge(found plan, shards int64, toScores, toIDs uintptr) error {
	k, places, rising := found.k, found.count()*found.k, int64(0)
	if t.metric == scan.L2 {
		rising = 1
	}
	if t.GPU != nil {
		config := dispatch.Flat(places)
		config.Grid[1] = shards
		return mergeShards.Launch(&t.Target, only{}, config, int64(found.scores), int64(found.ids), int64(toScores), int64(toIDs), shards, places, k, rising)
	}
	from, fromIDs := tensor.Slice[float32](found.scores, shards*places), tensor.Slice[uint64](found.ids, shards*places)
	scores, ids := tensor.Slice[float32](toScores, places), tensor.Slice[uint64](toIDs, places)
	before := func(a, b int64) bool {
		if from[a] != from[b] {
			return from[a] < from[b] == (rising == 1)
		}
		return fromIDs[a] < fromIDs[b] // as unsigned, so that unfilled places are last
	}
	return cpu.Chunks(t.ctx, found.count(), max(1, 1<<16/(k*shards)), func(query, end int64) {
		heads := make([]int64, shards)
		for ; query < end; query++ {
			for shard := range shards {
				heads[shard] = shard*places + query*k
			}
			for at := query * k; at < (query+1)*k; at++ {
				best := &heads[0]
				for shard := range heads {
					if before(heads[shard], *best) {
						best = &heads[shard]
					}
				}
				scores[at], ids[at] = from[*best], fromIDs[*best]
				*best++
			}
		}
	})
}
