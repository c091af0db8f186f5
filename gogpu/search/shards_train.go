package search

import (
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/kmeans"
	"gogpu/gogpu/tensor"
)

// lesson finds one set of centroids for all the shards, on the call's device.
type lesson struct {
	lists  int64
	sample tensor.Tensor
	// Shard i supplies the rows of the sample from the i-th quota up to the next. There are none if the user gave it.
	quotas    []int64
	centroids tensor.Tensor
}

// newLesson plans to train on a sample, or else on the shards' vectors and their shares of those being added.
func (x *sharded) newLesson(t *task, sample []tensor.Tensor, shares []int64) (*lesson, error) {
	size := x.size + shares[len(x.shards)]
	if sample != nil {
		return &lesson{lists: x.listsFor(size, sample[0].Shape[0]), sample: sample[0]}, nil
	}
	l := &lesson{lists: x.listsFor(size, size), quotas: []int64{0}}
	count, passed := min(size, kmeans.SampleSize(l.lists)), int64(0)
	for i, shard := range x.shards {
		passed += shard.size
		l.quotas = append(l.quotas, (passed+shares[i+1])*count/size)
	}
	room, err := t.alloc(count * x.dim * x.dtype.Size())
	l.sample = tensor.Dense(room.values, t.Device.Index(), x.dtype, count, x.dim)
	return l, err
}

// attend returns what a shard does in place of training.
func (l *lesson) attend(m *member) func([]tensor.Tensor, batch) error {
	return func(_ []tensor.Tensor, fresh batch) error {
		if l.quotas != nil {
			if err := l.supply(m, fresh); err != nil {
				return err
			}
		}
		err := m.team.meet(func() (err error) {
			l.centroids, err = m.team.call.findCentroids([]tensor.Tensor{l.sample}, l.lists)
			return err // k-means has waited for its stream, so a shard on this device may read them on its own
		})
		if err != nil {
			return err
		}
		centroids, err := m.bring(dispatch.Operand{Tensor: l.centroids, Name: "the centroids"})
		if err != nil {
			return err
		}
		return m.shard.sortInto(m.task, centroids, fresh)
	}
}

// supply sends one vector from each of as many equal stretches of the shard as its quota.
func (l *lesson) supply(m *member, fresh batch) error {
	first, count, size := l.quotas[m.number], l.quotas[m.number+1]-l.quotas[m.number], m.shard.size+fresh.count()
	used := m.shard.used()
	var old, added []int32
	for _, row := range spread(0, size, count, uint64(m.number)) {
		if int64(row) < m.shard.size {
			old = append(old, used[row])
		} else {
			added = append(added, row-int32(m.shard.size))
		}
	}
	if err := m.gather(m.shard.rows, old, m.sendRows(l.sample.At(first*m.dim))); err != nil {
		return err
	}
	return m.gather(fresh.rows, added, m.sendRows(l.sample.At((first+int64(len(old)))*m.dim)))
}

func (x *sharded) train(t *task, sample *dispatch.Operand) error {
	if x.asOne() {
		t.recluster = func(sample []tensor.Tensor, _ batch) error { return x.trainAsOne(t, sample) }
		return x.stored.train(t, sample)
	}
	var given []*dispatch.Operand
	if sample != nil {
		given = append(given, sample)
	}
	return t.Ordered(given, func() error {
		return x.change(t, func(m *member) (err error) {
			own := sample
			if own != nil {
				if own, err = m.bring(*own); err != nil {
					return err
				}
			}
			if err = m.shard.kind.train(m.task, own); own == nil && fault.KindOf(err) == fault.Value {
				return fault.Value.Errorf("%w (shard %d, which trains on its own vectors)", err, m.number)
			}
			return err
		}, func() {})
	})
}

func (x *sharded) trainAsOne(t *task, sample []tensor.Tensor) error {
	l, err := x.newLesson(t, sample, make([]int64, len(x.shards)+1))
	if err != nil {
		return err
	}
	return x.change(t, func(m *member) error { return l.attend(m)(nil, batch{}) }, func() {
		if x.trainAfter = 0; sample == nil {
			x.trainAfter = x.size
		}
	})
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
