package search

import (
	"cmp"
	"context"
	"math"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/kmeans"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

const (
	// Below this size an exact search is fast anyway.
	firstTraining = 10_000
	// Centroids of fewer vectors than this follow noise.
	leastPerList = 32
	// By default a query looks at about this many vectors or more, which costs little, and leaves a choice for a large k.
	leastProbed = 2000
)

var clusterings = []kmeans.Metric{scan.Cosine: kmeans.Cosine, scan.InnerProduct: kmeans.IP, scan.L2: kmeans.L2}

// shouldTrain says whether adding some vectors makes an index train itself. It does so again once it has taken as many
// as it last trained on. That follows both growth and turnover, at a constant cost for each vector.
func (x *Index) shouldTrain(added int64) bool {
	size := x.size + added
	switch {
	case x.options.Kind != IVFFlat:
		return false
	case x.trained():
		return x.trainAfter > 0 && added >= x.trainAfter
	case x.options.Lists > 0:
		return size >= leastPerList*x.options.Lists
	}
	return size >= firstTraining
}

func defaultLists(size, sample int64) int64 {
	return max(1, min(int64(4*math.Sqrt(float64(size))), sample/leastPerList, maxLists))
}

// probes is the number of lists that a search looks in, given its own choice or 0.
func (x *Index) probes(chosen, lists, size int64) int64 {
	automatic := max(8, int64(math.Sqrt(float64(lists))/8), leastProbed*lists/max(1, size))
	if x.options.Kind == IVFPQ {
		automatic *= 4 // codes cost little to scan
	}
	return min(lists, cmp.Or(chosen, x.ownProbes.Load(), automatic))
}

// Train finds centroids for a sample, or without one for the index's own vectors, and sorts the index into their lists.
// The centroids of a sample are kept however the index grows. A kind that needs no training only checks the call.
func (x *Index) Train(ctx context.Context, r dispatch.Request, sample *dispatch.Operand) error {
	const op = "Index.train"
	if sample != nil {
		if err := x.asMatrix(op, sample); err != nil {
			return err
		}
	}
	t, err := x.begin(ctx, op, r, sample)
	if err != nil {
		return err
	}
	return x.write(t, func() error { return x.kind.train(t, sample) })
}

func (x stored) train(t *task, sample *dispatch.Operand) error {
	count := x.size
	if sample != nil {
		count = sample.Shape[0]
	}
	switch least := max(1, x.options.Lists); {
	case x.options.Kind != IVFFlat:
		return nil
	case count < least:
		return fault.Value.Errorf("%s: expected at least %d vectors, one for each list, got %d", t.Op, least, count)
	case sample == nil:
		return x.cluster(t, nil, batch{})
	}
	rows, err := t.allocRows(count)
	if err != nil {
		return err
	}
	if err := t.ingest(rows, sample, 0); err != nil {
		return err
	}
	return x.cluster(t, []tensor.Tensor{t.view(rows, count)}, batch{})
}

func (t *task) withBatch(parts []tensor.Tensor, b batch) []tensor.Tensor {
	if b.count() == 0 {
		return parts
	}
	return append(parts, t.view(b.rows, b.count()))
}

// cluster sorts the index and a batch into new lists. Without a sample, they are their own.
func (x *Index) cluster(t *task, sample []tensor.Tensor, fresh batch) error {
	if t.recluster != nil {
		return t.recluster(sample, fresh)
	}
	size := x.size + fresh.count()
	sampled, trainAfter := size, size
	if sample == nil {
		sample = t.withBatch(t.parts(x.contents), fresh)
	} else {
		sampled, trainAfter = sample[0].Shape[0], 0
	}
	found, err := t.findCentroids(sample, x.listsFor(size, sampled))
	if err != nil {
		return err
	}
	if err = x.sortInto(t, &dispatch.Operand{Tensor: found, Name: "the centroids", Producer: t.Stream, Read: true}, fresh); err == nil {
		x.trainAfter = trainAfter
	}
	return err
}

func (x *Index) listsFor(size, sampled int64) int64 {
	return cmp.Or(x.options.Lists, defaultLists(max(size, sampled), sampled))
}

func (t *task) findCentroids(sample []tensor.Tensor, lists int64) (tensor.Tensor, error) {
	found, err := t.floats(lists)
	if err != nil {
		return found, err
	}
	return found, kmeans.Train(t.ctx, &t.Target, sample, &found, kmeans.Options{Metric: clusterings[t.metric]})
}

// sortInto lays the index and a batch out in the lists of new centroids.
func (x *Index) sortInto(t *task, found *dispatch.Operand, fresh batch) error {
	centroids, err := t.storeCentroids(found)
	if err != nil {
		return err
	}
	lists := found.Shape[0]
	labels, err := t.assign(centroids, lists, t.withBatch(t.parts(x.contents), fresh))
	if err != nil {
		return err
	}
	c, err := x.arranged(t, fresh, labels, int(lists), fresh.count() > 0 && fresh.count() <= x.size)
	if err == nil {
		c.centroids = centroids
	}
	return x.replace(t, c, err)
}

// ofCentroids is the format of the rows, but lets a vector be as short as it likes.
func (f *format) ofCentroids() format { return format{f.dim, f.pitch, f.dtype, scan.L2} }

func (t *task) storeCentroids(centroids *dispatch.Operand) (block, error) {
	rows, err := t.allocRows(centroids.Shape[0])
	if err != nil {
		return rows, err
	}
	return rows, t.ingestAs(t.ofCentroids(), rows, centroids, 0)
}

// assign finds the list of each vector.
func (t *task) assign(centroids block, lists int64, parts []tensor.Tensor) ([]int32, error) {
	if len(parts) == 0 {
		return nil, nil
	}
	wide, err := t.widened(&dispatch.Operand{Tensor: t.view(centroids, lists), Name: "the centroids", Producer: t.Stream, Read: true})
	if err != nil {
		return nil, err
	}
	return kmeans.Assign(t.ctx, &t.Target, parts, &wide, clusterings[t.metric])
}
