package search

// change is an edit of the rows in place. Its routes apply in this order: moved, unused, added.
type change struct {
	lists                []list
	end                  int64
	moved, unused, added route
	fresh                batch
	removed              []int64
}

func (x *Index) edit(t *task, e change) error {
	next := *x.contents
	if err := t.withLists(&next, e.lists); err != nil {
		return err
	}
	var moves []func() error
	for i, r := range []route{e.moved, e.unused, e.added} {
		move, err := t.planMove(x.rows, [...]block{x.rows, x.rows, e.fresh.rows}[i], r)
		if err != nil {
			return err
		}
		moves = append(moves, move)
	}
	if err := x.commit(t); err != nil {
		return err
	}
	x.contents = &next
	x.size += e.fresh.count() - int64(len(e.removed))
	x.extend(e.end)
	for _, id := range e.removed {
		delete(x.slots, id)
	}
	for i, from := range e.moved.from {
		x.put(x.ids[from], e.moved.to[i])
	}
	for _, slot := range e.unused.to {
		x.ids[slot] = noID
	}
	for i, id := range e.fresh.ids {
		x.put(id, e.added.to[i])
	}
	x.ids = x.ids[:e.end]
	for _, move := range moves {
		if err := move(); err != nil {
			return err
		}
	}
	return nil
}

// replace makes new contents the index's.
func (x *Index) replace(t *task, c *contents, err error) error {
	if err == nil {
		err = x.commit(t)
	}
	if err == nil {
		x.contents, x.slots = c, nil
	}
	return err
}
