package recommend

import (
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/search"
	"gogpu/gogpu/search/pairs"
)

// hostProducts is the most work for which the host scores some items sooner than it could ask the index to.
const hostProducts = 1 << 19

// wanted reports whether an item meets the constraints that do not depend on the picks, other than the filter.
func (q *Query) wanted(row int32) bool {
	_, excluded := slices.BinarySearch(q.excluded, row)
	return !excluded
}

func (q *Query) qualifies(row int32) bool {
	return q.wanted(row) && (q.filter == nil || q.filter.passes(row))
}

// gather fills the pool with the nearest items that qualify and have not been in it. Those that have are by now
// either picked, or shut out by a cap.
func (k *ranker) gather() error {
	for k.pool = k.pool[:0]; ; {
		for ; k.cursor < len(k.hits) && len(k.pool) < k.candidates; k.cursor++ {
			if h := k.hits[k.cursor]; k.qualifies(h.row) && k.caps.admits(h.row) {
				k.pool = append(k.pool, candidate{Result: Result{Row: h.row, Parts: Parts{Semantic: h.score}}})
			}
		}
		if len(k.pool) == k.candidates || k.complete {
			return nil
		}
		if err := k.searchAgain(); err != nil {
			return err
		}
	}
}

// searchAgain replaces the hits with the nearest of the items that could still join the pool.
func (k *ranker) searchAgain() (err error) {
	taken := slices.Clone(k.excluded)
	for _, pick := range k.picks {
		taken = append(taken, pick.Row)
	}
	for _, c := range k.pool {
		taken = append(taken, c.Row)
	}
	slices.Sort(taken)
	depth := k.candidates - len(k.pool)
	if k.cap > 0 {
		depth = search.MaxK // the nearest tend to share a category, and another round costs more than a long list
	}
	var rows []int32 // nil is all of them
	if k.filter != nil {
		if rows, err = k.r.passing(k.ctx, k.filter); len(rows) == 0 {
			k.hits, k.complete = nil, true
			return err
		}
	}
	work := func() error { return k.searchAmong(rows, taken, depth) }
	if k.cursor = 0; rows != nil && len(rows)*k.r.vectors.dim <= hostProducts {
		return work()
	}
	return k.r.slow.run(k.ctx, work)
}

// searchAmong leaves the taken rows out by searching deeper, unless they are so many that it must list the others.
func (k *ranker) searchAmong(rows, taken []int32, depth int) error {
	free := func(row int32) bool {
		_, found := slices.BinarySearch(taken, row)
		return !found
	}
	if many := 2*len(taken) > search.MaxK; many || k.caps.binding() {
		room := searchRooms.Get().(*searchRoom)
		defer searchRooms.Put(room)
		room.rows = k.caps.openRows(room.rows, rows, k.r.Len())
		if rows = room.rows; many {
			rows, taken = slices.DeleteFunc(rows, not(free)), nil
		}
		if len(rows) == 0 {
			k.hits, k.complete = nil, true
			return nil
		}
	}
	count := len(rows)
	if rows == nil {
		count = k.r.Len()
	}
	k.depth = min(depth+len(taken), search.MaxK, count)
	if rows != nil && count*k.r.vectors.dim <= hostProducts {
		k.searchOnHost(rows)
	} else if err := k.r.search(k.ctx, []*Query{k.Query}, k.depth, rows); err != nil {
		return err
	}
	k.complete = k.depth == count || len(k.hits) < k.depth
	k.hits = slices.DeleteFunc(k.hits, func(h hit) bool { return !free(h.row) })
	return k.ctx.Err()
}

func (k *ranker) searchOnHost(rows []int32) {
	query := make([]float32, k.r.vectors.width())
	copy(query, k.vector)
	normalize(query)
	best := cpu.Leaders[float32]{K: k.depth}
	for some := range slices.Chunk(rows, pairs.MaxRows) {
		for i, sum := range k.scorer.Sums(k.r.vectors.bytes(), some, query, counting[:1])[:len(some)] {
			best.Offer(cpu.Ranked[float32]{Key: -max(-1, min(1, sum)), ID: int64(some[i])})
		}
	}
	k.hits = k.hits[:0]
	for _, b := range best.Best() {
		k.hits = append(k.hits, hit{int32(b.ID), -b.Key})
	}
}
