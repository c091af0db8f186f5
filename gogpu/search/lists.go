package search

import (
	"slices"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/scan"
)

// Lists grow as slices do. One that is full moves to the free slots at the end of the rows, with room for a quarter
// more. When those run out, all are laid out afresh, with a quarter as many free slots again. So an added vector is
// copied a bounded number of times on average, in whatever order the vectors come.
func roomFor(count int64) int64 { return count + count/4 + 4 }

// arranged copies the index and a batch into new rows, one list after another. The labels give the list of each vector:
// first of the index's, in the order of used, and then of the batch's.
func (x *Index) arranged(t *task, fresh batch, labels []int32, count int, roomy bool) (*contents, error) {
	c := &contents{size: x.size + fresh.count(), centroids: x.centroids}
	lists := make([]list, count)
	for _, label := range labels {
		lists[label].capacity++
	}
	var end int64
	for i := range lists {
		if lists[i].first = end; roomy {
			lists[i].capacity = roomFor(lists[i].capacity)
		}
		end += lists[i].capacity
	}
	wanted := end
	if roomy {
		wanted += c.size / 4
	}
	var err error
	if c.rows, err = t.allocRoomy(end, wanted); err != nil {
		if roomy && (end > scan.MaxRows || fault.KindOf(err) == fault.OutOfMemory) {
			return x.arranged(t, fresh, labels, count, false)
		}
		return nil, err
	}
	from, to := x.used(), make([]int32, len(labels))
	c.ids = slices.Repeat([]int64{noID}, int(end))
	for i, label := range labels {
		l := &lists[label]
		to[i] = int32(l.first + l.count)
		if l.count++; i < len(from) {
			c.ids[to[i]] = x.ids[from[i]]
		} else {
			c.ids[to[i]] = fresh.ids[i-len(from)]
		}
	}
	var unused route
	for _, l := range lists {
		unused.vacate(l.first+l.count, l.first+l.capacity)
	}
	if err := t.move(c.rows, x.rows, route{count: x.size, from: from, to: to[:x.size]}); err != nil {
		return nil, err
	}
	if err := t.move(c.rows, fresh.rows, route{count: fresh.count(), to: to[x.size:]}); err != nil {
		return nil, err
	}
	if err := t.move(c.rows, c.rows, unused); err != nil {
		return nil, err
	}
	return c, t.withLists(c, lists)
}

// labels gives the list of each vector, in the order of used.
func (c *contents) labels() []int32 {
	labels := make([]int32, 0, c.size)
	for i, l := range c.lists {
		for range l.count {
			labels = append(labels, int32(i))
		}
	}
	return labels
}

// insert puts a batch into the lists of a trained index.
func (x *Index) insert(t *task, fresh batch) error {
	labels, err := t.assign(x.centroids, int64(len(x.lists)), t.withBatch(nil, fresh))
	if err != nil {
		return err
	}
	lists, end := slices.Clone(x.lists), x.end()
	for _, label := range labels {
		lists[label].count++
	}
	for i := range lists {
		if l := &lists[i]; l.count > l.capacity {
			l.first, l.capacity = end, roomFor(l.count)
			end += l.capacity
		}
	}
	if end > x.rows.capacity {
		// One large add is likely to be the only one, so it gets no more room than it needs.
		c, err := x.arranged(t, fresh, append(x.labels(), labels...), len(lists), fresh.count() <= x.size)
		return x.replace(t, c, err)
	}
	var moved, unused route
	next := make([]int64, len(lists))
	for i, l := range lists {
		old := x.lists[i]
		if next[i] = l.first + old.count; l.capacity != old.capacity {
			for j := range old.count {
				moved.add(old.first+j, l.first+j)
			}
			unused.vacate(old.first, old.first+old.count)
			unused.vacate(l.first+l.count, l.first+l.capacity)
		}
	}
	added := route{count: fresh.count(), to: make([]int32, len(labels))}
	for i, label := range labels {
		added.to[i] = int32(next[label])
		next[label]++
	}
	return x.edit(t, change{lists: lists, end: end, moved: moved, unused: unused, added: added, fresh: fresh})
}
