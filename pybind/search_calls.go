package pybind

import (
	"context"

	"gogpu/gogpu/search"
	"gogpu/gogpu/tensor"
)

// IndexAdd stores vectors.
func IndexAdd(h Handle, vectors, ids *Value, placement []int64) (Pending, error) {
	x, o, err := indexAnd(h, "Index.add", named{"vectors", vectors}, optional("ids", ids))
	if err != nil {
		return 0, err
	}
	r := request(placement)
	return job(func(ctx context.Context) error { return x.Add(ctx, r, &o[0], given(&o[1])) }), nil
}

// IndexTrain finds an index's centroids.
func IndexTrain(h Handle, sample *Value, placement []int64) (Pending, error) {
	x, o, err := indexAnd(h, "Index.train", optional("sample", sample))
	if err != nil {
		return 0, err
	}
	r := request(placement)
	return job(func(ctx context.Context) error { return x.Train(ctx, r, given(&o[0])) }), nil
}

// IndexSearch fills scores and ids.
func IndexSearch(h Handle, queries, allow, scores, ids *Value, k, probes, candidates int64, variant string, placement []int64) (Pending, error) {
	x, err := indexOf(h)
	if err != nil {
		return 0, err
	}
	o, err := arrays("Index.search", named{"queries", queries}, optional("allow", allow), named{"scores", scores}, named{"ids", ids})
	if err != nil {
		return 0, err
	}
	r := request(placement)
	q := &search.Query{Vectors: &o[0], Allow: given(&o[1]), Scores: &o[2], IDs: &o[3], K: k, Probes: probes, Candidates: candidates, Variant: variant}
	if done, err := x.SearchIfBrief(r, q); done || err != nil {
		return 0, err
	}
	detach(o)
	return job(func(ctx context.Context) error { return x.Search(ctx, r, q) }), nil
}

// IndexVectors copies stored vectors to out.
func IndexVectors(h Handle, ids, out *Value, placement []int64) (Pending, error) {
	x, o, err := indexAnd(h, "Index.vectors", named{"ids", ids}, named{"out", out})
	if err != nil {
		return 0, err
	}
	r := request(placement)
	return job(func(ctx context.Context) error { return x.Vectors(ctx, r, &o[0], &o[1]) }), nil
}

// IndexRemove drops vectors. IndexNumber then says how many.
func IndexRemove(h Handle, ids *Value, placement []int64) (Handle, Pending, error) {
	x, o, err := indexAnd(h, "Index.remove", named{"ids", ids})
	if err != nil {
		return 0, 0, err
	}
	r := request(placement)
	result, pending := later(func(ctx context.Context) (float64, error) {
		removed, err := x.Remove(ctx, r, &o[0])
		return float64(removed), err
	})
	return result, pending, nil
}

// IndexRecall compares an index with an exact search. IndexNumber then has the recall.
func IndexRecall(h Handle, queries, allow *Value, k, probes, candidates int64, placement []int64) (Handle, Pending, error) {
	x, o, err := indexAnd(h, "Index.recall", named{"queries", queries}, optional("allow", allow))
	if err != nil {
		return 0, 0, err
	}
	r, q := request(placement), &search.Query{Vectors: &o[0], Allow: given(&o[1]), K: k, Probes: probes, Candidates: candidates}
	result, pending := later(func(ctx context.Context) (float64, error) { return x.Recall(ctx, r, q) })
	return result, pending, nil
}

// IndexHas looks for an id. IndexNumber is then 1 if it is there, and else 0.
func IndexHas(h Handle, id int64) (Handle, Pending, error) {
	x, err := indexOf(h)
	if err != nil {
		return 0, 0, err
	}
	result, pending := later(func(ctx context.Context) (float64, error) {
		found, err := x.Has(ctx, id)
		if !found {
			return 0, err
		}
		return 1, err
	})
	return result, pending, nil
}

// IndexNumber reads the result of a job on an index.
func IndexNumber(result Handle) (float64, error) { return resultOf[float64](result) }

// IndexListIds collects an index's ids, for IndexCopyIds.
func IndexListIds(h Handle) (Handle, Pending, error) { //nolint:revive // Python's name comes from this one
	x, err := indexOf(h)
	if err != nil {
		return 0, 0, err
	}
	result, pending := later(x.IDs)
	return result, pending, nil
}

// IndexCopyIds copies as many ids as fit to a dense host array of int64, and says how many there are.
func IndexCopyIds(result Handle, out *Value) (int64, error) { //nolint:revive // Python's name comes from this one
	ids, err := resultOf[[]int64](result)
	copy(tensor.Slice[int64](uintptr(out.Ptr), out.Shape[0]), ids)
	return int64(len(ids)), err
}
