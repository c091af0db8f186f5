package search

import (
	"context"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// Parts are the contents of an index that was built elsewhere.
type Parts struct {
	Vectors, IDs *dispatch.Operand
	// Centroids are those of a trained IVFFlat index. With Counts, its vectors come one list after another, and those are
	// the lengths. Without, they have yet to be sorted into lists.
	Centroids *dispatch.Operand
	Counts    []int64
}

// Assemble returns an index of parts. It keeps their centroids however it grows. If it must make the lists, it trains on
// those centroids, which fits them to its metric.
func Assemble(ctx context.Context, op string, o Options, devices []int, p Parts) (*Index, error) {
	x, err := newIndex(op, o, devices)
	if err != nil {
		return nil, err
	}
	t, err := x.begin(ctx, op, dispatch.Anywhere, p.Vectors, p.IDs, p.Centroids)
	if err != nil {
		return nil, err
	}
	err = x.write(t, func() error {
		if err := x.checkParts(op, p); err != nil {
			return err
		}
		ids, err := x.newIDs(t, p.IDs, p.Vectors.Shape[0])
		if err != nil {
			return err
		}
		if shards, ok := x.kind.(*sharded); ok {
			return shards.assemble(t, p, ids)
		}
		return x.assemble(t, p, ids)
	})
	if err != nil {
		x.Close()
		return nil, err
	}
	return x, nil
}

func (x *Index) assemble(t *task, p Parts, ids []int64) (err error) {
	c := &contents{ids: ids}
	if p.Centroids != nil {
		if c.centroids, err = t.storeCentroids(p.Centroids); err != nil {
			return err
		}
	}
	err = x.fill(t, c, p.Counts, func(rows block) error { return t.ingest(rows, p.Vectors, 0) })
	if err != nil || p.Centroids == nil || x.trained() {
		return err
	}
	return x.cluster(t, []tensor.Tensor{t.view(c.centroids, c.centroids.capacity)}, batch{})
}

func (x *Index) checkParts(op string, p Parts) error {
	if err := x.asMatrix(op, p.Vectors); err != nil {
		return err
	}
	lists := int64(0)
	if p.Centroids != nil {
		if err := x.asMatrix(op, p.Centroids); err != nil {
			return err
		}
		lists = p.Centroids.Shape[0]
	}
	if len(p.Counts) > 0 && lists != int64(len(p.Counts)) || lists > x.options.Lists || p.IDs != nil && p.IDs.Len() != p.Vectors.Shape[0] {
		return fault.Value.Errorf("%s: expected an id for each vector, and a centroid for each list", op)
	}
	return checkIDs(op, p.IDs)
}

// packed lays out lists of some lengths, one after another. If there are any, they must hold `size` vectors.
func packed(op string, counts []int64, size int64) ([]list, error) {
	lists, total := make([]list, len(counts)), int64(0)
	for i, count := range counts {
		if count < 0 || count > scan.MaxRows {
			return nil, fault.Value.Errorf("%s: list %d has a length of %d", op, i, count)
		}
		lists[i] = list{total, count, count}
		total += count
	}
	if len(lists) > 0 && total != size {
		return nil, fault.Value.Errorf("%s: the lists hold %d vectors, but there are %d", op, total, size)
	}
	return lists, nil
}

// fill makes contents that have only their ids and centroids the index's, once store has written their rows.
func (x *Index) fill(t *task, c *contents, counts []int64, store func(rows block) error) (err error) {
	c.size = c.end()
	lists, err := packed(t.Op, counts, c.size)
	if err != nil {
		return err
	}
	if c.size > 0 {
		if c.rows, err = t.allocRows(c.size); err != nil {
			return err
		}
		if err := store(c.rows); err != nil {
			return err
		}
		if err := dispatch.Send(t.ctx, &t.Target, c.rows.ids, c.ids); err != nil {
			return err
		}
		x.nextID = max(x.nextID, slices.Max(c.ids)+1)
	}
	return x.replace(t, c, t.withLists(c, lists))
}
