package tokens

import (
	"slices"
	"unicode/utf8"
)

// unigram takes the pieces whose scores have the highest sum.
type unigram struct {
	pieces       prefixes
	scores       []float64
	unknown      int32
	unknownScore float64
}

// path is the best way to a place in a word, by its last piece.
type path struct {
	score  float64
	length int
	id     int32
}

func (m *unigram) encode(w *work, word []byte) {
	w.paths = append(w.paths[:0], make([]path, len(word)+1)...)
	for at := 0; at < len(word); {
		offer := func(length int, id int32, score float64) {
			if to, sum := &w.paths[at+length], w.paths[at].score+score; to.length == 0 || sum > to.score {
				*to = path{sum, length, id}
			}
		}
		_, size := utf8.DecodeRune(word[at:])
		known := false
		m.pieces.each(word[at:], func(length int, id int32) {
			offer(length, id, m.scores[id])
			known = known || length == size
		})
		if !known {
			offer(size, m.unknown, m.unknownScore)
		}
		at += size
	}
	before := len(w.ids)
	for at := len(word); at > 0; at -= w.paths[at].length {
		if id := w.paths[at].id; id != m.unknown || len(w.ids) == before || w.ids[len(w.ids)-1] != id {
			w.ids = append(w.ids, id)
		}
	}
	slices.Reverse(w.ids[before:])
}
