package search

import (
	"slices"

	"gogpu/gogpu/search/walk"
)

// linkWaiting links a draft's last nodes into a copy of its graph, a group at a time. The nodes of a group are entries
// while their neighbours are sought, so they find each other too.
func (x *graphed) linkWaiting(t *task, d *draft) (err error) {
	old, size, group := d.links, d.size, int64(mostWaiting)
	if t.GPU != nil {
		group *= 16
	}
	if d.links, err = t.alloc(size * x.linkBytes()); err != nil {
		return err
	}
	if err := t.moveLines(d.links.values, old.values, x.linkBytes(), route{count: d.linked}); err != nil {
		return err
	}
	w := walk.Weave{Graph: x.graph(d)}
	near, err := t.alloc(min(group, size-d.linked) * w.NearBytes())
	if err != nil {
		return err
	}
	if w.Offers, err = t.zeros(size * w.OfferBytes()); err != nil {
		return err
	}
	for w.Near = near.values; d.linked < size; {
		d.size = min(size, d.linked+group)
		w.Linked, w.End = d.linked, d.size
		if err := d.listStarts(t); err != nil {
			return err
		}
		err := x.searchFor(t, d, counting(w.Linked, w.End), w.Neighbours(), max(leastBeam, w.Neighbours()*3/2), func(t *task, first int64, p plan) error {
			return w.Note(&t.Target, p.ids, 0, w.Linked+first, p.count())
		})
		if err != nil {
			return err
		}
		if err := w.Finish(t.ctx, &t.Target); err != nil {
			return err
		}
		d.linked = d.size
		if err := x.chooseEntries(t, d, w.Linked); err != nil {
			return err
		}
	}
	return nil
}

func (x *graphed) remove(t *task, holes []int64) (err error) {
	if x.linked == 0 {
		return x.stored.remove(t, holes)
	}
	e, life := x.without(holes), x.trainAfter-int64(len(holes))
	if life <= 0 || e.end == 0 {
		var built bool
		if built, life, err = x.rebuildWithout(t, e); built || err != nil {
			return err
		}
	}
	d := x.current()
	if d.linked < d.size {
		if err := x.linkWaiting(t, &d); err != nil {
			return err
		}
	}
	if err := x.mend(t, &d, holes, e); err != nil {
		return err
	}
	if err := x.edit(t, e); err != nil {
		return err
	}
	x.network, x.trainAfter = d.network, life
	return nil
}

// rebuildWithout replaces the index with a copy of what a removal leaves, which also gives back its spare memory.
// Its results are those of rebuild.
func (x *graphed) rebuildWithout(t *task, e change) (built bool, life int64, err error) {
	d, c := draft{size: e.end}, &contents{size: e.end, ids: make([]int64, e.end)}
	from := counting(0, d.size)
	for i, slot := range e.moved.to {
		from[slot] = e.moved.from[i]
	}
	for i, slot := range from {
		c.ids[i] = x.ids[slot]
	}
	built, life, err = t.rebuild(d.size, func() (err error) {
		if d.size == 0 {
			return nil
		}
		if d.rows, err = t.allocRows(d.size); err != nil {
			return err
		}
		if err := t.move(d.rows, x.rows, routeFrom(from)); err != nil {
			return err
		}
		return x.build(t, &d)
	})
	if c.rows = d.rows; built {
		if err = x.replace(t, c, nil); err == nil {
			x.network, x.trainAfter = d.network, life
		}
	}
	return built, life, err
}

// mend gives a draft, whose nodes are all linked, the network that it will have after a removal.
func (x *graphed) mend(t *task, d *draft, holes []int64, e change) error {
	fates := make([]int32, d.size)
	for _, slot := range holes {
		fates[slot] = -1
	}
	for i, slot := range e.moved.from {
		fates[slot] = e.moved.to[i] + 1
	}
	entries, err := x.survivors(t, d, fates)
	if err != nil {
		return err
	}
	onDevice, err := upload(t, fates)
	if err != nil {
		return err
	}
	mended, err := t.alloc(e.end * x.linkBytes())
	if err != nil {
		return err
	}
	graph := x.graph(d)
	if err := graph.Mend(t.ctx, &t.Target, mended.values, onDevice.values); err != nil {
		return err
	}
	d.size, d.network = e.end, network{links: mended, linked: e.end, entries: entries}
	return d.listStarts(t)
}

// survivors renumbers the entries. One that goes passes its place to the nearest node that stays, which is sought through
// those that go: it may be all that leads to what is left of a cluster.
func (x *graphed) survivors(t *task, d *draft, fates []int32) ([]int32, error) {
	const mostHops = 3
	var entries []int32
	var fronts [][]int32 // for each entry without an heir, the nodes whose links are next
	for _, node := range d.entries {
		if fates[node] < 0 {
			fronts = append(fronts, []int32{node})
		} else {
			entries = append(entries, walk.Renumbered(fates, node))
		}
	}
	stays := func(node int32) bool { return walk.Renumbered(fates, node) != walk.None }
	seen := map[int32]bool{walk.None: true}
	for hop := 0; hop < mostHops && len(fronts) > 0; hop++ {
		links, err := x.linksOf(t, d, slices.Concat(fronts...))
		if err != nil {
			return nil, err
		}
		var next [][]int32
		for _, front := range fronts {
			own := links[:len(front)*int(x.options.Degree)]
			links = links[len(own):]
			if i := slices.IndexFunc(own, stays); i >= 0 {
				entries = append(entries, walk.Renumbered(fates, own[i]))
				continue
			}
			var onward []int32
			for _, node := range own {
				if !seen[node] && len(onward) < walk.MaxDegree {
					seen[node], onward = true, append(onward, node)
				}
			}
			if len(onward) > 0 {
				next = append(next, onward)
			}
		}
		fronts = next
	}
	if len(entries) == 0 {
		return []int32{0}, nil
	}
	slices.Sort(entries)
	return slices.Compact(entries), nil
}
