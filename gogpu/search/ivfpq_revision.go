package search

import (
	"slices"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search/pq"
	"gogpu/gogpu/tensor"
)

// revision is the next contents of a compressed index. It writes only to memory that no search reads.
type revision struct {
	*task
	coded
	index *compressed
	// These have been put in the lists, and so many more are coming.
	ids    []int64
	slots  []int32
	coming int64
	afresh bool // the lists have nothing else

	records, routes uintptr // room for a chunk
	staging         uintptr // pinned
}

// revise makes what `prepare` leaves the index's contents.
func (x *compressed) revise(t *task, prepare func(*revision) error) error {
	r := &revision{task: t, index: x}
	if x.coded != nil {
		r.coded = *x.coded
		r.codes = x.codes.Clone()
	} else if r.kept = (originals{rowBytes: x.dim * x.dtype.Size()}); x.rescore == fromDisk {
		r.kept.disk = &disk{folder: x.folder, chosen: x.folder == x.options.Folder}
	}
	err := prepare(r)
	if err == nil {
		err = r.codes.Publish(t.ctx, &t.Target, t.into(&r.table))
	}
	if err == nil {
		err = x.commit(t)
	}
	if err != nil {
		if x.coded == nil {
			r.kept.disk.close()
		} else {
			x.kept.trim()
		}
		return err
	}
	if next := r.coded; r.afresh {
		x.coded, x.contents, x.slots = &next, &contents{}, nil
	} else {
		x.coded = &next
	}
	x.ids = slices.Grow(x.ids, int(r.codes.Slots()-x.end()))
	x.extend(r.codes.Slots())
	for i, slot := range r.slots {
		x.put(r.ids[i], slot)
	}
	x.size += int64(len(r.slots))
	return nil
}

// into allocates one block of the index.
func (t *task) into(b *block) pq.Alloc {
	return func(bytes int64) (at uintptr, err error) {
		*b, err = t.alloc(bytes)
		return b.values, err
	}
}

func (r *revision) startAfresh() {
	r.codes, r.pages, r.places, r.afresh = pq.NewLists(&r.coder.Shape), nil, nil, true
}

// makeRoom is for the chunks that are coming.
func (r *revision) makeRoom() error {
	if r.routes != 0 {
		return nil
	}
	count := min(r.coming, r.coder.ChunkRows())
	room, err := r.alloc(count * (8 + r.coder.RecordBytes()))
	r.routes, r.records = room.values, room.values+uintptr(8*count)
	r.ids, r.slots = make([]int64, 0, r.coming), make([]int32, 0, r.coming)
	return err
}

// encode puts a chunk in the lists. Without places, its vectors are not among the originals yet.
func (r *revision) encode(rows block, ids []int64, places []int32) error {
	if err := r.makeRoom(); err != nil {
		return err
	}
	if err := dispatch.Send(r.ctx, &r.Target, rows.ids, ids); err != nil {
		return err
	}
	var labels []int32
	steps := []func() error{func() (err error) {
		labels, err = r.coder.Encode(r.ctx, &r.Target, r.records, r.scanned(rows, rows.capacity))
		return err
	}}
	if places == nil && r.index.keeps() {
		onHost, err := r.download(rows)
		if err == nil {
			places, err = r.kept.reserve(r.task, rows.capacity)
		}
		if err != nil {
			return err
		}
		// The host's cores fill new pages while the GPU encodes.
		steps = append(steps, func() error { return r.kept.write(r.task, places, onHost, r.pitch) })
	}
	if err := cpu.For(r.ctx, len(steps), int64(len(steps)), func(_ int, step int64) error { return steps[step]() }); err != nil {
		return err
	}
	return r.insert(labels, ids, places)
}

// download returns where the host can read some rows, until the next call.
func (r *revision) download(rows block) (uintptr, error) {
	if r.GPU == nil {
		return rows.values, nil
	}
	if r.staging == 0 {
		buffer, err := r.GPU.Pinned().Alloc(min(r.coming, r.coder.ChunkRows())*r.pitch, device.Legacy)
		if err != nil {
			return 0, err
		}
		r.owned, r.staging = append(r.owned, block{buffer: buffer}), buffer.Ptr()
	}
	if err := r.GPU.Copy(r.staging, rows.values, rows.capacity*r.pitch, r.Stream); err != nil {
		return 0, err
	}
	return r.staging, r.wait()
}

// insert puts the chunk of records in their lists.
func (r *revision) insert(labels []int32, ids []int64, places []int32) error {
	r.coming -= int64(len(labels))
	slots, err := r.codes.Append(r.Op, labels, r.coming, func(bytes int64) (uintptr, error) {
		r.pages = append(r.pages, block{})
		return r.into(&r.pages[len(r.pages)-1])(bytes)
	})
	if err != nil {
		return err
	}
	r.ids, r.slots = append(r.ids, ids...), append(r.slots, slots...)
	if r.index.keeps() {
		r.places = append(r.places, make([]int32, r.codes.Slots()-int64(len(r.places)))...)
		for i, slot := range slots {
			r.places[slot] = places[i]
		}
	}
	way, err := r.codes.Route(r.ctx, &r.Target, slots, r.routes)
	if err != nil {
		return err
	}
	return way.Store(&r.Target, r.records)
}

// compact copies the index's codes to as few pages as they need.
func (r *revision) compact() error {
	x := r.index
	r.startAfresh()
	r.coming = x.size
	if err := r.makeRoom(); err != nil {
		return err
	}
	for slots := range slices.Chunk(x.inUse(), int(x.shape.ChunkRows())) {
		if err := x.load(r.task, slots, r.routes, r.records); err != nil {
			return err
		}
		if err := r.insert(each(slots, x.codes.ListOf), x.idsOf(slots), x.placesOf(slots)); err != nil {
			return err
		}
	}
	return nil
}

func each[T any](slots []int32, of func(slot int32) T) []T {
	all := make([]T, len(slots))
	for i, slot := range slots {
		all[i] = of(slot)
	}
	return all
}

func (x *compressed) idsOf(slots []int32) []int64 {
	return each(slots, func(slot int32) int64 { return x.ids[slot] })
}

// placesOf is nil if there are no originals.
func (x *compressed) placesOf(slots []int32) []int32 {
	if x.coded == nil || !x.keeps() {
		return nil
	}
	return each(slots, func(slot int32) int32 { return x.places[slot] })
}

// checked hands out vectors as the index stores them, in chunks that fill their blocks. Each is valid until the next.
func (t *task) checked(vectors *dispatch.Operand, step int64, use func(first int64, rows block) error) error {
	count := vectors.Shape[0]
	rows, err := t.allocRows(min(step, count))
	for first := int64(0); first < count && err == nil; first += step {
		chunk := *vectors
		rows.capacity = min(step, count-first)
		chunk.Tensor = someRows(vectors.Tensor, first, rows.capacity)
		if err = t.ingest(rows, &chunk, first); err == nil {
			err = use(first, rows)
		}
	}
	return err
}

// held is checked, for the vectors in some slots. A trained index must have their originals.
func (x *compressed) held(t *task, all []int32, use func(slots []int32, ids []int64, rows block) error) error {
	if len(all) == 0 {
		return nil
	}
	rows, err := t.allocRows(min(x.shape.ChunkRows(), int64(len(all))))
	if err != nil {
		return err
	}
	var room uintptr
	if x.coded != nil {
		if room, err = t.hostBytes(rows.capacity * x.kept.rowBytes); err != nil {
			return err
		}
	}
	for slots := range slices.Chunk(all, int(rows.capacity)) {
		if rows.capacity = int64(len(slots)); x.coded == nil {
			err = t.move(rows, x.rows, routeFrom(slots))
		} else if err = x.kept.readAll(t, x.placesOf(slots), room); err == nil {
			err = t.ingest(rows, &dispatch.Operand{Tensor: tensor.Dense(room, tensor.Host, x.dtype, rows.capacity, x.dim), Name: "its vectors"}, 0)
		}
		if err == nil {
			err = use(slots, x.idsOf(slots), rows)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
