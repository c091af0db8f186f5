package search

import (
	"bytes"
	"io"
	"slices"
	"sort"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// A Flat or IVFFlat index has the same file however many shards it has. For the other kinds, the header has one for each
// shard, and the sections are the shards', one after another.

func (x *sharded) summarise(h *header) {
	if x.whole() {
		x.stored.summarise(h)
		return
	}
	for _, shard := range x.shards {
		h.Shards = append(h.Shards, shard.header())
	}
}

func (x *sharded) save(t *task, sections io.Writer) error {
	if !x.whole() {
		for number := range x.shards {
			if err := x.only(t, number, func(m *member) error { return m.shard.kind.save(m.task, sections) }); err != nil {
				return err
			}
		}
		return nil
	}
	numbers, places := make([]int64, 0, int64(len(x.lists))+x.size), make([]place, 0, x.size)
	var centroids []int32
	for i, l := range x.lists {
		numbers, centroids = append(numbers, l.count), append(centroids, int32(i))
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

// indexFor returns an empty index that can take a file. Shards that trained on their own stay apart, and take the
// devices in turn.
func indexFor(op string, h header, devices []int) (*Index, error) {
	saved, whole := len(h.Shards), h.Kind == Flat || h.Kind == IVFFlat
	switch {
	case saved == 1 || saved > dispatch.MaxDevices || saved > 0 && whole:
		return nil, fault.Value.Errorf("%s is damaged: its header has impossible shards", op)
	case !whole && len(devices) > max(saved, 1):
		return nil, fault.Value.Errorf("%s holds an index of the kind %q, which cannot be split further: expected no more devices than the %d "+
			"that it was built on, got %d", op, h.Kind, max(saved, 1), len(devices))
	case saved > 0 && len(devices) == 0:
		devices = []int{dispatch.Auto}
	}
	if saved > 0 {
		devices = slices.Repeat(devices, saved)[:saved]
	}
	x, err := newIndex(op, h.Options, devices)
	if err != nil || saved == 0 {
		return x, err
	}
	shards := x.kind.(*sharded).shards //nolint:errcheck // it has several devices
	for i, own := range h.Shards {
		if _, err := own.format(op); err != nil || own.Kind != h.Kind || own.Metric != h.Metric || own.DType != h.DType || own.Dim != h.Dim || own.Shards != nil {
			return nil, fault.Value.Errorf("%s is damaged: its shards differ", op)
		}
		if shards[i], err = newIndex(op, own.Options, devices[i:i+1]); err != nil {
			return nil, err
		}
	}
	return x, nil
}

func (x *sharded) fileBytes(h header) (length int64, ok bool) {
	if h.Shards == nil {
		return x.shards[0].kind.fileBytes(h)
	}
	size := int64(0)
	for i, own := range h.Shards {
		bytes, ok := x.shards[i].sectionBytes(own)
		if !ok {
			return 0, false
		}
		length, size = length+bytes, size+own.Size
	}
	return length, size == h.Size
}

func (x *sharded) restore(t *task, h header, sections *io.SectionReader) (err error) {
	headers, parts := h.Shards, make([]*io.SectionReader, len(x.shards))
	file, at, _ := sections.Outer()
	for i, own := range headers {
		length, _ := x.shards[i].kind.fileBytes(own)
		parts[i], at = io.NewSectionReader(file, at, length), at+length
	}
	if headers == nil {
		if headers, parts, err = x.split(t.Op, h, sections); err != nil {
			return err
		}
	}
	err = x.change(t, func(m *member) error { return m.shard.kind.restore(m.task, headers[m.number], parts[m.number]) }, x.listIDs)
	if _, twice := repeated(x.ids); err == nil && (twice || x.size > 0 && slices.Max(x.ids) >= h.NextID) {
		err = fault.Value.Errorf("%s is damaged: its ids are repeated or out of range", t.Op)
	}
	if x.nextID, x.trainAfter = h.NextID, h.TrainAfter; err != nil {
		x.drop()
	}
	return err
}

// listIDs follows the filling of empty shards.
func (x *sharded) listIDs() {
	for _, shard := range x.shards {
		x.ids, x.nextID = append(x.ids, shard.ids...), max(x.nextID, shard.nextID)
	}
	x.ids = slices.DeleteFunc(x.ids, func(id int64) bool { return id == noID })
	x.size, x.slots = x.end(), nil
}

// split views the sections of one index as those of its shards, of which each gets a part of every list.
func (x *sharded) split(op string, h header, sections *io.SectionReader) (headers []header, parts []*io.SectionReader, err error) {
	counts, shards := make([]int64, h.Centroids), int64(len(x.shards))
	if err := readFull(op, io.NewSectionReader(sections, 0, 8*h.Centroids), cuda.BytesOf(counts)); err != nil {
		return nil, nil, err
	}
	if _, err := packed(op, counts, h.Size); err != nil {
		return nil, nil, err
	}
	if h.Centroids == 0 {
		counts = []int64{h.Size}
	}
	rowBytes := x.dim * x.dtype.Size()
	for shard := range shards {
		// Of the first n vectors, the shard has as many as if they had been dealt like cards.
		dealt := func(n, shard int64) int64 { return (n + shards - 1 - shard) / shards }
		own, runs, lengths, first := h, make([]list, len(counts)), make([]int64, len(counts)), int64(0)
		for i, count := range counts {
			runs[i].first = first
			for earlier := range shard + 1 {
				runs[i].first += runs[i].count
				runs[i].count = dealt(first+count, earlier) - dealt(first, earlier)
			}
			lengths[i], first = runs[i].count, first+count
		}
		own.Size, own.TrainAfter = dealt(h.Size, shard), 0
		var s splice
		s.add(bytes.NewReader(cuda.BytesOf(lengths)), 0, 8*h.Centroids)
		s.addRuns(sections, 8*h.Centroids, runs, 8)
		at := 8 * (h.Centroids + h.Size)
		s.add(sections, at, h.Centroids*rowBytes)
		s.addRuns(sections, at+h.Centroids*rowBytes, runs, rowBytes)
		headers, parts = append(headers, own), append(parts, io.NewSectionReader(&s, 0, s.length))
	}
	return headers, parts, nil
}

// splice reads pieces of files as one.
type splice struct {
	pieces []stretch
	length int64
}

type stretch struct {
	from       io.ReaderAt
	shift, end int64 // shift leads from a place in the splice to the one in `from`
}

func (s *splice) add(from io.ReaderAt, offset, length int64) {
	if length > 0 {
		s.pieces, s.length = append(s.pieces, stretch{from, offset - s.length, s.length + length}), s.length+length
	}
}

func (s *splice) addRuns(from io.ReaderAt, array int64, runs []list, itemBytes int64) {
	for _, l := range runs {
		s.add(from, array+l.first*itemBytes, l.count*itemBytes)
	}
}

func (s *splice) ReadAt(to []byte, offset int64) (read int, err error) {
	for _, p := range s.pieces[sort.Search(len(s.pieces), func(i int) bool { return s.pieces[i].end > offset }):] {
		part := to[read:][:min(int64(len(to)-read), p.end-offset)]
		n, err := p.from.ReadAt(part, offset+p.shift)
		if read, offset = read+n, offset+int64(n); read == len(to) {
			return read, nil
		} else if n < len(part) {
			return read, err
		}
	}
	return read, io.EOF
}

// assemble gives each shard a stretch of the vectors, and so of the lists.
func (x *sharded) assemble(t *task, p Parts, ids []int64) error {
	lists, err := packed(t.Op, p.Counts, int64(len(ids)))
	if err != nil {
		return err
	}
	bounds := x.shares(int64(len(ids)))
	err = t.Ordered(slices.DeleteFunc([]*dispatch.Operand{p.Vectors, p.Centroids}, func(o *dispatch.Operand) bool { return o == nil }), func() error {
		return x.change(t, func(m *member) (err error) {
			var own Parts
			first, end := bounds[m.number], bounds[m.number+1]
			for _, l := range lists {
				own.Counts = append(own.Counts, max(0, min(end, l.first+l.count)-max(first, l.first)))
			}
			if len(lists) > 0 {
				if own.Centroids, err = m.bring(*p.Centroids); err != nil {
					return err
				}
			}
			if own.Vectors, err = m.bring(rowsOf(p.Vectors, first, end)); err != nil {
				return err
			}
			m.firstRow = first
			return m.shard.assemble(m.task, own, slices.Clone(ids[first:end]))
		}, x.listIDs)
	})
	if err != nil || p.Centroids == nil || x.trained() {
		return err
	}
	centroids, err := t.storeCentroids(p.Centroids)
	if err != nil {
		return err
	}
	return x.trainAsOne(t, []tensor.Tensor{t.view(centroids, centroids.capacity)})
}
