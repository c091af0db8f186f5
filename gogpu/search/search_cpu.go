package search

import (
	"cmp"
	"math"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/search/pairs"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// batchBytes bounds the candidates and queries held at once.
const batchBytes = 64 << 20

// hit is a candidate, whose key is its cost.
type hit = cpu.Ranked[float32]

const hitBytes = 16

// piece is a run of slots, and the queries that look there.
type piece struct {
	first, count int64
	queries      []int32
}

// cpuSearch is a batch of queries against some rows.
type cpuSearch struct {
	*task
	rows    block
	ids     []int64 // without them, an id is the number of its slot
	allow   uintptr
	queries []float32
}

func (x *Index) scoreOnCPU(t *task, p plan) error {
	step := max(1, min(1<<12, batchBytes/(t.dim*4+int64(cpu.Workers())*max(p.k, p.probes)*2*hitBytes)))
	var products float64
	for first := int64(0); first < p.count(); first += step {
		queries, err := t.loadQueries(p.queries, first, min(step, p.count()-first))
		if err != nil {
			return err
		}
		s := cpuSearch{t, x.rows, x.ids, p.allow, queries}
		pieces := s.everything(p.slots)
		if p.probes > 0 {
			if pieces, err = x.probeOnCPU(s, p.probes); err != nil {
				return err
			}
		}
		found, err := s.run(pieces, p.k)
		if err != nil {
			return err
		}
		for _, piece := range pieces {
			products += float64(piece.count) * float64(len(piece.queries))
		}
		for i, hits := range found {
			at := uintptr((first + int64(i)) * p.k)
			t.report(hits, tensor.Slice[float32](p.scores+at*4, p.k), tensor.Slice[int64](p.ids+at*8, p.k))
		}
	}
	t.Count(2*products*float64(t.dim), min(products, float64(x.end()))*float64(t.pitch))
	return nil
}

// loadQueries checks queries, and converts them to float32. Under cosine, it also gives them a length of 1.
func (t *task) loadQueries(all tensor.Tensor, first, count int64) ([]float32, error) {
	queries, given := make([]float32, count*pairs.Width(t.dim)), make([]float64, t.dim)
	for i := range count {
		tensor.Load(given, all.At((first+i)*t.dim), all.DType)
		largest := 0.0
		for _, v := range given {
			largest = max(largest, math.Abs(v))
		}
		if largest-largest != 0 {
			return nil, t.refuse("queries", flaw(first+i)*flawKinds+notFinite)
		}
		length := 1.0
		if t.metric == scan.Cosine && largest > 0 {
			for j := range given {
				given[j] /= largest
			}
			length = math.Sqrt(squaredLength(given))
		} else if squaredLength(given) > scan.MaxNorm {
			return nil, t.refuse("queries", flaw(first+i)*flawKinds+tooLong)
		}
		for j, v := range given {
			queries[i*pairs.Width(t.dim)+int64(j)] = float32(v / length)
		}
	}
	return queries, nil
}

func (t *task) report(hits []hit, scores []float32, ids []int64) {
	for i := range ids {
		h := hit{Key: float32(math.Inf(1)), ID: noID}
		if i < len(hits) {
			h = hits[i]
		}
		if scores[i], ids[i] = h.Key, h.ID; t.metric != scan.L2 {
			scores[i] = 0 - h.Key
		}
	}
}

// cut appends pieces that are small enough to share among the cores, and to stop between.
func (s *cpuSearch) cut(pieces []piece, first, count int64, queries []int32) []piece {
	for group := range slices.Chunk(queries, pairs.MaxQueries) {
		step := s.rowsIn(2 << 20)
		for done := int64(0); done < count; done += step {
			pieces = append(pieces, piece{first + done, min(step, count-done), group})
		}
	}
	return pieces
}

func (s *cpuSearch) count() int64 { return int64(len(s.queries)) / pairs.Width(s.dim) }

func (s *cpuSearch) everything(slots int64) []piece {
	all := make([]int32, s.count())
	for i := range all {
		all[i] = int32(i)
	}
	return s.cut(nil, 0, slots, all)
}

func (x *Index) probeOnCPU(s cpuSearch, probes int64) (pieces []piece, err error) {
	coarse := cpuSearch{task: s.task, rows: x.centroids, queries: s.queries}
	nearest, err := coarse.run(coarse.everything(int64(len(x.lists))), probes)
	if err != nil {
		return nil, err
	}
	visitors := make([][]int32, len(x.lists))
	for query, hits := range nearest {
		for _, h := range hits {
			visitors[h.ID] = append(visitors[h.ID], int32(query))
		}
	}
	for i, l := range x.lists {
		pieces = s.cut(pieces, l.first, l.count, visitors[i])
	}
	return pieces, nil
}

// cpuWorker is one goroutine's space.
type cpuWorker struct {
	*cpuSearch
	best   []cpu.Leaders[float32] // for each query
	slots  []int32
	scorer *pairs.Scorer
}

// run returns the best k for each query, in order.
func (s *cpuSearch) run(pieces []piece, k int64) ([][]hit, error) {
	workers := make([]*cpuWorker, cpu.Workers())
	err := cpu.For(s.ctx, len(workers), int64(len(pieces)), func(worker int, i int64) error {
		if workers[worker] == nil {
			best := slices.Repeat([]cpu.Leaders[float32]{{K: int(k)}}, int(s.count()))
			workers[worker] = &cpuWorker{cpuSearch: s, best: best, scorer: pairs.New(s.dim, s.pitch, s.dtype, s.metric == scan.L2)}
		}
		workers[worker].scan(pieces[i])
		return nil
	})
	if err != nil {
		return nil, err
	}
	workers = slices.DeleteFunc(workers, func(w *cpuWorker) bool { return w == nil })
	found := make([][]hit, s.count())
	return found, cpu.Chunks(s.ctx, s.count(), pairs.MaxQueries, func(query, end int64) {
		for ; query < end; query++ {
			all := cpu.Leaders[float32]{K: int(k)}
			for _, w := range workers {
				for _, h := range w.best[query].Best() {
					all.Offer(h)
				}
			}
			found[query] = all.Best()
		}
	})
}

func (w *cpuWorker) scan(p piece) {
	end := p.first + p.count
	norms := tensor.Slice[float32](w.rows.norms, end)
	for slot := p.first; slot < end; {
		for w.slots = w.slots[:0]; slot < end && len(w.slots) < pairs.MaxRows; slot++ {
			if norms[slot] >= 0 && (w.allow == 0 || tensor.Slice[uint32](w.allow, slot/32+1)[slot/32]>>(slot%32)&1 == 1) {
				w.slots = append(w.slots, int32(slot))
			}
		}
		if len(w.slots) == 0 {
			return
		}
		sums := w.scorer.Sums(tensor.Slice[byte](w.rows.values, end*w.pitch), w.slots, w.queries, p.queries)
		for i, slot := range w.slots {
			w.offer(slot, norms[slot], p.queries, sums[i*len(p.queries):])
		}
	}
}

// costOf turns a sum over a row into a cost, which is lower for a better row: it is scaled, and kept within the limit.
func (f *format) costOf(norm float32) (scale, limit float32) {
	switch f.metric {
	case scan.L2:
		return 1, math.MaxFloat32
	case scan.Cosine:
		return float32(-1 / math.Sqrt(float64(cmp.Or(norm, 1)))), 1
	default:
		return -1, math.MaxFloat32
	}
}

func (w *cpuWorker) offer(slot int32, norm float32, queries []int32, sums []float32) {
	id := int64(slot)
	if w.ids != nil {
		id = w.ids[slot]
	}
	scale, limit := w.costOf(norm)
	for i, query := range queries {
		if cost := max(-limit, min(limit, sums[i]*scale)); w.best[query].Wants(cost) {
			w.best[query].Offer(hit{Key: cost, ID: id})
		}
	}
}
