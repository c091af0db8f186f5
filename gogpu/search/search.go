package search

import (
	"context"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// MaxK is the most results for a query.
const MaxK = scan.MaxK

var variants = []string{"portable"}

// Query is a batch of queries, and the dense arrays that receive K results for each.
type Query struct {
	Vectors *dispatch.Operand
	K       int64
	// Allow, if set, holds the ids that may be returned.
	Allow *dispatch.Operand
	// Probes, if set, is the number of lists to look in.
	Probes int64
	// Candidates, if set, is the number that an approximate search keeps, of which it returns the best.
	Candidates int64
	Variant    string
	// Scores are float32, and IDs int64. They are best first, and ties go to the lower id.
	Scores, IDs *dispatch.Operand

	elsewhere float64 // the share of the vectors that other shards hold
}

// allowed is the number of ids in Allow, less those that other shards are likely to hold.
func (q *Query) allowed() int64 { return q.Allow.Len() - int64(q.elsewhere*float64(q.Allow.Len())) }

func (x *Index) check(op string, q *Query) error {
	if err := x.asMatrix(op, q.Vectors); err != nil {
		return err
	}
	if q.K < 1 || q.K > MaxK {
		return fault.Value.Errorf("%s: expected k from 1 to %d, got %d", op, MaxK, q.K)
	}
	if q.Variant != "" {
		if _, err := dispatch.Choose(op, "variant", q.Variant, variants); err != nil {
			return err
		}
	}
	if err := checkIDs(op, q.Allow); err != nil {
		return err
	}
	if q.Allow != nil && len(q.Allow.Shape) > 1 { // it would pass for a row of ids for each query
		return fault.Value.Errorf("%s: expected allow of shape (n,), which holds for every query, got %s", op, tensor.FormatShape(q.Allow.Shape))
	}
	return x.options.checkEffort(op, q.Probes, q.Candidates)
}

func (x *Index) beginSearch(ctx context.Context, r dispatch.Request, q *Query) (*task, error) {
	const op = "Index.search"
	if err := x.check(op, q); err != nil {
		return nil, err
	}
	places := q.Vectors.Shape[0] * q.K
	if q.Scores.DType != tensor.Float32 || q.IDs.DType != tensor.Int64 || q.Scores.Len() != places || q.IDs.Len() != places {
		return nil, fault.Value.Errorf("%s: expected room for %d float32 scores and int64 ids", op, places)
	}
	q.Scores.Write, q.IDs.Write = true, true
	return x.begin(ctx, op, r, q.Vectors, q.Allow, q.Scores, q.IDs)
}

// Search finds the best vectors for each query. A place stays unfilled only if the index has too few that are allowed.
func (x *Index) Search(ctx context.Context, r dispatch.Request, q *Query) error {
	t, err := x.beginSearch(ctx, r, q)
	if err != nil {
		return err
	}
	return x.read(t, func() error { return x.search(t, q) })
}

// SearchIfBrief is Search, if that has neither much to do nor a write to wait for. It reports whether it searched.
// A caller that must stay responsive can then spare most searches the change to another thread.
func (x *Index) SearchIfBrief(r dispatch.Request, q *Query) (bool, error) {
	t, err := x.beginSearch(context.Background(), r, q)
	if err != nil || !x.mu.TryRLock() {
		return false, err
	}
	defer x.mu.RUnlock()
	if q.Allow != nil && q.Allow.Len() > 1<<24 || !x.kind.brief(t, q) {
		return false, nil
	}
	return true, x.perform(t, func() error { return x.search(t, q) })
}

func (x stored) brief(t *task, q *Query) bool {
	most := 1e8 // products, for about a tenth of a second on slow hardware
	if t.GPU != nil {
		most = 1e12
	}
	count := float64(q.Vectors.Shape[0])
	return max(count, 16)*float64(x.end()+1<<12)*float64(max(x.dim, 64)) <= most
}

// plan is a search of dense arrays on the index's device.
type plan struct {
	queries     tensor.Tensor
	rows        block // the index's, or those that are allowed
	slots       int64
	k, probes   int64   // with 0 probes, it is exact
	candidates  int64   // for the kinds that keep them
	allow       uintptr // a bit for each slot, or 0
	scores, ids uintptr
	portable    bool
	// Shards make their own plans for what was asked, and for a reference search make them exact.
	asked     *Query
	reference bool
}

func (p *plan) count() int64 { return p.queries.Shape[0] }

// allocResults gives a plan room for the results of `count` queries.
func (t *task) allocResults(p *plan, count int64) error {
	ids := dispatch.Padded(count * p.k * 8)
	room, err := t.alloc(ids + count*p.k*4)
	p.ids, p.scores = room.values, room.values+uintptr(ids)
	return err
}

func (x stored) plan(t *task, q *Query) (p plan, err error) {
	p = plan{rows: x.rows, slots: x.end(), k: q.K, probes: x.probesFor(q), portable: q.Variant != ""}
	if q.Allow != nil {
		err = x.restrict(t, &p, q.Allow)
	}
	return p, err
}

func (x *Index) search(t *task, q *Query) error {
	if q.Vectors.Shape[0] == 0 {
		return nil
	}
	p, err := x.kind.plan(t, q)
	if err != nil {
		return err
	}
	return t.withQueries(q.Vectors, []*dispatch.Operand{q.Scores, q.IDs}, func(queries tensor.Tensor) error {
		p.queries, p.scores, p.ids = queries, q.Scores.Ptr, q.IDs.Ptr
		return x.kind.answer(t, p)
	})
}

// withQueries calls use with the queries dense, on the device, and of a type that can be scored. The others are staged too.
func (t *task) withQueries(o *dispatch.Operand, others []*dispatch.Operand, use func(tensor.Tensor) error) error {
	if o.DType >= tensor.Float16 && o.DType <= tensor.Float64 {
		return t.Run(t.ctx, append(others, o), func() error { return use(o.Tensor) })
	}
	wide, err := t.widened(o)
	if err != nil {
		return err
	}
	return t.Run(t.ctx, others, func() error { return use(wide) })
}

func (x *Index) score(t *task, p plan) error {
	if t.GPU == nil {
		return x.scoreOnCPU(t, p)
	}
	s := scan.Search{
		Rows: x.scanned(p.rows, p.slots), Metric: x.metric, Allow: p.allow, Portable: p.portable, FirstRow: t.firstRow,
		Queries: p.queries.Ptr, QueryType: p.queries.DType, Count: p.count(), K: p.k, Scores: p.scores, IDs: p.ids,
	}
	if p.probes > 0 {
		s.Probes, s.Lists = p.probes, &scan.Lists{Centroids: x.scanned(x.centroids, int64(len(x.lists))), Spans: x.spans.values, Reach: x.reach}
		s.Lists.Centroids.IDs = 0
	}
	return s.Run(t.ctx, &t.Target)
}
