// Package tokens turns text into the ids that the tokenizers package gives, from the same tokenizer.json.
package tokens

import (
	"bytes"
	"sync"
	"unicode/utf8"
)

// maxBytes is the most that is read of a text. It bounds the cost of one that is nearly all blanks, or one endless word.
const maxBytes = 1 << 20

// Tokenizer is safe for concurrent use.
type Tokenizer struct {
	raw, normalized added
	normalizers     []normalizer
	split           stage
	before, after   []int32
	// spare is more ids than cutting a text short can change.
	spare  int
	lastID int32
	pool   sync.Pool
}

// A stage takes a piece of text, which is not empty, toward its ids.
type stage func(w *work, text []byte)

// work is one goroutine's space.
type work struct {
	ids     []int32
	goal    int  // the stages may stop at so many ids
	opening bool // nothing of the text lies before the piece
	input   []byte
	normal  [2][]byte
	pieces  [maxSplitters][]byte
	marks   []rune
	key     []byte
	paths   []path
	symbols []symbol
	merges  queue
}

func (w *work) full() bool { return len(w.ids) >= w.goal }

// Specials are the ids that go before and after every text.
func (t *Tokenizer) Specials() (before, after []int32) { return t.before, t.after }

// LastID is the largest id that a text can give.
func (t *Tokenizer) LastID() int32 { return t.lastID }

// Append adds the ids of prompt+text to ids. It adds at most `most`, of which the special ones are never cut.
// Bytes that are not UTF-8 count as U+FFFD.
func (t *Tokenizer) Append(ids []int32, prompt, text string, most int) []int32 {
	w, _ := t.pool.Get().(*work)
	if w == nil {
		w = &work{}
	}
	text = head(text, maxBytes)
	room := max(most-len(t.before)-len(t.after), 0)
	// Longer and longer starts of the text are tried, until one settles the ids.
	for size := 8 * (room + t.spare); ; size *= 4 {
		start := head(text, size)
		w.input = append(append(w.input[:0], prompt...), start...)
		if !utf8.Valid(w.input) {
			w.input = bytes.ToValidUTF8(w.input, []byte("\uFFFD"))
		}
		whole := len(start) == len(text)
		if w.ids, w.goal, w.opening = w.ids[:0], room, true; !whole {
			w.goal += t.spare
		}
		if t.raw.around(w, w.input, t.plain); whole || w.full() {
			break
		}
	}
	ids = append(append(append(ids, t.before...), w.ids[:min(room, len(w.ids))]...), t.after...)
	if cap(w.input) <= maxBytes/8 {
		t.pool.Put(w)
	}
	return ids
}

func head(text string, size int) string {
	if size >= len(text) {
		return text
	}
	for back := 1; back < utf8.UTFMax && !utf8.RuneStart(text[size]); back++ {
		size--
	}
	return text[:size]
}

func (t *Tokenizer) normalize(w *work, text []byte) []byte {
	for i, step := range t.normalizers {
		w.normal[i%2] = step(w, w.normal[i%2][:0], text)
		text = w.normal[i%2]
	}
	return text
}

// plain takes text that lies between the added tokens of the raw text.
func (t *Tokenizer) plain(w *work, text []byte) {
	t.normalized.around(w, t.normalize(w, text), t.split)
}
