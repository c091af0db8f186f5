package search

import (
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search/kmeans"
	"gogpu/gogpu/search/walk"
	"gogpu/gogpu/tensor"
)

const (
	// The lists only serve to find neighbours, so they need not be good.
	graphIterations = 6
	// The search for neighbours probes more lists until it finds this share of them, or has this many times the usual.
	wantedShare, mostEffort = 0.9, 8
	// A GPU may go on to this many probes in all, which take it a few seconds.
	affordableProbes = 1 << 28
)

// build gives a draft a new network, in which every node is linked.
func (x *graphed) build(t *task, d *draft) (err error) {
	d.network = network{}
	if d.links, err = t.alloc(d.size * x.linkBytes()); err != nil {
		return err
	}
	w := walk.Weave{Graph: x.graph(d), End: d.size}
	err = t.scoped(x.whole, func(t *task) error {
		near, err := t.alloc(d.size * w.NearBytes())
		if err != nil {
			return err
		}
		w.Near = near.values
		if err := t.scoped(x.whole, func(t *task) error { return x.findNeighbours(t, d, &w) }); err != nil {
			return err
		}
		if w.Offers, err = t.zeros(d.size * w.OfferBytes()); err != nil {
			return err
		}
		return w.Finish(t.ctx, &t.Target)
	})
	if err != nil {
		return err
	}
	d.linked = d.size
	return x.chooseEntries(t, d, 0)
}

func (t *task) zeros(bytes int64) (uintptr, error) {
	b, err := t.alloc(bytes)
	if err != nil {
		return 0, err
	}
	return b.values, t.Device.Zero(b.values, bytes, t.Stream)
}

// findNeighbours searches lists of the rows for each row. Queries of one list go together, so they probe much the same
// lists, and the search is bound by arithmetic.
func (x *graphed) findNeighbours(t *task, d *draft, w *walk.Weave) error {
	c, err := x.listed(t, d)
	if err != nil {
		return err
	}
	lists, p := viewOf(x.whole, c), plan{rows: c.rows, slots: d.size, k: w.Neighbours()}
	if p.probes, err = x.probesNeeded(t, lists, p); err != nil {
		return err
	}
	// Results can be far larger than short rows.
	bytes := min(chunkBytes/2, 1<<15*t.pitch)
	return x.inPieces(t, d.size, bytes, func(t *task, first, count int64) error {
		if err := t.allocResults(&p, count); err != nil {
			return err
		}
		return t.gather(c.rows, counting(first, first+count), func(within int64, queries tensor.Tensor) error {
			p.queries = queries
			if err := lists.score(t, p); err != nil {
				return err
			}
			return w.Note(&t.Target, p.ids, t.from(c.rows, first+within).ids, 0, p.count())
		})
	})
}

// listed returns a whole copy of the rows, sorted into lists, whose ids are their nodes.
func (x *graphed) listed(t *task, d *draft) (c *contents, err error) {
	c = &contents{size: d.size, ids: make([]int64, d.size)}
	lists := make([]list, defaultLists(d.size, d.size))
	labels, err := x.label(t, d, c, int64(len(lists)))
	if err != nil {
		return nil, err
	}
	for _, label := range labels {
		lists[label].capacity++
	}
	for i := 1; i < len(lists); i++ {
		lists[i].first = lists[i-1].first + lists[i-1].capacity
	}
	order := make([]int32, d.size)
	for node, label := range labels {
		l := &lists[label]
		order[l.first+l.count], c.ids[l.first+l.count] = int32(node), int64(node)
		l.count++
	}
	if c.rows, err = x.expand(t, d.rows, routeFrom(order)); err != nil {
		return nil, err
	}
	if err := dispatch.Send(t.ctx, &t.Target, c.rows.ids, c.ids); err != nil {
		return nil, err
	}
	return c, t.withLists(c, lists)
}

// label finds centroids for some contents, and returns the list of each node.
func (x *graphed) label(t *task, d *draft, c *contents, lists int64) (labels []int32, err error) {
	found, err := t.floats(lists)
	if err != nil {
		return nil, err
	}
	err = t.scoped(x.whole, func(t *task) error {
		nodes := spread(0, d.size, min(d.size, kmeans.SampleSize(lists)/2), 0)
		sample, err := x.expand(t, d.rows, routeFrom(nodes))
		if err != nil {
			return err
		}
		o := kmeans.Options{Metric: clusterings[t.metric], Iterations: graphIterations}
		return kmeans.Train(t.ctx, &t.Target, []tensor.Tensor{t.view(sample, int64(len(nodes)))}, &found, o)
	})
	if err != nil {
		return nil, err
	}
	if c.centroids, err = t.storeCentroids(&dispatch.Operand{Tensor: found, Name: "the centroids", Producer: t.Stream, Read: true}); err != nil {
		return nil, err
	}
	labels = make([]int32, d.size)
	return labels, x.inPieces(t, d.size, 1<<30, func(t *task, first, count int64) (err error) {
		rows := x.from(d.rows, first)
		if x.codes != nil {
			if rows, err = x.expand(t, rows, route{count: count}); err != nil {
				return err
			}
		}
		some, err := t.assign(c.centroids, lists, []tensor.Tensor{t.view(rows, count)})
		copy(labels[first:], some)
		return err
	})
}

// probesNeeded tries searches for a few rows. It returns 0 if they should be exact.
func (x *graphed) probesNeeded(t *task, lists *Index, p plan) (probes int64, err error) {
	count := int64(len(lists.lists))
	usual := lists.probes(0, count, lists.size)
	most := mostEffort * usual
	if t.GPU != nil {
		most = max(most, min(affordableProbes/lists.size, MaxK)/2)
	}
	sample := spread(0, lists.size, min(lists.size, 128, t.rowsIn(chunkBytes/2)), 0)
	if err := t.allocResults(&p, int64(len(sample))); err != nil {
		return 0, err
	}
	err = t.gather(p.rows, sample, func(_ int64, queries tensor.Tensor) error {
		search := func(probes int64) ([]int64, error) {
			p.queries, p.probes = queries, probes
			ids := make([]int64, p.count()*p.k)
			if err := lists.score(t, p); err != nil {
				return nil, err
			}
			return ids, dispatch.Fetch(t.ctx, &t.Target, ids, p.ids)
		}
		exact, err := search(0)
		for probes = usual; probes < min(count, most) && err == nil; probes *= 2 {
			var found []int64
			if found, err = search(probes); err == nil && shareFound(exact, found, int(p.k)) >= wantedShare {
				break
			}
		}
		return err
	})
	if probes >= count {
		probes = 0
	}
	return probes, err
}
