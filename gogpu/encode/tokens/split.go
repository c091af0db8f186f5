package tokens

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// maxSplitters is the most pre-tokenizers in a sequence. Each has its own place in work.pieces.
const maxSplitters = 4

// atSpaces drops white space, and makes a word of each character in `alone`.
func atSpaces(alone class, next stage) stage {
	return func(w *work, text []byte) {
		start := 0
		for at := 0; at < len(text) && !w.full(); {
			r, size := utf8.DecodeRune(text[at:])
			if single := alone.has(r); single || unicode.IsSpace(r) {
				if start < at {
					next(w, text[start:at])
				}
				if single {
					w.opening = w.opening && at == 0
					next(w, text[at:at+size])
				}
				start, w.opening = at+size, false
			}
			at += size
		}
		if start < len(text) && !w.full() {
			next(w, text[start:])
		}
	}
}

// metaspace writes spaces as a mark, which begins each word.
type metaspace struct {
	mark                 []byte
	always, first, split bool // the first two say which pieces get a mark in front
}

func (m metaspace) stage(place int, next stage) stage {
	marked := replace([]byte(" "), "", string(m.mark))
	return func(w *work, text []byte) {
		out := w.pieces[place][:0]
		if (m.always || m.first && w.opening) && text[0] != ' ' && !bytes.HasPrefix(text, m.mark) {
			out = append(out, m.mark...)
		}
		out = marked(w, out, text)
		for w.pieces[place] = out; len(out) > 0 && !w.full(); w.opening = false {
			end := len(out)
			if at := bytes.Index(out[1:], m.mark); m.split && at >= 0 {
				end = at + 1
			}
			next(w, out[:end])
			out = out[end:]
		}
	}
}

// byteLevel splits as GPT-2 does, and writes each byte as a printable character.
func byteLevel(prefixSpace, split bool, place int, next stage) stage {
	var printable [256]rune
	for b, moved := rune(0), rune(256); b < 256; b++ {
		if printable[b] = b; b <= ' ' || b >= 0x7f && b <= 0xa0 || b == 0xad {
			printable[b], moved = moved, moved+1
		}
	}
	return func(w *work, text []byte) {
		if prefixSpace && text[0] != ' ' {
			text = append([]byte(" "), text...)
		}
		for ; len(text) > 0 && !w.full(); w.opening = false {
			end, out := len(text), w.pieces[place][:0]
			if split {
				end = firstRun(text)
			}
			for _, b := range text[:end] {
				out = utf8.AppendRune(out, printable[b])
			}
			w.pieces[place], text = out, text[end:]
			next(w, out)
		}
	}
}

var contractions = bytes.Fields([]byte("'s 't 're 've 'm 'll 'd"))

// firstRun is the length of a contraction, of a run of one kind with the space before it, or of white space that
// leaves its last character to what follows.
func firstRun(text []byte) int {
	for i := 0; text[0] == '\'' && i < len(contractions); i++ {
		if bytes.HasPrefix(text, contractions[i]) {
			return len(contractions[i])
		}
	}
	const space = control
	kindAt := func(at int) (class, int) {
		r, size := utf8.DecodeRune(text[at:])
		if unicode.IsSpace(r) {
			return space, size
		}
		return classes[r] & (letter | number), size
	}
	kind, end := kindAt(0)
	if text[0] == ' ' && len(text) > 1 {
		kind, _ = kindAt(1)
	}
	for last := 0; end < len(text); {
		next, size := kindAt(end)
		if next != kind {
			if kind == space && last > 0 {
				return last
			}
			break
		}
		last, end = end, end+size
	}
	return end
}
