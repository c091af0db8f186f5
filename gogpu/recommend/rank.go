package recommend

import (
	"context"
	"math"
	"slices"
	"time"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/pairs"
)

// leastSpread keeps scores that hardly differ from outweighing diversity.
const leastSpread = 0.1

// candidate is an item that may be picked.
type candidate struct {
	Result
	// value is its marginal relevance, given the first `compared` picks. More picks can only lower it.
	value, likeness float32
	compared        int32
}

// ranker is the state of one ranking, and space that is kept for the next.
type ranker struct {
	*Query
	ctx    context.Context
	scorer *pairs.Scorer
	caps   caps
	stages stageRoom

	cursor    int     // of the next hit
	complete  bool    // the hits hold every item that could still qualify
	relevance float32 // the weight of a score against likeness
	pool      []candidate
	heap      []int32 // of places in the pool
	picks     []Result
	picked    []float32 // their vectors, as queries for the scorer
	rows      []int32
}

// Rank finishes a query that has been retrieved. The response holds the error too.
func (q *Query) Rank(ctx context.Context) (Response, error) {
	start, c := time.Now(), q.r.catalog
	response := Response{Err: q.err, ids: c.ids, fields: q.fields}
	if !q.retrieved {
		response.Err = fault.Other.Errorf("a query is ranked once, after it has been retrieved")
	}
	if q.retrieved = false; response.Err == nil {
		response.Err = q.r.use(func() (err error) {
			k, _ := c.rankers.Get().(*ranker)
			if k == nil {
				k = &ranker{scorer: pairs.New(int64(c.vectors.dim), c.vectors.pitch(), c.vectors.dtype, false)}
			}
			k.Query, k.ctx = q, ctx
			response.Results, err = k.rank()
			k.Query, k.ctx = nil, nil
			c.rankers.Put(k)
			return err
		})
	}
	response.Times = q.times
	response.Times.Rank = time.Since(start)
	return response, response.Err
}

func (k *ranker) rank() ([]Result, error) {
	k.complete = len(k.hits) == k.r.Len()
	k.caps.begin(k.r.categories, k.cap)
	k.stages.begin()
	err := k.fill()
	if err == nil && len(k.picks) < k.k && k.caps.refused {
		err = k.fillByPlan()
	}
	if err != nil {
		return nil, err
	}
	for i := range k.picks {
		k.picks[i].ID = ID(k.r.ids.Cells.At(int(k.picks[i].Row)))
	}
	return k.picks, nil
}

// fill ranks the nearest items that qualify, and then the next nearest, for as long as caps leave places open.
func (k *ranker) fill() error {
	k.cursor, k.picks, k.picked = 0, make([]Result, 0, k.k), k.picked[:0]
	for len(k.picks) < k.k {
		if err := k.gather(); err != nil || len(k.pool) == 0 {
			return err
		}
		k.score()
		if err := k.pickInTurn(); err != nil {
			return err
		}
	}
	return nil
}

func (k *ranker) score() {
	k.scoreByStages()
	least, most := float32(math.MaxFloat32), float32(-math.MaxFloat32)
	for i := range k.pool {
		c := &k.pool[i]
		if k.weights[Popularity] != 0 {
			c.Parts[Popularity] = k.r.popularity[c.Row]
		}
		for part, weight := range k.weights {
			c.Parts[part] = float32(c.Parts[part]*weight) + 0 // never -0
			c.Score += c.Parts[part]
		}
		least, most = min(least, c.Score), max(most, c.Score)
	}
	// A text is about as near to its first candidate as to its last, while items may be very alike or not at all.
	// Unscaled, a little diversity would push out the best answers.
	if len(k.picks) == 0 {
		k.relevance = (1 - k.diversity) / max(most-least, leastSpread)
	}
	for i := range k.pool {
		k.pool[i].value = k.relevance * k.pool[i].Score
	}
}

// longProducts is some milliseconds of work.
const longProducts = 1 << 25

func (k *ranker) pickInTurn() error {
	if k.diversity > 0 && k.k*len(k.pool)*k.r.vectors.dim > longProducts {
		return k.r.long.run(k.ctx, k.pick)
	}
	return k.pick()
}

// pick takes candidates by maximal marginal relevance. Only the leader is compared with the picks that it has not
// met, since the others can only fall further behind. So most vectors are never read.
func (k *ranker) pick() error {
	k.heap = resized(k.heap, len(k.pool))
	for i := range k.heap {
		k.heap[i] = int32(i)
	}
	for i := len(k.heap)/2 - 1; i >= 0; i-- {
		k.sink(i)
	}
	for step := 0; len(k.heap) > 0 && len(k.picks) < k.k; step++ {
		if step%1024 == 0 && k.ctx.Err() != nil {
			return k.ctx.Err()
		}
		leader := &k.pool[k.heap[0]]
		open := k.caps.admits(leader.Row)
		if open && k.diversity > 0 && int(leader.compared) < len(k.picks) {
			k.compare(leader)
		} else {
			if open {
				k.take(leader)
			}
			last := len(k.heap) - 1
			k.heap[0], k.heap = k.heap[last], k.heap[:last]
		}
		k.sink(0)
	}
	return nil
}

// ahead breaks ties by score, and then by the order of the table.
func (k *ranker) ahead(i, j int) bool {
	a, b := &k.pool[k.heap[i]], &k.pool[k.heap[j]]
	if a.value != b.value {
		return a.value > b.value
	}
	return a.Score > b.Score || a.Score == b.Score && a.Row < b.Row
}

func (k *ranker) sink(i int) {
	for child := 2*i + 1; child < len(k.heap); i, child = child, 2*child+1 {
		if child+1 < len(k.heap) && k.ahead(child+1, child) {
			child++
		}
		if !k.ahead(child, i) {
			return
		}
		k.heap[i], k.heap[child] = k.heap[child], k.heap[i]
	}
}

// counting is 0, 1, 2 and so on, for choosing a scorer's queries.
var counting = func() (numbers [MaxK]int32) {
	for i := range numbers {
		numbers[i] = int32(i)
	}
	return numbers
}()

func (k *ranker) compare(c *candidate) {
	k.rows = append(k.rows[:0], c.Row)
	unmet := counting[c.compared:min(len(k.picks), int(c.compared)+pairs.MaxQueries)]
	c.likeness = max(c.likeness, slices.Max(k.scorer.Sums(k.r.vectors.bytes(), k.rows, k.picked, unmet)[:len(unmet)]))
	c.value, c.compared = k.relevance*c.Score-k.diversity*c.likeness, c.compared+int32(len(unmet))
}

func (k *ranker) take(c *candidate) {
	k.caps.take(c.Row)
	if k.picks = append(k.picks, c.Result); k.diversity > 0 && len(k.picks) < k.k {
		at := len(k.picked)
		k.picked = append(k.picked, make([]float32, k.r.vectors.width())...)
		k.r.vectors.load(k.picked[at:], c.Row)
	}
}
