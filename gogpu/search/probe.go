package search

import (
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// probesFor returns the number of lists to look in, or 0 for an exact search.
func (x *Index) probesFor(q *Query) int64 {
	if !x.trained() || x.size == 0 {
		return 0
	}
	probes, lists := float64(x.probes(q.Probes, int64(len(x.lists)), x.size)), float64(len(x.lists))
	most := lists - 1
	if q.Allow != nil && q.Allow.Len() < x.size {
		// More lists make up for the vectors that are left out. Far past this many, a scan of everything is as fast.
		most = min(most, max(probes, lists/4))
		probes *= float64(x.size) / float64(max(1, q.Allow.Len()))
	}
	if probes > min(most, scan.MaxK) {
		return 0
	}
	return int64(probes)
}

// answer runs a plan, and then searches exactly for the queries whose lists held fewer than k vectors.
func (x *Index) answer(t *task, p plan) error {
	if err := x.score(t, p); err != nil || p.probes == 0 {
		return err
	}
	if p.allow == 0 && x.shortest[p.probes-1] >= p.k {
		return nil
	}
	short, err := t.unfilled(p)
	if err != nil || len(short) == 0 {
		return err
	}
	count, here := int64(len(short)), t.Device.Index()
	room, err := t.alloc(dispatch.Padded(count*p.k*8) + dispatch.Padded(count*p.k*4) + count*t.dim*p.queries.ItemSize)
	if err != nil {
		return err
	}
	again := p
	again.probes, again.ids = 0, room.values
	again.scores = again.ids + uintptr(dispatch.Padded(count*p.k*8))
	again.queries = tensor.Dense(again.scores+uintptr(dispatch.Padded(count*p.k*4)), here, p.queries.DType, count, t.dim)
	if err := t.moveLines(again.queries.Ptr, p.queries.Ptr, t.dim*p.queries.ItemSize, route{count: count, from: short}); err != nil {
		return err
	}
	if err := x.score(t, again); err != nil {
		return err
	}
	if err := t.moveLines(p.scores, again.scores, p.k*4, route{count: count, to: short}); err != nil {
		return err
	}
	return t.moveLines(p.ids, again.ids, p.k*8, route{count: count, to: short})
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
	err = fetch(t, last, room.values)
	for i, id := range last {
		if id == noID {
			queries = append(queries, int32(i))
		}
	}
	return queries, err
}
