package tokens

import "unicode/utf8"

// wordPiece takes the longest piece that fits, again and again. A word with a part that has none is unknown.
type wordPiece struct {
	vocabulary        map[string]int32
	prefix            string // of pieces that continue a word
	unknown           int32
	longest, maxChars int
}

func (m *wordPiece) encode(w *work, word []byte) {
	if len(word) > m.maxChars && utf8.RuneCount(word) > m.maxChars {
		w.ids = append(w.ids, m.unknown)
		return
	}
	before := len(w.ids)
	for prefix := ""; len(word) > 0; prefix = m.prefix {
		end := min(len(word), m.longest)
		w.key = append(append(w.key[:0], prefix...), word[:end]...)
		for ; end > 0; end-- {
			if end < len(word) && !utf8.RuneStart(word[end]) {
				continue
			}
			if id, known := m.vocabulary[string(w.key[:len(prefix)+end])]; known {
				w.ids = append(w.ids, id)
				break
			}
		}
		if word = word[end:]; end == 0 {
			w.ids = append(w.ids[:before], m.unknown)
			return
		}
	}
}
