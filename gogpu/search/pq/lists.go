package pq

import (
	"context"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// PageSlots is the number of records in a page. Slot s is record s%PageSlots of page s/PageSlots.
const PageSlots = 64

// list is records in pages, of which only the last may have room.
type list struct {
	pages []int32
	count int64
}

func (l *list) slot(i int64) int32 { return l.pages[i/PageSlots]*PageSlots + int32(i%PageSlots) }

// Lists keeps records in pages, so that a list grows without moving. A change is made on a Clone, either by Append or by
// Drop, and is not seen by those who scan the original meanwhile.
type Lists struct {
	words     int64 // in a record
	lists     []list
	addresses []uintptr // of each page
	owners    []int32   // the list of each page that is in use
	free      []int32
	size      int64

	table, starts uintptr // as Publish left them
}

// NewLists returns empty ones.
func NewLists(s *Shape) *Lists {
	return &Lists{words: s.RecordBytes() / 4, lists: make([]list, s.Lists)}
}

// Clone shares the pages.
func (l *Lists) Clone() *Lists {
	c := *l
	c.lists, c.free = slices.Clone(l.lists), slices.Clone(l.free)
	return &c
}

// Slots counts those in use and the others.
func (l *Lists) Slots() int64 { return int64(len(l.addresses)) * PageSlots }

// ListOf names the list of a slot that is in use.
func (l *Lists) ListOf(slot int32) int32 { return l.owners[slot/PageSlots] }

// Counts returns the length of each list.
func (l *Lists) Counts() []int64 {
	counts := make([]int64, len(l.lists))
	for i, own := range l.lists {
		counts[i] = own.count
	}
	return counts
}

// Used returns the slots in use, in the order of the lists.
func (l *Lists) Used() []int32 {
	slots := make([]int32, 0, l.size)
	for _, own := range l.lists {
		for i := range own.count {
			slots = append(slots, own.slot(i))
		}
	}
	return slots
}

// Append takes a slot at the end of each label's list. If it needs memory, it also takes enough for the `later`
// records that are about to follow.
func (l *Lists) Append(op string, labels []int32, later int64, alloc Alloc) ([]int32, error) {
	slots, places, needed := make([]int32, len(labels)), make([]int32, len(labels)), int64(-len(l.free))
	for i, label := range labels {
		own := &l.lists[label]
		if places[i] = int32(own.count); own.count%PageSlots == 0 {
			needed++
		}
		own.count++
	}
	if needed > 0 {
		have := int64(len(l.addresses))
		room := scan.MaxRows/PageSlots - have
		if needed > room {
			return nil, fault.Value.Errorf("%s: an index has room for at most %d vectors, with those that pad its lists", op, scan.MaxRows)
		}
		if err := l.grow(min(room, max(needed+max(0, later/PageSlots-int64(len(l.lists))), have/64)), alloc); err != nil {
			return nil, err
		}
	}
	for i, label := range labels {
		own := &l.lists[label]
		if places[i]%PageSlots == 0 {
			page := l.free[len(l.free)-1]
			own.pages, l.free, l.owners[page] = append(own.pages, page), l.free[:len(l.free)-1], label
		}
		slots[i] = own.slot(int64(places[i]))
	}
	l.size += int64(len(labels))
	return slots, nil
}

func (l *Lists) grow(pages int64, alloc Alloc) error {
	pageBytes := 4 * l.words * PageSlots
	at, err := alloc(pages * pageBytes)
	if err != nil {
		return err
	}
	last := int64(len(l.addresses)) + pages - 1
	for i := range pages {
		l.addresses, l.owners, l.free = append(l.addresses, at+uintptr(i*pageBytes)), append(l.owners, 0), append(l.free, int32(last-i))
	}
	return nil
}

// Drop gives up slots, which are in order. The records in `from` must then move to `to`, and no longer are in `left`.
func (l *Lists) Drop(holes []int64) (from, to, left []int32) {
	counts := make(map[int32]int64)
	for _, hole := range holes {
		counts[l.ListOf(int32(hole))]++
	}
	survivors, leaving := make(map[int32][]int32, len(counts)), make(map[int32]bool, len(holes))
	for label, count := range counts {
		own := &l.lists[label]
		for i := own.count - count; i < own.count; i++ {
			slot := own.slot(i)
			if _, hole := slices.BinarySearch(holes, int64(slot)); hole {
				leaving[slot] = true
			} else {
				survivors[label] = append(survivors[label], slot)
			}
			left = append(left, slot)
		}
		own.count -= count
		pages := dispatch.CeilDiv(own.count, PageSlots)
		own.pages, l.free = own.pages[:pages], append(l.free, own.pages[pages:]...)
	}
	for _, hole := range holes {
		if label := l.ListOf(int32(hole)); !leaving[int32(hole)] {
			from, to, survivors[label] = append(from, survivors[label][0]), append(to, int32(hole)), survivors[label][1:]
		}
	}
	l.size -= int64(len(holes))
	return from, to, left
}

// pageEntry is the Page of pq_layout.cuh.
type pageEntry struct {
	address          uintptr
	firstSlot, count int32
}

// Publish makes the table through which a GPU finds the pages. It must follow every change.
func (l *Lists) Publish(ctx context.Context, t *dispatch.Target, alloc Alloc) error {
	if t.GPU == nil {
		return nil
	}
	table, starts := make([]pageEntry, 0, len(l.addresses)-len(l.free)), make([]int32, len(l.lists)+1)
	for i, own := range l.lists {
		for j, page := range own.pages {
			table = append(table, pageEntry{l.addresses[page], page * PageSlots, int32(min(PageSlots, own.count-int64(j)*PageSlots))})
		}
		starts[i+1] = int32(len(table))
	}
	if err := layOut(alloc, piece{&l.table, 16 * int64(len(table))}, piece{&l.starts, 4 * int64(len(starts))}); err != nil {
		return err
	}
	if err := dispatch.Send(ctx, t, l.table, table); err != nil {
		return err
	}
	return dispatch.Send(ctx, t, l.starts, starts)
}

// Route is the places of some slots, on the target.
type Route struct {
	places       uintptr
	count, words int64
}

// Route does all that can fail before a move. It uses 8 bytes of `room` for each slot.
func (l *Lists) Route(ctx context.Context, t *dispatch.Target, slots []int32, room uintptr) (Route, error) {
	places := make([]uintptr, len(slots))
	for i, slot := range slots {
		places[i] = l.addresses[slot/PageSlots] + uintptr(4*(slot%PageSlots))
	}
	if t.GPU != nil {
		if _, err := moveKernel.On(t.GPU, struct{}{}); err != nil {
			return Route{}, err
		}
	}
	return Route{room, int64(len(slots)), l.words}, dispatch.Send(ctx, t, room, places)
}

// Load copies the slots to dense records.
func (r Route) Load(t *dispatch.Target, records uintptr) error { return r.move(t, records, false) }

// Store copies dense records to the slots.
func (r Route) Store(t *dispatch.Target, records uintptr) error { return r.move(t, records, true) }

func (r Route) move(t *dispatch.Target, records uintptr, toPages bool) error {
	if t.GPU != nil && r.count > 0 {
		return moveKernel.Launch(t, struct{}{}, dispatch.Flat(r.count*r.words), int64(records), int64(r.places), r.count, r.words, when(toPages, 1))
	}
	places := tensor.Slice[uintptr](r.places, r.count)
	return eachRow(context.Background(), r.count, func(row int64) {
		record, paged := tensor.Slice[uint32](records+uintptr(4*row*r.words), r.words), tensor.Slice[uint32](places[row], (r.words-1)*PageSlots+1)
		for w := range record {
			if toPages {
				paged[w*PageSlots] = record[w]
			} else {
				record[w] = paged[w*PageSlots]
			}
		}
	})
}
