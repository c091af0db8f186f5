package tokens

import (
	"bytes"
	"cmp"
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A normalizer appends its form of a text to out.
type normalizer func(w *work, out, text []byte) []byte

// bertRules, with `lower` alone, are also the Lowercase normalizer.
type bertRules struct{ clean, chinese, strip, lower bool }

func (b bertRules) normalize(w *work, out, text []byte) []byte {
	for at := 0; at < len(text); {
		if c := text[at]; c >= ' ' && c < 0x7f && len(w.marks) == 0 {
			if b.lower && c >= 'A' && c <= 'Z' {
				c += 'a' - 'A'
			}
			out, at = append(out, c), at+1
			continue
		}
		r, size := utf8.DecodeRune(text[at:])
		switch {
		case b.clean && control.has(r):
		case b.clean && unicode.IsSpace(r):
			out = b.put(w, out, ' ')
		case b.chinese && chinese.has(r):
			out = append(b.decompose(w, b.put(w, out, ' '), r), ' ')
		default:
			out = b.decompose(w, out, r)
		}
		at += size
	}
	return flushMarks(w, out)
}

func (b bertRules) decompose(w *work, out []byte, r rune) []byte {
	if !b.strip || !composed.has(r) {
		return b.put(w, out, r)
	}
	w.key = norm.NFD.AppendString(w.key[:0], string(r))
	for _, part := range string(w.key) {
		out = b.put(w, out, part)
	}
	return out
}

func (b bertRules) put(w *work, out []byte, r rune) []byte {
	if b.strip && combining.has(r) {
		if !accent.has(r) {
			w.marks = append(w.marks, r)
		}
		return out
	}
	switch out = flushMarks(w, out); {
	case b.strip && accent.has(r):
		return out
	case b.lower && r == 'İ':
		return append(out, "i\u0307"...)
	case b.lower && upper.has(r):
		r = lowerCase[r]
	}
	return utf8.AppendRune(out, r)
}

// flushMarks writes the few combining marks that outlive the stripping of accents, in their canonical order.
func flushMarks(w *work, out []byte) []byte {
	if len(w.marks) == 0 {
		return out
	}
	order := func(r rune) uint8 { return norm.NFD.PropertiesString(string(r)).CCC() }
	slices.SortStableFunc(w.marks, func(a, b rune) int { return cmp.Compare(order(a), order(b)) })
	out, w.marks = append(out, string(w.marks)...), w.marks[:0]
	return out
}

func strip(left, right bool) normalizer {
	return func(_ *work, out, text []byte) []byte {
		if left {
			text = bytes.TrimLeftFunc(text, unicode.IsSpace)
		}
		if right {
			text = bytes.TrimRightFunc(text, unicode.IsSpace)
		}
		return append(out, text...)
	}
}

// replace swaps each `old`, along with any of the bytes in `run` that follow it.
func replace(old []byte, run, content string) normalizer {
	return func(_ *work, out, text []byte) []byte {
		for {
			before, after, found := bytes.Cut(text, old)
			if out = append(out, before...); !found {
				return out
			}
			out, text = append(out, content...), bytes.TrimLeft(after, run)
		}
	}
}
