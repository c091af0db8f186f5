package stages

import "math"

const (
	// damping is the chance that a walk takes another step. At a half, most end within two, and the work stays local.
	damping = 0.5
	// tolerance is the most that is left unspread at an item, for each of its links. It bounds the error of any rank
	// over its item's degree, and a walk follows at most 1 / (tolerance × (1 − damping)) links, whatever the graph.
	tolerance = 1e-4
)

// visit is what a walk knows of one item.
type visit struct {
	row              int32
	degree, residual float32
	arrived          float32 // all that has come, which is the rank / (1 − damping)
}

// Walk is personalised PageRank near some seeds, by Andersen, Chung and Lang's local push. It keeps its memory for the
// next request.
type Walk struct {
	graph  *Graph
	scale  float32
	places places
	visits []visit
	queue  []int32
}

// Spread starts afresh from some seeds.
func (w *Walk) Spread(g *Graph, seeds []Seed) {
	w.graph, w.visits, w.queue = g, w.visits[:0], w.queue[:0]
	w.places.reset()
	var squares float64
	for _, seed := range seeds {
		w.add(seed.Row, seed.Weight)
		squares += float64(seed.Weight * seed.Weight)
	}
	// One step between items of K links then counts 1. Several seeds dilute it as they do the cosine with their mean.
	w.scale = float32(float64(g.K*g.K) / (damping * math.Sqrt(squares)))
	for next := 0; next < len(w.queue); next++ { //nolint:intrange // the queue grows
		from := &w.visits[w.queue[next]]
		share, row := damping*from.residual/from.degree, from.row
		from.residual = 0
		for _, to := range g.Targets[g.Offsets[row]:g.Offsets[row+1]] {
			w.add(to, share)
		}
	}
}

// add raises an item's residual, and queues the item if that takes it past the tolerance.
func (w *Walk) add(row int32, share float32) {
	at, fresh := w.places.take(row)
	if fresh {
		w.visits = append(w.visits, visit{row: row, degree: float32(w.graph.degree(row))})
	}
	v := &w.visits[at]
	before, limit := v.residual, tolerance*v.degree
	v.arrived += share
	if v.residual += share; before < limit && v.residual >= limit {
		w.queue = append(w.queue, at)
	}
}

// Score gives each row x / (1 + x), where x is in proportion to its rank over its degree. Without that division, a hub
// would be near everything.
func (w *Walk) Score(rows []int32, scores []float32) {
	for i, row := range rows {
		scores[i] = 0
		if at := w.places.find(row); at >= 0 {
			x := w.scale * w.visits[at].arrived / max(1, w.visits[at].degree)
			scores[i] = x / (1 + x)
		}
	}
}
