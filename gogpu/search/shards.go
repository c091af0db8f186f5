package search

import (
	"slices"
	"unsafe"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// sharded spreads an index of any kind over whole indexes, each on one device. The Index itself has no rows. Its slots
// are only a list of the ids in no order, and its locks cover the shards.
//
// The shards of an IVFFlat index share their centroids, and the Index has the total length of each list. So it trains,
// probes and is saved as one on a single device is. Shards of the other kinds train on their own.
type sharded struct {
	stored
	shards []*Index
}

// shard makes an empty index one of shards.
func (x *Index) shard(op string, devices []int) error {
	opened, err := dispatch.OpenAll(op, devices)
	if err != nil {
		return err
	}
	s, o := &sharded{stored: stored{x}}, x.options
	o.Probes, o.Candidates = 0, 0 // each search passes them on
	for _, d := range opened {
		shard, err := newIndex(op, o, []int{d.Index()})
		if err != nil {
			return err
		}
		if s.shards = append(s.shards, shard); x.device.Index() == tensor.Host {
			x.device = d
		}
	}
	x.kind = s
	return nil
}

// home is the device on which a call runs. With shards, that is where its arrays or its stream are.
func (x *Index) home(op string, r dispatch.Request, operands []*dispatch.Operand) (int, error) {
	if _, ok := x.kind.(*sharded); ok {
		if index, err := dispatch.Home(op, operands); index != dispatch.Auto {
			return index, err
		}
		if r.HasStream && r.StreamDevice >= 0 {
			return r.StreamDevice, nil
		}
	}
	return x.device.Index(), nil
}

// sharesLists says that a kind's shards keep plain rows, and share any centroids.
func sharesLists(kind string) bool { return kind == Flat || kind == IVFFlat }

func (x *sharded) asOne() bool { return sharesLists(x.options.Kind) }

func (x *sharded) blocks() []block { return nil }

func (x *sharded) describe(info *Info) {
	all := *x.shards[0].info.Load()
	all.Size, all.Devices, all.Bytes = info.Size, nil, 0
	for _, shard := range x.shards {
		own := shard.info.Load()
		all.Devices, all.ShardSizes = append(all.Devices, own.Devices...), append(all.ShardSizes, own.Size)
		all.Bytes, all.Lists = all.Bytes+own.Bytes, max(all.Lists, own.Lists)
		all.Degree = max(all.Degree, own.Degree)
	}
	*info = all
}

func (x *sharded) drop() {
	for _, shard := range x.shards {
		shard.Close()
	}
}

// sumLists follows a change to the shards.
func (x *sharded) sumLists() {
	if !x.asOne() {
		return
	}
	lists := make([]list, len(x.shards[0].lists))
	for _, shard := range x.shards {
		for i, l := range shard.lists {
			lists[i].count += l.count
		}
	}
	_ = (&task{}).withLists(x.contents, lists) // only a GPU's can fail
}

// shares splits some new vectors so that the shards become as even as they can. Shard i takes those from the i-th
// number up to the next.
func (x *sharded) shares(count int64) []int64 {
	takenAt := func(level int64) (total int64) {
		for _, shard := range x.shards {
			total += max(0, level-shard.size)
		}
		return total
	}
	level := int64(0)
	for step := int64(1) << 32; step > 0; step /= 2 {
		if takenAt(level+step) <= count {
			level += step
		}
	}
	left, bounds := count-takenAt(level), []int64{0}
	for i, shard := range x.shards {
		share := max(0, level-shard.size)
		if left > 0 && shard.size <= level {
			share, left = share+1, left-1
		}
		bounds = append(bounds, bounds[i]+share)
	}
	return bounds
}

// idsOperand views ids. They must be on the heap, and be kept alive.
func idsOperand(ids []int64) *dispatch.Operand {
	at := uintptr(unsafe.Pointer(unsafe.SliceData(ids)))
	return &dispatch.Operand{Tensor: tensor.Dense(at, tensor.Host, tensor.Int64, int64(len(ids))), Name: "ids", Read: true}
}

// rowsOf is some rows of a matrix.
func rowsOf(o *dispatch.Operand, first, end int64) dispatch.Operand {
	return dispatch.Operand{Tensor: someRows(o.Tensor, first, end-first), Name: o.Name}
}

func (x *sharded) add(t *task, vectors, given *dispatch.Operand) error {
	count := vectors.Shape[0]
	ids, err := x.newIDs(t, given, count)
	if err != nil {
		return err
	}
	bounds := x.shares(count)
	var lesson *lesson
	if x.asOne() && x.shouldTrain(count) {
		if lesson, err = x.newLesson(t, nil, bounds); err != nil {
			return err
		}
	}
	add := func(m *member) error {
		first, end := bounds[m.number], bounds[m.number+1]
		m.firstRow = first
		if lesson != nil {
			m.recluster = lesson.attend(m)
		}
		if first == end {
			if lesson == nil {
				return nil
			}
			return m.recluster(nil, batch{})
		}
		own, err := m.bring(rowsOf(vectors, first, end))
		if err != nil {
			return err
		}
		return m.shard.kind.add(m.task, own, idsOperand(ids[first:end]))
	}
	return t.Ordered([]*dispatch.Operand{vectors}, func() error {
		return x.change(t, add, func() {
			x.ids, x.nextID = append(x.ids, ids...), max(x.nextID, slices.Max(ids)+1)
			for _, id := range ids {
				x.put(id, int32(x.size))
				x.size++
			}
			if lesson != nil {
				x.trainAfter = x.size
			} else if x.trainAfter > 0 {
				x.trainAfter -= count
			}
		})
	})
}

func (x *sharded) remove(t *task, holes []int64) error {
	return x.change(t, func(m *member) error {
		var own []int64
		slots := m.shard.find()
		for _, hole := range holes {
			if slot, found := slots[x.ids[hole]]; found {
				own = append(own, int64(slot))
			}
		}
		if slices.Sort(own); len(own) == 0 {
			return nil
		}
		return m.shard.kind.remove(m.task, own)
	}, func() {
		for _, hole := range slices.Backward(holes) {
			delete(x.slots, x.ids[hole])
			if x.size--; hole < x.size {
				x.put(x.ids[x.size], int32(hole))
			}
		}
		x.ids = x.ids[:x.size]
	})
}

// place is where a vector is.
type place struct{ shard, slot int32 }

func (x *sharded) vectors(t *task, slots []int32, use func(int64, tensor.Tensor) error) error {
	places := make([]place, len(slots))
	for number, shard := range x.shards {
		known := shard.find()
		for i, slot := range slots {
			if own, found := known[x.ids[slot]]; found {
				places[i] = place{int32(number), own}
			}
		}
	}
	return x.collect(t, places, use)
}

// collect hands out vectors as dense pieces on the task's device. Each is valid until the next.
func (x *sharded) collect(t *task, places []place, use func(int64, tensor.Tensor) error) error {
	rowBytes := x.dim * x.dtype.Size()
	step := min(int64(len(places)), t.rowsIn(chunkBytes/2))
	room, err := t.alloc(2 * step * t.pitch)
	if err != nil {
		return err
	}
	sorted := room.values + uintptr(step*t.pitch)
	for first := int64(0); first < int64(len(places)); first += step {
		some := places[first:min(first+step, int64(len(places)))]
		slots, rows := make([][]int32, len(x.shards)), make([][]int32, len(x.shards))
		for i, p := range some {
			slots[p.shard], rows[p.shard] = append(slots[p.shard], p.slot), append(rows[p.shard], int32(i))
		}
		err := x.together(t, func(m *member) error {
			if len(slots[m.number]) == 0 {
				return nil
			}
			to := room.values
			for _, earlier := range slots[:m.number] {
				to += uintptr(int64(len(earlier)) * rowBytes)
			}
			return m.shard.kind.vectors(m.task, slots[m.number], m.sendRows(to))
		})
		if err != nil {
			return err
		}
		count := int64(len(some))
		if err := t.moveLines(sorted, room.values, rowBytes, route{count: count, to: slices.Concat(rows...)}); err != nil {
			return err
		}
		if err := use(first, tensor.Dense(sorted, t.Device.Index(), x.dtype, count, x.dim)); err != nil {
			return err
		}
	}
	return nil
}
