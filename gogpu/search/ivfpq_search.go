package search

import (
	"cmp"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/pairs"
	"gogpu/gogpu/search/pq"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

const (
	// The vectors that one task scores again, and those that it holds at once.
	rescoredInTask, rescoredAtOnce = 64, 8
	// A search holds about this many candidates at once, and as many values of queries.
	mostCandidates = 1 << 22
)

func (x *compressed) plan(t *task, q *Query) (plan, error) {
	if x.coded == nil {
		return x.stored.plan(t, q)
	}
	p := plan{k: q.K, candidates: q.K, probes: x.probesAmong(x.coder.Lists, q), portable: q.Variant != "", asked: q}
	if x.keeps() {
		p.candidates = max(q.K, cmp.Or(x.candidates(q), 2*q.K+64))
	}
	return p, nil
}

func (x *compressed) exact(t *task, p plan) (plan, error) {
	if x.coded == nil {
		return x.stored.exact(t, p)
	}
	if p.reference = true; !x.keeps() {
		return p, fault.Value.Errorf("%s: with rescore=%q the index has only the codes of its vectors, and no exact search to compare with", t.Op, noScores)
	}
	return p, nil
}

func (x *compressed) brief(t *task, q *Query) bool {
	if x.coded == nil {
		return x.stored.brief(t, q)
	}
	count := q.Vectors.Shape[0]
	return t.GPU != nil && x.rescore != fromDisk && count*x.size <= 1<<30 && count*max(2*q.K+64, x.candidates(q))*x.pitch <= 32<<20
}

func (x *compressed) answer(t *task, p plan) error {
	if x.coded == nil {
		return x.stored.answer(t, p)
	}
	if p.reference {
		return x.answerExactly(t, p)
	}
	s := pq.Search{Coder: x.coder, In: x.codes, Probes: cmp.Or(p.probes, x.coder.Lists), Keep: p.candidates, Portable: p.portable}
	if allow := p.asked.Allow; allow != nil {
		set, err := t.setOf(allow, 0)
		if err != nil {
			return err
		}
		s.Allowed, s.Shift, s.Allows = set.table, set.shift, set.holds
	}
	queries := p.queries
	if t.GPU != nil {
		room, err := t.hostBytes(queries.Bytes())
		if err != nil {
			return err
		}
		queries = queries.DenseAt(room, tensor.Host)
		if err := t.Move(t.ctx, &queries, &p.queries); err != nil {
			return err
		}
	}
	step := mostCandidates / max(p.candidates, x.shape.Width())
	for first := int64(0); first < p.count(); first += step {
		floats, err := x.widenQueries(t, queries, first, min(step, p.count()-first))
		if err != nil {
			return err
		}
		found, err := x.shortlist(t, s, floats, p.k)
		if err == nil && x.keeps() {
			err = x.scoreAgain(t, floats, found)
		}
		if err == nil {
			err = x.deliver(t, p, first, found)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// widenQueries is loadQueries on every core, to rows of the model's width.
func (x *compressed) widenQueries(t *task, queries tensor.Tensor, first, count int64) ([]float32, error) {
	const step = 32
	width, padded := x.shape.Width(), pairs.Width(x.dim)
	floats, refusals := make([]float32, count*width), make([]error, dispatch.CeilDiv(count, step))
	err := cpu.Chunks(t.ctx, count, step, func(start, end int64) {
		var own []float32
		own, refusals[start/step] = t.loadQueries(queries, first+start, end-start)
		for i := range int64(len(own)) / padded {
			copy(floats[(start+i)*width:], own[i*padded:][:padded])
		}
	})
	return floats, cmp.Or(err, cmp.Or(refusals...))
}

// shortlist looks in every list for the queries whose nearest ones held fewer than k vectors.
func (x *compressed) shortlist(t *task, s pq.Search, queries []float32, k int64) ([][]pq.Hit, error) {
	found, err := s.Run(t.ctx, &t.Target, queries)
	if err != nil {
		return nil, err
	}
	var short []int
	var again []float32
	width := int(s.Width())
	for i, hits := range found {
		if int64(len(hits)) < k && s.Probes < s.Lists {
			short, again = append(short, i), append(again, queries[i*width:][:width]...)
		}
	}
	s.Probes = s.Lists
	more, err := s.Run(t.ctx, &t.Target, again)
	for i, hits := range more {
		found[short[i]] = hits
	}
	for i, hits := range found {
		if x.metric == scan.Cosine && !slices.ContainsFunc(queries[i*width:][:width], func(v float32) bool { return v != 0 }) {
			for j := range hits {
				hits[j].Cost = 2 // a query of zeros scores 0 against everything
			}
		}
	}
	return found, err
}

// rescorer is one goroutine's space.
type rescorer struct {
	sums, squares *pairs.Scorer
	rows          []byte
}

// scoreAgain replaces estimates with the costs of the original vectors.
func (x *compressed) scoreAgain(t *task, queries []float32, found [][]pq.Hit) error {
	longest := len(slices.MaxFunc(found, func(a, b []pq.Hit) int { return len(a) - len(b) }))
	groups, width := int64(dispatch.CeilDiv(longest, rescoredInTask)), x.shape.Width()
	workers, origin, numbers := make([]*rescorer, cpu.Workers()), make([]float32, width), counting(0, rescoredAtOnce)
	return cpu.For(t.ctx, len(workers), int64(len(found))*groups, func(worker int, task int64) error {
		if workers[worker] == nil {
			workers[worker] = &rescorer{sums: pairs.New(x.dim, x.pitch, x.dtype, x.metric == scan.L2), rows: make([]byte, rescoredAtOnce*x.pitch)}
			if x.metric == scan.Cosine {
				workers[worker].squares = pairs.New(x.dim, x.pitch, x.dtype, true)
			}
		}
		w, query, own := workers[worker], queries[task/groups*width:][:width], found[task/groups]
		own = own[min(len(own), int(task%groups)*rescoredInTask):]
		for hits := range slices.Chunk(own[:min(len(own), rescoredInTask)], rescoredAtOnce) {
			var places [rescoredAtOnce]int32
			for i, h := range hits { // in a loop of their own, the misses overlap
				places[i] = x.places[h.Slot]
			}
			for i := range hits {
				if err := x.kept.read(t.Op, places[i], w.rows[int64(i)*x.pitch:]); err != nil {
					return err
				}
			}
			norms := origin
			if w.squares != nil {
				norms = w.squares.Sums(w.rows, numbers[:len(hits)], origin, numbers[:1])
			}
			for i, sum := range w.sums.Sums(w.rows, numbers[:len(hits)], query, numbers[:1])[:len(hits)] {
				scale, limit := x.costOf(norms[i])
				hits[i].Cost = max(-limit, min(limit, sum*scale))
			}
		}
		return nil
	})
}

// deliver writes the best k hits of the queries from `first` on.
func (x *compressed) deliver(t *task, p plan, first int64, found [][]pq.Hit) error {
	count := int64(len(found))
	scores, ids := make([]float32, count*p.k), make([]int64, count*p.k)
	err := cpu.Chunks(t.ctx, count, 8, func(query, end int64) {
		best := cpu.Leaders[float32]{K: int(p.k)}
		for ; query < end; query++ {
			best.Reset()
			for _, h := range found[query] {
				if !x.keeps() {
					h.Cost = x.shape.ExactScale(h.Cost)
				}
				best.Offer(hit{Key: h.Cost, ID: h.ID})
			}
			t.report(best.Best(), scores[query*p.k:][:p.k], ids[query*p.k:][:p.k])
		}
	})
	if err == nil {
		err = dispatch.Send(t.ctx, &t.Target, p.scores+uintptr(4*first*p.k), scores)
	}
	if err == nil {
		err = dispatch.Send(t.ctx, &t.Target, p.ids+uintptr(8*first*p.k), ids)
	}
	return err
}

// answerExactly takes the originals through the device, a chunk at a time.
func (x *compressed) answerExactly(t *task, p plan) error {
	slots := x.inUse()
	if p.asked.Allow != nil {
		allowed, err := t.readIDs(p.asked.Allow)
		if err != nil {
			return err
		}
		slices.Sort(allowed)
		slots = slices.DeleteFunc(slots, func(slot int32) bool {
			_, found := slices.BinarySearch(allowed, x.ids[slot])
			return !found
		})
	}
	places := p.count() * p.k
	found, scores, ids := make([][]pq.Hit, p.count()), make([]float32, places), make([]int64, places)
	err := x.held(t, slots, func(_ []int32, own []int64, rows block) error {
		chunk := viewOf(x.format, &contents{rows: rows, ids: own})
		exact := plan{queries: p.queries, rows: rows, slots: rows.capacity, k: p.k, scores: p.scores, ids: p.ids}
		if err := dispatch.Send(t.ctx, &t.Target, rows.ids, own); err != nil {
			return err
		}
		if err := chunk.score(t, exact); err != nil {
			return err
		}
		if err := cmp.Or(dispatch.Fetch(t.ctx, &t.Target, scores, p.scores), dispatch.Fetch(t.ctx, &t.Target, ids, p.ids)); err != nil {
			return err
		}
		return cpu.Chunks(t.ctx, p.count(), 16, func(query, end int64) {
			for ; query < end; query++ {
				for i := query * p.k; i < (query+1)*p.k && ids[i] != noID; i++ {
					h := pq.Hit{ID: ids[i], Cost: scores[i]}
					if x.metric != scan.L2 {
						h.Cost = -h.Cost
					}
					found[query] = append(found[query], h)
				}
				found[query] = pq.Best(found[query], p.k)
			}
		})
	})
	if err != nil {
		return err
	}
	return x.deliver(t, p, 0, found)
}
