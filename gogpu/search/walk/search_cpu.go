package walk

import (
	"cmp"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
)

// Candidate is a node in a beam. A lower cost is better.
type Candidate struct {
	Cost     float32
	Node     int32
	followed bool
}

func compare(a, b Candidate) int {
	return cmp.Or(cmp.Compare(a.Cost, b.Cost), cmp.Compare(a.Node, b.Node))
}

// Walker is one goroutine's space for searches on the CPU. They take the same steps as on a GPU.
type Walker struct {
	Graph
	seen    []uint64 // a bit for each linked node
	visited []int32
	costs   []float32
	beam    []Candidate
}

// Walk returns up to `beam` nodes, best first, which last until the next call. score fills in the costs of nodes.
func (w *Walker) Walk(entries []int32, beam int64, score func(nodes []int32, costs []float32)) []Candidate {
	if w.seen == nil {
		w.seen = make([]uint64, dispatch.CeilDiv(w.Linked, 64))
	}
	costsOf := func(nodes []int32) []float32 {
		w.costs = slices.Grow(w.costs[:0], len(nodes))[:len(nodes)]
		score(nodes, w.costs)
		return w.costs
	}
	seeds := cpu.Leaders[float32]{K: int(beam)}
	for i, cost := range costsOf(entries) {
		seeds.Offer(cpu.Ranked[float32]{Key: cost, ID: int64(entries[i])})
	}
	w.beam, w.visited = w.beam[:0], w.visited[:0]
	for _, seed := range seeds.Best() {
		w.beam = append(w.beam, Candidate{Cost: seed.Key, Node: int32(seed.ID)})
		w.visit(int32(seed.ID))
	}
	for range w.steps(beam) {
		known := len(w.visited)
		if !w.follow(w.parents(beam)) {
			break
		}
		for i, cost := range costsOf(w.visited[known:]) {
			w.keep(Candidate{Cost: cost, Node: w.visited[known+i]}, int(beam))
		}
	}
	for _, node := range w.visited {
		w.seen[node/64] = 0
	}
	return w.beam
}

func (w *Walker) visit(node int32) {
	if node != None && int64(node) < w.Linked && w.seen[node/64]>>(node%64)&1 == 0 {
		w.seen[node/64] |= 1 << (node % 64)
		w.visited = append(w.visited, node)
	}
}

// follow visits the links of the best nodes that have not been followed, and says whether there were any.
func (w *Walker) follow(parents int64) (found bool) {
	for i := 0; i < len(w.beam) && parents > 0; i++ {
		c := &w.beam[i]
		if c.followed {
			continue
		}
		c.followed, found = true, true
		if parents--; int64(c.Node) < w.Linked {
			for _, node := range w.row(int64(c.Node)) {
				w.visit(node)
			}
		}
	}
	return found
}

func (w *Walker) keep(c Candidate, beam int) {
	if len(w.beam) == beam {
		if compare(c, w.beam[beam-1]) > 0 {
			return
		}
		w.beam = w.beam[:beam-1]
	}
	at, _ := slices.BinarySearchFunc(w.beam, c, compare)
	w.beam = slices.Insert(w.beam, at, c)
}
