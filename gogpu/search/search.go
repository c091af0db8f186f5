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
	Probes  int64
	Variant string
	// Scores are float32, and IDs int64. They are best first, and ties go to the lower id.
	Scores, IDs *dispatch.Operand
}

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
	return x.options.checkProbes(op, q.Probes)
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
	most := 1e8 // products, for about a tenth of a second on slow hardware
	if t.GPU != nil {
		most = 1e12
	}
	count := float64(q.Vectors.Shape[0])
	if max(count, 16)*float64(x.end()+1<<12)*float64(max(x.dim, 64)) > most || q.Allow != nil && q.Allow.Len() > 1<<24 {
		return false, nil
	}
	return true, x.perform(t, func() error { return x.search(t, q) })
}

// plan is a search of dense arrays on the index's device.
type plan struct {
	queries     tensor.Tensor
	k, probes   int64   // with 0 probes, it is exact
	allow       uintptr // a bit for each slot, or 0
	scores, ids uintptr
	portable    bool
}

func (p *plan) count() int64 { return p.queries.Shape[0] }

func (x *Index) search(t *task, q *Query) (err error) {
	if q.Vectors.Shape[0] == 0 {
		return nil
	}
	p := plan{k: q.K, probes: x.probesFor(q), portable: q.Variant != ""}
	if p.allow, err = x.allowed(t, q.Allow); err != nil {
		return err
	}
	return t.withQueries(q.Vectors, []*dispatch.Operand{q.Scores, q.IDs}, func(queries tensor.Tensor) error {
		p.queries, p.scores, p.ids = queries, q.Scores.Ptr, q.IDs.Ptr
		return x.answer(t, p)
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

// probesFor returns the number of lists to look in, or 0 for an exact search.
func (x *Index) probesFor(q *Query) int64 {
	if !x.trained() || x.size == 0 {
		return 0
	}
	probes, lists := float64(x.probes(q.Probes, int64(len(x.lists)), x.size)), float64(len(x.lists))
	most := lists - 1
	if q.Allow != nil && q.Allow.Len() < x.size {
		// More lists make up for the vectors that are left out. Far past this many, a scan of everything is as fast.
		most = min(most, max(probes, lists/4))
		probes *= float64(x.size) / float64(max(1, q.Allow.Len()))
	}
	if probes > min(most, scan.MaxK) {
		return 0
	}
	return int64(probes)
}

// answer runs a plan, and then searches exactly for the queries whose lists held fewer than k vectors.
func (x *Index) answer(t *task, p plan) error {
	if err := x.score(t, p); err != nil || p.probes == 0 {
		return err
	}
	if p.allow == 0 && x.shortest[p.probes-1] >= p.k {
		return nil
	}
	short, err := t.unfilled(p)
	if err != nil || len(short) == 0 {
		return err
	}
	count, here := int64(len(short)), t.Device.Index()
	room, err := t.alloc(dispatch.Padded(count*p.k*8) + dispatch.Padded(count*p.k*4) + count*t.dim*p.queries.ItemSize)
	if err != nil {
		return err
	}
	again := p
	again.probes, again.ids = 0, room.values
	again.scores = again.ids + uintptr(dispatch.Padded(count*p.k*8))
	again.queries = tensor.Dense(again.scores+uintptr(dispatch.Padded(count*p.k*4)), here, p.queries.DType, count, t.dim)
	if err := t.moveLines(again.queries.Ptr, p.queries.Ptr, t.dim*p.queries.ItemSize, route{count: count, from: short}); err != nil {
		return err
	}
	if err := x.score(t, again); err != nil {
		return err
	}
	if err := t.moveLines(p.scores, again.scores, p.k*4, route{count: count, to: short}); err != nil {
		return err
	}
	return t.moveLines(p.ids, again.ids, p.k*8, route{count: count, to: short})
}

// unfilled lists the queries whose last place is empty.
func (t *task) unfilled(p plan) (queries []int32, err error) {
	room, err := t.alloc(p.count() * 8)
	if err != nil {
		return nil, err
	}
	dense := tensor.Dense(room.values, t.Device.Index(), tensor.Int64, p.count())
	column, last := dense, make([]int64, p.count())
	column.Ptr, column.Strides = p.ids+uintptr(p.k-1)*8, []int64{p.k * 8}
	if err := t.Move(t.ctx, &dense, &column); err != nil {
		return nil, err
	}
	err = fetch(t, last, room.values)
	for i, id := range last {
		if id == noID {
			queries = append(queries, int32(i))
		}
	}
	return queries, err
}

func (x *Index) score(t *task, p plan) error {
	if t.GPU == nil {
		return x.scoreOnCPU(t, p)
	}
	s := scan.Search{
		Rows: x.scanned(x.rows, x.end()), Metric: x.metric, Allow: p.allow, Portable: p.portable,
		Queries: p.queries.Ptr, QueryType: p.queries.DType, Count: p.count(), K: p.k, Scores: p.scores, IDs: p.ids,
	}
	if p.probes > 0 {
		s.Probes, s.Lists = p.probes, &scan.Lists{Centroids: x.scanned(x.centroids, int64(len(x.lists))), Spans: x.spans.values, Reach: x.reach}
		s.Lists.Centroids.IDs = 0
	}
	return s.Run(t.ctx, &t.Target)
}
