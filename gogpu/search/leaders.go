package search

import (
	"cmp"
	"math"
	"slices"
)

// hit is a candidate on the CPU. A lower cost is better, and then a lower id.
type hit struct {
	cost float32
	id   int64
}

const hitBytes = 16

func (h hit) compare(other hit) int {
	if h.cost != other.cost {
		return cmp.Compare(h.cost, other.cost)
	}
	return cmp.Compare(h.id, other.id)
}

// leaders keeps the best k of the hits offered. It lets 2k gather between trims, and turns most away with one comparison.
type leaders struct {
	k    int
	last hit // the k-th best at the latest trim
	hits []hit
}

func newLeaders(k int64) leaders {
	return leaders{k: int(k), last: hit{float32(math.Inf(1)), math.MaxInt64}}
}

func (l *leaders) offer(h hit) {
	if h.cost > l.last.cost || h.cost == l.last.cost && h.id > l.last.id {
		return
	}
	if l.hits = append(l.hits, h); len(l.hits) >= 2*l.k {
		l.trim()
	}
}

// trim sorts the hits, and drops all but the best k.
func (l *leaders) trim() {
	slices.SortFunc(l.hits, hit.compare)
	if len(l.hits) >= l.k {
		l.hits, l.last = l.hits[:l.k], l.hits[l.k-1]
	}
}
