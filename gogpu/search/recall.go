package search

import (
	"context"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Recall is the share of an exact search's results that the index's own search finds. It is 1 if there are none.
// It does not use the query's Scores or IDs.
func (x *Index) Recall(ctx context.Context, r dispatch.Request, q *Query) (float64, error) {
	const op = "Index.recall"
	if err := x.check(op, q); err != nil {
		return 0, err
	}
	count := q.Vectors.Shape[0]
	if count == 0 {
		return 0, fault.Value.Errorf("%s: expected at least one query", op)
	}
	t, err := x.begin(ctx, op, r, q.Vectors, q.Allow)
	if err != nil {
		return 0, err
	}
	var results [2][]int64
	err = x.read(t, func() error {
		p, err := x.kind.plan(t, q)
		if err != nil {
			return err
		}
		if err := t.allocResults(&p, count); err != nil {
			return err
		}
		exact, err := x.kind.exact(t, p)
		if err != nil {
			return err
		}
		return t.withQueries(q.Vectors, nil, func(queries tensor.Tensor) error {
			for i, p := range []plan{exact, p} {
				p.queries, results[i] = queries, make([]int64, count*q.K)
				if err := x.kind.answer(t, p); err != nil {
					return err
				}
				if err := dispatch.Fetch(t.ctx, &t.Target, results[i], p.ids); err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err != nil {
		return 0, err
	}
	return shareFound(results[0], results[1], int(q.K)), nil
}

func shareFound(exact, own []int64, k int) float64 {
	var found, wanted float64
	returned := make(map[int64]bool, k)
	for at := 0; at < len(exact); at += k {
		clear(returned)
		for _, id := range own[at : at+k] {
			returned[id] = true
		}
		for _, id := range exact[at : at+k] {
			if id == noID {
				break
			}
			if wanted++; returned[id] {
				found++
			}
		}
	}
	if wanted == 0 {
		return 1
	}
	return found / wanted
}
