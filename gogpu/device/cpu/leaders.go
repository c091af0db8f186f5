package cpu

import (
	"cmp"
	"slices"
)

// Ranked is a candidate. A lower key is better, and then a lower id. Keys are never NaN.
type Ranked[Key float32 | uint64] struct {
	Key Key
	ID  int64
}

// Leaders keeps the best K, at least 1, of those offered. It lets 2K gather between sorts, and turns most away with
// one comparison.
type Leaders[Key float32 | uint64] struct {
	K       int
	held    []Ranked[Key]
	last    Ranked[Key] // the K-th best at the latest sort
	bounded bool        // whether there was one
}

// Wants reports whether a key could be among the best. Unlike Offer, it is small enough to be inlined.
func (l *Leaders[Key]) Wants(key Key) bool { return key <= l.last.Key || !l.bounded }

// Offer considers a candidate.
func (l *Leaders[Key]) Offer(r Ranked[Key]) {
	if !l.Wants(r.Key) || l.bounded && r.Key == l.last.Key && r.ID > l.last.ID {
		return
	}
	if l.held = append(l.held, r); len(l.held) >= 2*l.K {
		l.Best()
	}
}

// Best returns the best so far, in order. The slice lasts until the next change.
func (l *Leaders[Key]) Best() []Ranked[Key] {
	slices.SortFunc(l.held, func(a, b Ranked[Key]) int {
		if a.Key != b.Key {
			return cmp.Compare(a.Key, b.Key)
		}
		return cmp.Compare(a.ID, b.ID)
	})
	if len(l.held) >= l.K {
		l.held, l.last, l.bounded = l.held[:l.K], l.held[l.K-1], true
	}
	return l.held
}

// Reset forgets every candidate, and keeps the memory.
func (l *Leaders[Key]) Reset() { l.held, l.bounded = l.held[:0], false }
