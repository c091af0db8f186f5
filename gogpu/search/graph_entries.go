package search

import (
	"math"
	"math/rand/v2"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search/walk"
	"gogpu/gogpu/tensor"
)

// spread draws a node from each of `count` equal stretches.
func spread(first, end, count int64, seed uint64) []int32 {
	random, nodes := rand.New(rand.NewPCG(seed, uint64(first))), make([]int32, count)
	for i := range count {
		low, high := i*(end-first)/count, (i+1)*(end-first)/count
		nodes[i] = int32(first + low + random.Int64N(high-low))
	}
	return nodes
}

// chooseEntries makes sure that searches can reach the linked nodes from `first` on.
//
// Clusters that lie apart have no links between them, so each needs an entry, and only the data says how many there are.
// So it searches for ever larger samples of the nodes, and adds an entry beside each that it does not come near.
func (x *graphed) chooseEntries(t *task, d *draft, first int64) error {
	const firstSample, enough, tolerated = 64, 8192, 0.001
	count := d.linked - first
	added := spread(first, d.linked, min(count, 1+int64(math.Sqrt(float64(d.linked)))*count/d.linked), 0)
	for tried, size := int64(0), max(firstSample, int64(len(added))); ; size *= 2 {
		d.entries = slices.Compact(slices.Sorted(slices.Values(slices.Concat(d.entries, added))))
		if err := d.listStarts(t); err != nil {
			return err
		}
		// Each entry costs every search a score.
		room := d.linked/16 - int64(len(d.entries))
		settled := tried >= 2*enough && float64(len(added)) <= tolerated*float64(size/2)
		if size = min(size, count/2-tried); size <= 0 || room <= 0 || settled {
			return nil
		}
		lost, err := x.lost(t, d, spread(first, d.linked, size, uint64(tried+1)))
		if err != nil {
			return err
		}
		added, tried = lost[:min(int64(len(lost)), room)], tried+size
	}
}

// lost searches for some nodes. For each whose search finds neither it nor any of its links, it returns the first of those.
// Under an inner product, that is a better match for the node than the node itself may be.
func (x *graphed) lost(t *task, d *draft, nodes []int32) (lost []int32, err error) {
	const beam = 32
	found := []int64{}
	err = x.searchFor(t, d, nodes, beam, beam, func(t *task, first int64, p plan) error {
		some := nodes[first : first+p.count()]
		links, err := x.linksOf(t, d, some)
		if err != nil {
			return err
		}
		found = slices.Grow(found[:0], len(some)*beam)[:len(some)*beam]
		if err := dispatch.Fetch(t.ctx, &t.Target, found, p.ids); err != nil {
			return err
		}
		for i, node := range some {
			own := links[i*int(x.options.Degree):][:x.options.Degree]
			near := func(id int64) bool { return id != noID && (id == int64(node) || slices.Contains(own, int32(id))) }
			if !slices.ContainsFunc(found[i*beam:][:beam], near) {
				if own[0] != walk.None {
					node = own[0]
				}
				lost = append(lost, node)
			}
		}
		return nil
	})
	return lost, err
}

// searchFor walks a draft for some of its own nodes, a piece at a time. The ids in the results are nodes.
func (x *graphed) searchFor(t *task, d *draft, nodes []int32, k, beam int64, use func(t *task, first int64, p plan) error) error {
	p := plan{rows: d.rows, k: k, candidates: beam}
	p.rows.ids = 0
	return x.dense(t, d.rows, nodes, func(t *task, first int64, queries tensor.Tensor) error {
		p.queries = queries
		if err := t.allocResults(&p, p.count()); err != nil {
			return err
		}
		if _, err := x.walk(t, d, p); err != nil {
			return err
		}
		return use(t, first, p)
	})
}

// linksOf copies the links of some nodes to the host.
func (x *graphed) linksOf(t *task, d *draft, nodes []int32) ([]int32, error) {
	links := make([]int32, int64(len(nodes))*x.options.Degree)
	room, err := t.alloc(int64(len(links)) * 4)
	if err != nil {
		return nil, err
	}
	if err := t.moveLines(room.values, d.links.values, x.linkBytes(), routeFrom(nodes)); err != nil {
		return nil, err
	}
	return links, dispatch.Fetch(t.ctx, &t.Target, links, room.values)
}
