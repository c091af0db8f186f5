package search

import (
	"io"

	"gogpu/gogpu/device/cuda"
)

// A Flat or IVFFlat index has the same file however many shards it has. For the other kinds, the header has one for each
// shard, and the sections are the shards', one after another.

func (x *sharded) summarise(h *header) {
	if x.asOne() {
		x.stored.summarise(h)
		return
	}
	for _, shard := range x.shards {
		h.Shards = append(h.Shards, shard.header())
	}
}

func (x *sharded) save(t *task, sections io.Writer) error {
	if !x.asOne() {
		for number := range x.shards {
			if err := x.only(t, number, func(m *member) error { return m.shard.kind.save(m.task, sections) }); err != nil {
				return err
			}
		}
		return nil
	}
	numbers, places := make([]int64, 0, int64(len(x.lists))+x.size), make([]place, 0, x.size)
	centroids := counting(0, int64(len(x.lists)))
	for _, l := range x.lists {
		numbers = append(numbers, l.count)
	}
	for i := range x.runs() {
		for number, shard := range x.shards {
			l := shard.runs()[i]
			numbers = append(numbers, shard.ids[l.first:l.first+l.count]...)
			for slot := range l.count {
				places = append(places, place{int32(number), int32(l.first + slot)})
			}
		}
	}
	if _, err := sections.Write(cuda.BytesOf(numbers)); err != nil {
		return err
	}
	err := x.only(t, 0, func(m *member) error {
		write, err := m.rowWriter(sections, int64(len(centroids)))
		if err != nil {
			return err
		}
		return m.gather(m.shard.centroids, centroids, write)
	})
	if err != nil {
		return err
	}
	write, err := t.rowWriter(sections, x.size)
	if err != nil {
		return err
	}
	return x.collect(t, places, write)
}

// only runs work for one shard.
func (x *sharded) only(t *task, number int, work func(*member) error) error {
	return (&team{call: t}).join(number, x.shards[number], func(m *member) error {
		return m.shard.perform(m.task, func() error { return work(m) })
	})
}
