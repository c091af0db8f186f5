package search

import (
	"context"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// batch is vectors that have been checked and are on the device, but not yet in the index.
type batch struct {
	rows block
	ids  []int64
}

func (b batch) count() int64 { return int64(len(b.ids)) }

// Add stores vectors. Without ids, they get the next ones above all that the index has ever held.
func (x *Index) Add(ctx context.Context, r dispatch.Request, vectors, ids *dispatch.Operand) error {
	const op = "Index.add"
	if err := x.asMatrix(op, vectors); err != nil {
		return err
	}
	if err := checkIDs(op, ids); err != nil {
		return err
	}
	count := vectors.Shape[0]
	if ids != nil && (len(ids.Shape) > 1 || ids.Len() != count) {
		return fault.Value.Errorf("%s: expected ids of shape (%d,), one for each vector, got %s", op, count, tensor.FormatShape(ids.Shape))
	}
	t, err := x.begin(ctx, op, r, vectors, ids)
	if err != nil {
		return err
	}
	return x.write(t, func() error {
		if count == 0 {
			return nil
		}
		if count > scan.MaxRows-x.size {
			return fault.Value.Errorf("%s: an index holds at most %d vectors, and has %d, but got %d more", op, scan.MaxRows, x.size, count)
		}
		return x.kind.add(t, vectors, ids)
	})
}

func (x stored) add(t *task, vectors, ids *dispatch.Operand) (err error) {
	count := vectors.Shape[0]
	trains := x.shouldTrain(count) || t.recluster != nil
	// An index without lists takes the vectors in its own spare slots. The others must sort them first.
	var fresh batch
	rows := x.rows
	if x.trained() || trains {
		fresh.rows, err = t.allocRows(count)
	} else {
		rows, err = x.grown(t, x.size+count)
		fresh.rows = t.from(rows, x.size)
	}
	if err != nil {
		return err
	}
	if fresh.ids, err = x.newIDs(t, ids, count); err != nil {
		return err
	}
	if err := t.ingest(fresh.rows, vectors, 0); err != nil {
		return err
	}
	if err := dispatch.Send(t.ctx, &t.Target, fresh.rows.ids, fresh.ids); err != nil {
		return err
	}
	switch {
	case trains:
		err = x.cluster(t, nil, fresh)
	case x.trained():
		if err = x.insert(t, fresh); err == nil && x.trainAfter > 0 {
			x.trainAfter -= count
		}
	default:
		err = x.append(t, rows, fresh.ids)
	}
	if err == nil {
		x.nextID = max(x.nextID, slices.Max(fresh.ids)+1)
	}
	return err
}

// grown returns the rows of an index without lists, or a copy of them that has at least `size` slots.
func (x *Index) grown(t *task, size int64) (block, error) {
	if size <= x.rows.capacity {
		return x.rows, nil
	}
	rows, err := t.allocRoomy(size, x.rows.capacity*3/2)
	if err != nil {
		return rows, err
	}
	return rows, t.move(rows, x.rows, route{count: x.size})
}

func (x *Index) append(t *task, rows block, ids []int64) error {
	if err := x.commit(t); err != nil {
		return err
	}
	x.rows, x.ids = rows, append(x.ids, ids...)
	for _, id := range ids {
		x.put(id, int32(x.size))
		x.size++
	}
	return nil
}
