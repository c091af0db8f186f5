package search

import (
	"cmp"
	"os"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/pq"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/store"
)

// The places from which an IVFPQ index scores its candidates again.
const (
	fromHost = "host"
	fromDisk = "disk"
	noScores = "none"
)

// compressed is the kind IVFPQ. Until it is trained it is a flat index. After that the device has only codes, and the
// index's slots are those of their pages.
type compressed struct {
	stored
	shape   pq.Shape // without the lists
	rescore string
	folder  string // for the file of originals
	*coded         // nil until it is trained
}

// coded is the contents of a trained index. A write prepares a copy, which shares all the memory that is in use.
type coded struct {
	coder        *pq.Coder
	codes        *pq.Lists
	model, table block
	pages        []block
	kept         originals
	places       []int32 // of each slot among the originals, if they are kept
}

func newCompressed(x *Index) kind {
	o := &x.options
	shape := pq.Shape{Dim: x.dim, Bytes: cmp.Or(o.CodeBytes, pq.DefaultBytes(x.dim)), Metric: x.metric}
	return &compressed{stored: stored{x}, shape: shape, rescore: cmp.Or(o.Rescore, fromHost), folder: o.Folder}
}

func (o *Options) checkCodes(op string) error {
	err := cmp.Or(o.owns(op, "code_bytes", o.CodeBytes != 0), o.owns(op, "rescore", o.Rescore != ""))
	if err == nil {
		_, err = dispatch.Choose(op, "rescore", cmp.Or(o.Rescore, fromHost), []string{fromHost, fromDisk, noScores})
	}
	switch {
	case err != nil:
		return err
	case o.Kind == IVFPQ && o.Dim > pq.MaxDim:
		return fault.Value.Errorf("%s: expected a dim of at most %d for the kind %q, got %d", op, pq.MaxDim, IVFPQ, o.Dim)
	case o.CodeBytes < 0 || o.CodeBytes > pq.MaxBytes || o.CodeBytes%4 != 0:
		return fault.Value.Errorf("%s: expected code_bytes to be a multiple of 4, up to %d, got %d", op, pq.MaxBytes, o.CodeBytes)
	case o.Folder == "":
		return nil
	case o.Rescore != fromDisk:
		return fault.Value.Errorf("%s: folder is for rescore=%q", op, fromDisk)
	}
	if _, err := os.Stat(o.Folder + "/."); err != nil {
		return fault.Value.Errorf("%s: expected a folder, got %q: %w", op, o.Folder, store.Cause(err))
	}
	return nil
}

func (x *compressed) keeps() bool { return x.rescore != noScores }

func (x *compressed) leastSample() int64 { return max(pq.Entries, x.options.Lists) }

func (x *compressed) blocks() []block {
	if x.coded == nil {
		return x.stored.blocks()
	}
	return slices.Concat([]block{x.model, x.table}, x.pages, x.kept.segments)
}

func (x *compressed) describe(info *Info) {
	if info.CodeBytes, info.Rescore, info.Lists = x.shape.Bytes, x.rescore, 0; x.coded != nil {
		info.Lists = x.coder.Lists
	}
}

func (x *compressed) drop() {
	if x.coded != nil {
		x.kept.disk.close()
	}
	x.coded = nil
}

// inUse lists the slots, in the order of the lists.
func (x *compressed) inUse() []int32 {
	if x.coded == nil {
		return x.used()
	}
	return x.codes.Used()
}

func (x *compressed) add(t *task, vectors, given *dispatch.Operand) error {
	count := vectors.Shape[0]
	trains := x.trainAfter > 0 && count >= x.trainAfter && x.size+count >= x.leastSample()
	if x.coded == nil {
		if trains = x.size+count >= max(firstTraining, leastPerList*x.options.Lists); !trains {
			return x.stored.add(t, vectors, given)
		}
	}
	ids, err := x.newIDs(t, given, count)
	if err != nil {
		return err
	}
	trainAfter := max(min(1, x.trainAfter), x.trainAfter-count)
	err = x.revise(t, func(r *revision) error {
		if r.coming = count; trains {
			if trainAfter = x.size + count; !x.keeps() {
				trainAfter = 0
			}
			if err := r.retrain(x.inUse(), vectors); err != nil {
				return err
			}
		}
		return t.checked(vectors, x.shape.ChunkRows(), func(first int64, rows block) error {
			return r.encode(rows, ids[first:first+rows.capacity], nil)
		})
	})
	if err == nil {
		x.nextID, x.trainAfter = max(x.nextID, slices.Max(ids)+1), trainAfter
	}
	return err
}

func (x *compressed) train(t *task, sample *dispatch.Operand) error {
	own, count, trainAfter := x.inUse(), x.size, x.size
	if sample != nil {
		own, count = nil, sample.Shape[0]
	}
	if sample != nil || !x.keeps() {
		trainAfter = 0
	}
	switch least := x.leastSample(); {
	case x.coded != nil && !x.keeps() && x.size > 0:
		return fault.Value.Errorf("%s: with rescore=%q the index has only the codes of its vectors, and cannot code them afresh: "+
			"train a new index before you add to it", t.Op, noScores)
	case count < least:
		return fault.Value.Errorf("%s: expected at least %d vectors, one for each list and each value of a byte, got %d", t.Op, least, count)
	}
	err := x.revise(t, func(r *revision) error { return r.retrain(own, sample) })
	if err == nil {
		x.trainAfter = trainAfter
	}
	return err
}

// retrain fits a model to some of the index's slots and some other vectors, and codes the whole index with it.
func (r *revision) retrain(own []int32, others *dispatch.Operand) error {
	x, total := r.index, int64(len(own))
	if others != nil {
		total += others.Shape[0]
	}
	shape := x.shape
	shape.Lists = x.listsFor(x.size, total)
	if err := r.fit(shape, own, others, total); err != nil {
		return err
	}
	r.startAfresh()
	r.coming += x.size
	return x.held(r.task, x.inUse(), func(slots []int32, ids []int64, rows block) error {
		return r.encode(rows, ids, x.placesOf(slots))
	})
}

// fit takes one vector from each of many equal stretches as its sample.
func (r *revision) fit(shape pq.Shape, own []int32, others *dispatch.Operand, total int64) error {
	if total > scan.MaxRows {
		return fault.Value.Errorf("%s: expected at most %d vectors, got %d", r.Op, scan.MaxRows, total)
	}
	count := min(total, shape.SampleRows())
	var slots, picks []int32
	for _, row := range spread(0, total, count, 0) {
		if int(row) < len(own) {
			slots = append(slots, own[row])
		} else {
			picks = append(picks, row-int32(len(own)))
		}
	}
	sample, release, err := r.Scratch(4 * count * shape.Width())
	if err != nil {
		return err
	}
	defer release()
	next := sample
	widen := func(rows block, count int64) error {
		defer func() { next += uintptr(4 * count * shape.Width()) }()
		return shape.Widen(r.ctx, &r.Target, next, r.scanned(rows, count))
	}
	err = r.index.held(r.task, slots, func(_ []int32, _ []int64, rows block) error { return widen(rows, rows.capacity) })
	if err == nil && others != nil {
		err = r.pick(others, picks, widen)
	}
	if err == nil {
		r.coder, err = pq.Train(r.ctx, &r.Target, shape, sample, count, r.into(&r.model))
	}
	return err
}

// pick checks all of some vectors, and hands out those of some rows, which are in order.
func (r *revision) pick(vectors *dispatch.Operand, picks []int32, use func(rows block, count int64) error) error {
	step := r.index.shape.ChunkRows()
	chosen, err := r.allocRows(min(step, int64(len(picks))))
	if err != nil {
		return err
	}
	return r.checked(vectors, step, func(first int64, rows block) error {
		var way route
		for ; len(picks) > 0 && int64(picks[0]) < first+rows.capacity; picks = picks[1:] {
			way.add(int64(picks[0])-first, way.count)
		}
		if way.count == 0 {
			return nil
		}
		if err := r.move(chosen, rows, way); err != nil {
			return err
		}
		return use(chosen, way.count)
	})
}

func (x *compressed) remove(t *task, holes []int64) error {
	if x.coded == nil {
		return x.stored.remove(t, holes)
	}
	next := *x.coded
	next.codes = x.codes.Clone()
	from, to, left := next.codes.Drop(holes)
	room, err := t.alloc(int64(len(from)) * (8 + x.shape.RecordBytes()))
	if err != nil {
		return err
	}
	records := room.values + uintptr(8*len(from))
	if err := x.load(t, from, room.values, records); err != nil {
		return err
	}
	back, err := x.codes.Route(t.ctx, &t.Target, to, room.values)
	if err != nil {
		return err
	}
	if err := next.codes.Publish(t.ctx, &t.Target, t.into(&next.table)); err != nil {
		return err
	}
	if err := x.commit(t); err != nil {
		return err
	}
	x.coded, x.size = &next, x.size-int64(len(holes))
	for _, hole := range holes {
		if delete(x.slots, x.ids[hole]); x.keeps() {
			x.kept.free(x.places[hole])
		}
	}
	for i, slot := range from {
		if x.put(x.ids[slot], to[i]); x.keeps() {
			x.places[to[i]] = x.places[slot]
		}
	}
	for _, slot := range left {
		x.ids[slot] = noID
	}
	if err := back.Store(&t.Target, records); err != nil {
		return err
	}
	if x.size < x.codes.Slots()/4-pq.PageSlots*x.coder.Lists {
		_ = x.revise(t, (*revision).compact) // the index is whole either way
	}
	return nil
}

// load copies the records in some slots to dense ones. It needs 8 bytes of room for each.
func (x *compressed) load(t *task, slots []int32, room, records uintptr) error {
	way, err := x.codes.Route(t.ctx, &t.Target, slots, room)
	if err != nil {
		return err
	}
	return way.Load(&t.Target, records)
}
