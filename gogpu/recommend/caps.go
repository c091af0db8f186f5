package recommend

import (
	"cmp"
	"slices"
)

// caps counts the picks in each category. An item counts in all of its own, and one that has none is never refused.
type caps struct {
	*categories
	most    int32 // 0 for no cap
	counts  []int32
	touched []int32
	// refused says that a category has been filled.
	refused bool
	// plan, if set, is sets that fit beside the picks, and are enough for the places that are left.
	plan *plan
}

func (c *caps) begin(all *categories, most int) {
	for _, path := range c.touched {
		c.counts[path] = 0
	}
	c.categories, c.most, c.touched, c.refused, c.plan = all, int32(most), c.touched[:0], false, nil
	if most > 0 && c.counts == nil {
		c.counts = make([]int32, len(all.paths))
	}
}

func (c *caps) fits(set int32) bool {
	for _, path := range c.sets[set] {
		if c.counts[path] >= c.most {
			return false
		}
	}
	return true
}

func (c *caps) add(set, count int32) {
	for _, path := range c.sets[set] {
		c.counts[path] += count
	}
}

func (c *caps) admitsSet(set int32) bool {
	return c.fits(set) && (c.plan == nil || c.without(set) >= 0)
}

func (c *caps) admits(row int32) bool { return c.most == 0 || c.admitsSet(c.setOf[row]) }

// binding reports whether caps may now refuse an item.
func (c *caps) binding() bool { return c.refused || c.plan != nil }

// openRows lists those of some rows that are admitted, in `room`. With nil, it tries all `count`.
func (c *caps) openRows(room, rows []int32, count int) []int32 {
	var open []uint8 // a number, so that the loop has no branch to mispredict
	if c.binding() {
		open = make([]uint8, len(c.sets))
		for set := range open {
			if c.admitsSet(int32(set)) {
				open[set] = 1
			}
		}
	}
	if rows != nil {
		count = len(rows)
	}
	room, kept := resized(room, count), 0
	for i := range count {
		row := int32(i)
		if rows != nil {
			row = rows[i]
		}
		if room[kept] = row; open == nil {
			kept++
		} else {
			kept += int(open[c.setOf[row]])
		}
	}
	return room[:kept]
}

func (c *caps) take(row int32) {
	if c.most == 0 {
		return
	}
	set := c.setOf[row]
	if c.plan != nil {
		c.plan.reserve(c, c.plan.sets[c.without(set)], -1)
	}
	c.add(set, 1)
	c.touched = append(c.touched, c.sets[set]...)
	c.refused = c.refused || !c.fits(set)
}

// plan holds room in the categories for the places that are still to fill.
type plan struct {
	sets     []int32         // that have a place, each once
	places   map[int32]int32 // for each set
	reserved []int32         // for each path
}

func (p *plan) reserve(c *caps, set, count int32) {
	if p.places[set] == 0 {
		p.sets = append(p.sets, set)
	}
	if p.places[set] += count; p.places[set] == 0 {
		p.sets = slices.DeleteFunc(p.sets, func(other int32) bool { return other == set })
	}
	for _, path := range c.sets[set] {
		p.reserved[path] += count
	}
}

// without returns a place in the plan that an item of this set could take instead, or -1. A set takes its own place
// first, so the plan never needs more items of a set than are left.
func (c *caps) without(set int32) int {
	if own := slices.Index(c.plan.sets, set); own >= 0 {
		return own
	}
	return slices.IndexFunc(c.plan.sets, func(other int32) bool {
		return !slices.ContainsFunc(c.sets[set], func(path int32) bool {
			return c.counts[path]+c.plan.reserved[path] >= c.most && !slices.Contains(c.sets[other], path)
		})
	})
}

// fillByPlan mends a ranking that came up short because its picks, having several categories each, used up room
// that more items could have shared. It finds items enough that fit together, and ranks again, taking only those
// that leave room for the rest.
func (k *ranker) fillByPlan() error {
	c := &k.caps
	if !slices.ContainsFunc(k.picks, func(r Result) bool { return len(c.of(r.Row)) > 1 }) {
		return nil // then no choice could have been better
	}
	p := packer{caps: c, wanted: k.k, most: len(k.picks), stock: make([]int32, len(c.sets))}
	c.begin(c.categories, k.cap)
	err := k.r.slow.run(k.ctx, func() error {
		rows, err := k.r.scan(k.ctx, k.qualifies)
		for _, row := range rows {
			p.stock[c.setOf[row]]++
		}
		p.pack()
		return err
	})
	if err != nil || p.best == nil {
		return err
	}
	c.plan = &plan{places: map[int32]int32{}, reserved: make([]int32, len(c.paths))}
	for _, set := range p.best {
		c.plan.reserve(c, set, 1)
	}
	k.k, k.hits, k.complete = len(p.best), nil, false
	return k.fill()
}

// packSteps bounds the search for a plan, since packing sets is NP-hard.
const packSteps = 1 << 20

// packer searches for the most items that fit under the caps, trying first those with the fewest categories, and
// among them those that the fewest others compete with.
type packer struct {
	*caps
	wanted, most, steps int
	stock               []int32 // of items that qualify, for each set
	order, chosen, best []int32
}

func (p *packer) pack() {
	demand, crowding, room := make([]int, len(p.paths)), make([]int, len(p.sets)), 0
	for set, stock := range p.stock {
		if stock > 0 {
			p.order = append(p.order, int32(set))
			for _, path := range p.sets[set] {
				demand[path] += int(min(stock, p.caps.most))
			}
		}
	}
	for _, set := range p.order {
		for _, path := range p.sets[set] {
			crowding[set] += demand[path]
		}
	}
	for _, items := range demand {
		room += min(items, int(p.caps.most))
	}
	slices.SortStableFunc(p.order, func(a, b int32) int {
		return cmp.Or(cmp.Compare(len(p.sets[a]), len(p.sets[b])), cmp.Compare(crowding[a], crowding[b]))
	})
	p.steps = packSteps + len(p.order)
	p.extend(0, room)
}

// extend adds sets from a place in the order on. Room is what the categories have left in all.
func (p *packer) extend(from, room int) {
	defer func() {
		if len(p.chosen) > p.most {
			p.best, p.most = slices.Clone(p.chosen), len(p.chosen)
		}
	}()
	for i := from; i < len(p.order) && max(p.most, len(p.chosen)) < p.wanted && p.steps > 0; i++ {
		set := p.order[i]
		size := len(p.sets[set])
		if p.steps--; size > 0 && len(p.chosen)+room/size <= p.most {
			return
		} else if p.stock[set] == 0 || !p.fits(set) {
			continue
		}
		p.stock[set]--
		p.add(set, 1)
		p.chosen = append(p.chosen, set)
		p.extend(i, room-size)
		p.chosen = p.chosen[:len(p.chosen)-1]
		p.add(set, -1)
		p.stock[set]++
	}
}
