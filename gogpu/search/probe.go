package search

import (
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// probesFor returns the number of lists to look in, or 0 for an exact search.
func (x *Index) probesFor(q *Query) int64 { return x.probesAmong(int64(len(x.lists)), q) }

func (x *Index) probesAmong(count int64, q *Query) int64 {
	if count == 0 || x.size == 0 {
		return 0
	}
	probes, lists := float64(x.probes(q.Probes, count, x.size)), float64(count)
	most := lists - 1
	if q.Allow != nil && q.allowed() < x.size {
		// More lists make up for the vectors that are left out. Far past this many, a scan of everything is as fast.
		most = min(most, max(probes, lists/4))
		probes *= float64(x.size) / float64(max(1, q.allowed()))
	}
	if probes > min(most, scan.MaxK) {
		return 0
	}
	return int64(probes)
}

// answer runs a plan, and then searches exactly for the queries whose lists held fewer than k vectors.
func (x stored) answer(t *task, p plan) error { return x.answerBy(x.score, t, p) }

func (x *Index) answerBy(score func(*task, plan) error, t *task, p plan) error {
	if err := score(t, p); err != nil || p.probes == 0 {
		return err
	}
	if p.allow == 0 && x.shortest[p.probes-1] >= p.k {
		return nil
	}
	return t.refill(score, p)
}

// refill searches again, without probes, for the queries that have an unfilled place.
func (t *task) refill(score func(*task, plan) error, p plan) error {
	short, err := t.unfilled(p)
	if err != nil || len(short) == 0 {
		return err
	}
	queryBytes := t.dim * p.queries.ItemSize
	step := min(int64(len(short)), max(1, chunkBytes/(p.k*12+queryBytes)))
	again := p
	if err := t.allocResults(&again, step); err != nil {
		return err
	}
	room, err := t.alloc(step * queryBytes)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(short, int(step)) {
		count := int64(len(some))
		again.probes, again.queries = 0, tensor.Dense(room.values, t.Device.Index(), p.queries.DType, count, t.dim)
		if err := t.moveLines(room.values, p.queries.Ptr, queryBytes, route{count: count, from: some}); err != nil {
			return err
		}
		if err := score(t, again); err != nil {
			return err
		}
		back := route{count: count, to: some}
		if err := now(t.planLines(back, lines{p.scores, again.scores, p.k * 4}, lines{p.ids, again.ids, p.k * 8})); err != nil {
			return err
		}
	}
	return nil
}

// unfilled lists the queries whose last place is empty.
func (t *task) unfilled(p plan) (queries []int32, err error) {
	room, err := t.alloc(p.count() * 8)
	if err != nil {
		return nil, err
	}
	dense := tensor.Dense(room.values, t.Device.Index(), tensor.Int64, p.count())
	column, last := dense, make([]int64, p.count())
	column.Ptr, column.Strides = p.ids+uintptr(p.k-1)*8, []int64{p.k * 8}
	if err := t.Move(t.ctx, &dense, &column); err != nil {
		return nil, err
	}
	err = dispatch.Fetch(t.ctx, &t.Target, last, room.values)
	for i, id := range last {
		if id == noID {
			queries = append(queries, int32(i))
		}
	}
	return queries, err
}
