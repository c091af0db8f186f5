package search

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas/gonum"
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

func dot(a, b []float32) float32 { return gonum.Implementation{}.Sdot(len(a), a, 1, b, 1) }

func squaredDistance(a, b []float32) float32 {
	var s0, s1, s2, s3 float32
	for b = b[:len(a)]; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
		d0, d1, d2, d3 := a[0]-b[0], a[1]-b[1], a[2]-b[2], a[3]-b[3]
		s0, s1, s2, s3 = s0+d0*d0, s1+d1*d1, s2+d2*d2, s3+d3*d3
	}
	for i, v := range a {
		s0 += (v - b[i]) * (v - b[i])
	}
	return s0 + s1 + (s2 + s3)
}
