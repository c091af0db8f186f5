package search

import (
	"slices"

	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// noID marks an unused slot, and an unfilled place in a result.
const noID = -1

// list is a run of slots, of which the first `count` are in use.
type list struct{ first, count, capacity int64 }

// contents is where an index's vectors are. Until it is trained they fill the first slots of its rows. After that
// they are in lists, with unused slots between.
type contents struct {
	rows block
	size int64
	// ids mirrors those of the rows, up to the end of the last list.
	ids []int64

	lists     []list
	centroids block
	spans     block // the lists, as the GPU reads them
	reach     scan.Reach
	shortest  []int64 // at i, the vectors in the i+1 shortest lists
}

func (c *contents) trained() bool { return len(c.lists) > 0 }

// end is the number of slots that a search of everything must look at.
func (c *contents) end() int64 { return int64(len(c.ids)) }

// runs are the slots in use, in the order of the lists.
func (c *contents) runs() []list {
	if c.trained() {
		return c.lists
	}
	return []list{{0, c.size, c.rows.capacity}}
}

// used lists the slots in use, in the order of the lists.
func (c *contents) used() []int32 {
	slots := make([]int32, 0, c.size)
	for _, l := range c.runs() {
		for slot := range l.count {
			slots = append(slots, int32(l.first+slot))
		}
	}
	return slots
}

// extend adds unused slots to the mirror of the ids.
func (c *contents) extend(end int64) {
	for c.end() < end {
		c.ids = append(c.ids, noID)
	}
}

// parts views the vectors in use, in the order of the lists.
func (t *task) parts(c *contents) (parts []tensor.Tensor) {
	for _, l := range c.runs() {
		if l.count > 0 {
			parts = append(parts, t.view(t.from(c.rows, l.first), l.count))
		}
	}
	return parts
}

// withLists fills in c's lists, and the forms of them that the GPU needs.
func (t *task) withLists(c *contents, lists []list) (err error) {
	c.lists, c.shortest = lists, make([]int64, len(lists))
	for i, l := range lists {
		c.shortest[i] = l.count
	}
	slices.Sort(c.shortest)
	for i := 1; i < len(lists); i++ {
		c.shortest[i] += c.shortest[i-1]
	}
	if t.GPU == nil || len(lists) == 0 {
		return nil
	}
	spans := make([]scan.Span, len(lists))
	for i, l := range lists {
		spans[i] = scan.Span{First: int32(l.first), Count: int32(l.count)}
	}
	c.reach = scan.ReachOf(spans)
	c.spans, err = upload(t, spans)
	return err
}
