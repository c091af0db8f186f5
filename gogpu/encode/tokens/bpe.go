package tokens

import (
	"container/heap"
	"unicode/utf8"
)

// bpe joins neighbours, by the rank of their merge and then from the left.
type bpe struct {
	vocabulary map[string]int32
	merges     map[[2]int32]merge
	unknown    int32 // or -1, to drop unknown characters
}

type merge struct{ rank, id int32 }

// symbol is in a linked list. Its id is -1 once it has joined the one before.
type symbol struct{ id, previous, next int32 }

// queue holds each merge's rank above its place. To save allocations, values pass through neither Push nor Pop.
type queue []int64

func (q *queue) Len() int           { return len(*q) }
func (q *queue) Less(i, j int) bool { return (*q)[i] < (*q)[j] }
func (q *queue) Swap(i, j int)      { (*q)[i], (*q)[j] = (*q)[j], (*q)[i] }
func (q *queue) Push(x any)         { *q = append(*q, x.(int64)) }
func (q *queue) Pop() any           { *q = (*q)[:len(*q)-1]; return nil }

func (m *bpe) mergeAt(w *work, at int32) (found merge, ok bool) {
	if at >= 0 && int(w.symbols[at].next) < len(w.symbols) {
		found, ok = m.merges[[2]int32{w.symbols[at].id, w.symbols[w.symbols[at].next].id}]
	}
	return found, ok
}

func (m *bpe) offer(w *work, at int32) {
	if found, ok := m.mergeAt(w, at); ok {
		w.merges = append(w.merges, int64(found.rank)<<32|int64(at))
		heap.Fix(&w.merges, len(w.merges)-1)
	}
}

func (m *bpe) encode(w *work, word []byte) {
	for w.symbols = w.symbols[:0]; len(word) > 0; {
		_, size := utf8.DecodeRune(word)
		id, known := m.vocabulary[string(word[:size])]
		if word = word[size:]; !known {
			id = m.unknown
		}
		if at := int32(len(w.symbols)); id >= 0 {
			w.symbols = append(w.symbols, symbol{id, at - 1, at + 1})
			m.offer(w, at-1)
		}
	}
	for len(w.merges) > 0 {
		rank, at := int32(w.merges[0]>>32), int32(w.merges[0])
		heap.Pop(&w.merges)
		found, ok := m.mergeAt(w, at)
		if !ok || found.rank != rank {
			continue
		}
		left, right := &w.symbols[at], &w.symbols[w.symbols[at].next]
		if left.id, left.next, right.id = found.id, right.next, -1; int(left.next) < len(w.symbols) {
			w.symbols[left.next].previous = at
		}
		m.offer(w, left.previous)
		m.offer(w, at)
	}
	for _, s := range w.symbols {
		if s.id >= 0 {
			w.ids = append(w.ids, s.id)
		}
	}
}
