package search

import (
	"cmp"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/search/pairs"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/search/walk"
	"gogpu/gogpu/tensor"
)

const leastBeam = 64

// beamFor returns the number of nodes that a search keeps, or 0 for an exact search.
func (x *graphed) beamFor(q *Query) int64 {
	beam := max(q.K, cmp.Or(x.candidates(q), min(max(leastBeam, 2*q.K), MaxK)))
	if q.Allow != nil && q.allowed() < x.size {
		// The walk passes through any node, so a wider beam makes up for those that it may not return.
		beam = beam * x.size / max(1, q.allowed())
	}
	if x.linked == 0 || beam > MaxK || beam >= x.size {
		return 0
	}
	return beam
}

func (x *graphed) plan(t *task, q *Query) (plan, error) {
	p, err := x.stored.plan(t, q)
	if q.Allow == nil || p.allow != 0 { // otherwise the plan has its own few rows
		p.candidates = x.beamFor(q)
	}
	return p, err
}

func (x *graphed) brief(t *task, q *Query) bool {
	beam := x.beamFor(q)
	if beam == 0 || t.GPU == nil { // a walk on a GPU is quick, even if it must be done again exactly
		return x.stored.brief(t, q)
	}
	return x.stored.brief(t, q) && q.Vectors.Shape[0]*beam*x.options.Degree*max(x.dim, 64) <= 1e10
}

func (x *graphed) answer(t *task, p plan) error {
	if p.candidates == 0 {
		return x.scan(t, p)
	}
	d := x.current()
	unfilled, err := x.walk(t, &d, p)
	if err != nil || !unfilled {
		return err
	}
	return t.refill(x.scan, p)
}

// walk answers from the graph, and reports whether any place is unfilled. If the plan's rows have no ids, it gives slots.
func (x *graphed) walk(t *task, d *draft, p plan) (unfilled bool, err error) {
	if t.GPU == nil {
		return x.walkOnCPU(t, d, p)
	}
	part := *t
	part.format = x.whole
	defer func() { t.owned = part.owned }()
	s := walk.Search{
		Search: scan.Search{
			Rows: x.scanned(p.rows, d.size), Metric: x.metric, Allow: p.allow, Portable: p.portable, FirstRow: t.firstRow,
			Queries: p.queries.Ptr, QueryType: p.queries.DType, Count: p.count(), K: p.k, Scores: p.scores, IDs: p.ids,
		},
		Graph: x.graph(d), Coded: x.codes != nil, Beam: p.candidates, Entries: d.starts.values, EntryCount: d.startCount(),
		EntryRows: func() (scan.Rows, error) {
			rows, err := x.expand(&part, d.rows, route{count: d.startCount(), fromGPU: d.starts.values})
			rows.ids = 0
			return x.scanned(rows, d.startCount()), err
		},
	}
	return s.Run(t.ctx, &t.Target)
}

// cpuWalker is one goroutine's space.
type cpuWalker struct {
	walk.Walker
	scorer  *pairs.Scorer
	decoded []float32
	places  []int32
	hits    []hit
	scored  int64
}

func (x *graphed) newWalker(d *draft) *cpuWalker {
	w := &cpuWalker{Walker: walk.Walker{Graph: x.graph(d)}}
	if x.codes == nil {
		w.scorer = pairs.New(x.dim, x.pitch, x.dtype, x.metric == scan.L2)
	} else {
		w.scorer = pairs.New(x.dim, x.dim*4, tensor.Float32, x.metric == scan.L2)
		w.decoded, w.places = make([]float32, pairs.MaxRows*x.dim), counting(0, pairs.MaxRows)
	}
	return w
}

func (x *graphed) costs(w *cpuWalker, d *draft, query []float32, nodes []int32, costs []float32) {
	norms, chosen := tensor.Slice[float32](d.rows.norms, d.size), []int32{0}
	w.scored += int64(len(nodes))
	for some := range slices.Chunk(nodes, pairs.MaxRows) {
		matrix, rows := tensor.Slice[byte](d.rows.values, d.size*x.pitch), some
		if x.codes != nil {
			for i, node := range some {
				walk.Widen(*x.codes, w.decoded[int64(i)*x.dim:][:x.dim], d.rows.values, int64(node))
			}
			matrix, rows = cuda.BytesOf(w.decoded), w.places[:len(some)]
		}
		for i, sum := range w.scorer.Sums(matrix, rows, query, chosen)[:len(some)] {
			scale, limit := x.costOf(norms[some[i]])
			costs[i] = max(-limit, min(limit, sum*scale))
		}
		costs = costs[len(some):]
	}
}

func (x *graphed) walkOnCPU(t *task, d *draft, p plan) (unfilled bool, err error) {
	walkers, starts := make([]*cpuWalker, cpu.Workers()), tensor.Slice[int32](d.starts.values, d.startCount())
	scores, ids := tensor.Slice[float32](p.scores, p.count()*p.k), tensor.Slice[int64](p.ids, p.count()*p.k)
	width, step := pairs.Width(t.dim), max(1, batchBytes/(t.dim*4))
	for first := int64(0); first < p.count() && err == nil; first += step {
		var queries []float32
		if queries, err = t.loadQueries(p.queries, first, min(step, p.count()-first)); err != nil {
			break
		}
		err = cpu.For(t.ctx, len(walkers), int64(len(queries))/width, func(worker int, i int64) error {
			if walkers[worker] == nil {
				walkers[worker] = x.newWalker(d)
			}
			w := walkers[worker]
			w.hits = w.hits[:0]
			for _, c := range w.Walk(starts, p.candidates, func(nodes []int32, costs []float32) { x.costs(w, d, queries[i*width:], nodes, costs) }) {
				id := int64(c.Node)
				if p.allow != 0 && tensor.Slice[uint32](p.allow, id/32+1)[id/32]>>(id%32)&1 == 0 {
					continue
				}
				if p.rows.ids != 0 {
					id = x.ids[id]
				}
				w.hits = append(w.hits, hit{Key: c.Cost, ID: id})
			}
			slices.SortFunc(w.hits, func(a, b hit) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.ID, b.ID)) })
			t.report(w.hits, scores[(first+i)*p.k:][:p.k], ids[(first+i)*p.k:][:p.k])
			return nil
		})
	}
	var scored int64
	for _, w := range walkers {
		if w != nil {
			scored += w.scored
		}
	}
	t.Count(float64(2*scored*t.dim), float64(scored*x.pitch))
	return slices.Contains(ids, noID), err
}
