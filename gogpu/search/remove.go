package search

import (
	"context"
	"slices"

	"gogpu/gogpu/dispatch"
)

// Remove drops the vectors that have these ids, and says how many there were. Other ids are passed over.
func (x *Index) Remove(ctx context.Context, r dispatch.Request, ids *dispatch.Operand) (removed int64, err error) {
	const op = "Index.remove"
	if err := checkIDs(op, ids); err != nil {
		return 0, err
	}
	t, err := x.begin(ctx, op, r, ids)
	if err != nil {
		return 0, err
	}
	err = x.write(t, func() error {
		wanted, err := t.readIDs(ids)
		if err != nil {
			return err
		}
		var holes []int64
		slots := x.find()
		for _, id := range wanted {
			if slot, found := slots[id]; found {
				holes = append(holes, int64(slot))
			}
		}
		slices.Sort(holes)
		holes = slices.Compact(holes)
		if removed = int64(len(holes)); removed == 0 {
			return nil
		}
		return x.kind.remove(t, holes)
	})
	return removed, err
}

func (x stored) remove(t *task, holes []int64) error {
	if err := x.edit(t, x.without(holes)); err != nil {
		return err
	}
	if x.size < x.rows.capacity/4-4*int64(len(x.lists)) {
		_ = x.shrink(t) // the index is whole either way
	}
	return nil
}

// without plans to fill holes, given in order, with the last vectors of their lists.
func (x *Index) without(holes []int64) change {
	e := change{end: x.end(), removed: make([]int64, len(holes))}
	for i, slot := range holes {
		e.removed[i] = x.ids[slot]
	}
	lists := slices.Clone(x.runs())
	for i := range lists {
		l := &lists[i]
		low, _ := slices.BinarySearch(holes, l.first)
		high, _ := slices.BinarySearch(holes, l.first+l.count)
		own, end := holes[low:high], l.first+l.count
		l.count -= int64(len(own))
		for last := end - 1; len(own) > 0; last-- {
			if own[len(own)-1] == last {
				own = own[:len(own)-1]
			} else {
				e.moved.add(last, own[0])
				own = own[1:]
			}
		}
		e.unused.vacate(l.first+l.count, end)
	}
	if x.trained() {
		e.lists = lists
	} else {
		e.end = lists[0].count
	}
	return e
}

// shrink gives back the memory of an index that is mostly unused.
func (x *Index) shrink(t *task) error {
	if x.trained() {
		c, err := x.arranged(t, batch{}, x.labels(), len(x.lists), true)
		return x.replace(t, c, err)
	}
	rows, err := t.allocRows(x.size * 3 / 2)
	if err != nil {
		return err
	}
	c := &contents{rows: rows, size: x.size, ids: slices.Clone(x.ids)}
	return x.replace(t, c, t.move(rows, x.rows, route{count: x.size}))
}
