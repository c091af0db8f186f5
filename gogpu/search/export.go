package search

import (
	"context"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// IDs lists the ids in the index, in order.
func (x *Index) IDs(ctx context.Context) (ids []int64, err error) {
	t, err := x.begin(ctx, "Index.ids", dispatch.Anywhere)
	if err != nil {
		return nil, err
	}
	err = x.read(t, func() error {
		ids = slices.DeleteFunc(slices.Clone(x.ids), func(id int64) bool { return id == noID })
		return nil
	})
	slices.Sort(ids)
	return ids, err
}

// Has reports whether a vector has an id.
func (x *Index) Has(ctx context.Context, id int64) (found bool, err error) {
	t, err := x.begin(ctx, "Index", dispatch.Anywhere)
	if err != nil {
		return false, err
	}
	err = x.read(t, func() error {
		_, found = x.find()[id]
		return nil
	})
	return found, err
}

// Vectors copies the stored vectors that have these ids to out, which has a dense row for each, of the index's type.
func (x *Index) Vectors(ctx context.Context, r dispatch.Request, ids, out *dispatch.Operand) error {
	const op = "Index.vectors"
	if err := checkIDs(op, ids); err != nil {
		return err
	}
	if out.Write = true; out.DType != x.dtype || out.Len() != ids.Len()*x.dim || !out.Contiguous() {
		return fault.Value.Errorf("%s: expected room for %d vectors of %s", op, ids.Len(), x.dtype)
	}
	t, err := x.begin(ctx, op, r, ids, out)
	if err != nil {
		return err
	}
	return x.read(t, func() error {
		wanted, err := t.readIDs(ids)
		if err != nil {
			return err
		}
		slots, known := make([]int32, len(wanted)), x.find()
		for i, id := range wanted {
			var found bool
			if slots[i], found = known[id]; !found {
				return fault.Value.Errorf("%s: the index has no vector with the id %d", op, id)
			}
		}
		return t.Ordered([]*dispatch.Operand{out}, func() error {
			return x.kind.vectors(t, slots, func(first int64, chunk tensor.Tensor) error {
				part := chunk.DenseAt(out.At(first*x.dim), out.Device)
				return t.Move(ctx, &part, &chunk)
			})
		})
	})
}

// gather hands out the vectors in some slots, as dense pieces on the task's device. Each is valid until the next.
func (t *task) gather(rows block, slots []int32, use func(first int64, chunk tensor.Tensor) error) error {
	count := int64(len(slots))
	step := min(count, t.rowsIn(chunkBytes/2))
	room, err := t.alloc(2 * step * t.pitch)
	if err != nil {
		return err
	}
	for first := int64(0); first < count; first += step {
		n := min(step, count-first)
		if err := t.moveLines(room.values, rows.values, t.pitch, route{count: n, from: slots[first : first+n]}); err != nil {
			return err
		}
		chunk := t.view(room, n)
		if !chunk.Contiguous() {
			padded := chunk
			chunk = padded.DenseAt(room.values+uintptr(step*t.pitch), padded.Device)
			if err := t.Move(t.ctx, &chunk, &padded); err != nil {
				return err
			}
		}
		if err := use(first, chunk); err != nil {
			return err
		}
		if err := t.ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// hostRoom returns host memory for a chunk of up to `count` vectors, and the number that fit.
func (t *task) hostRoom(count int64) (room uintptr, rows int64, err error) {
	rows = min(count, t.rowsIn(chunkBytes/2))
	room, err = t.hostBytes(rows * t.pitch)
	return room, rows, err
}

// hostBytes returns host memory with unknown contents. It is the last block that the task owns, and counts as no bytes.
func (t *task) hostBytes(bytes int64) (uintptr, error) {
	buffer, err := cpu.Get().Memory().Alloc(bytes, t.Stream)
	if err != nil {
		return 0, fault.KindOf(err).Errorf("%s: %w", t.Op, err)
	}
	t.owned = append(t.owned, block{buffer: buffer, values: buffer.Ptr()})
	return buffer.Ptr(), nil
}
