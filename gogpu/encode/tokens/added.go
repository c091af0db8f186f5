package tokens

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// prefixes finds the entries that start a text. It holds each entry's number, and -1 for what only leads to one.
type prefixes map[string]int32

func (p prefixes) add(entry string, number int32) {
	for end := range entry {
		if _, known := p[entry[:end]]; !known {
			p[entry[:end]] = -1
		}
	}
	p[entry] = number
}

// each visits them, shortest first.
func (p prefixes) each(text []byte, visit func(length int, number int32)) {
	for end := 1; end <= len(text); end++ {
		if end < len(text) && !utf8.RuneStart(text[end]) {
			continue
		}
		number, known := p[string(text[:end])]
		if !known {
			return
		}
		if number >= 0 {
			visit(end, number)
		}
	}
}

type addedToken struct {
	ID                         int32
	Content                    string
	SingleWord                 bool `json:"single_word"`
	Lstrip, Rstrip, Normalized bool
}

// added holds tokens that are found whole, wherever they are in a text.
type added struct {
	tokens   []addedToken
	contents prefixes
	starts   [256]bool
}

func (a *added) add(token addedToken) {
	if token.Content == "" {
		return
	}
	if a.contents == nil {
		a.contents = prefixes{}
	}
	a.contents.add(token.Content, int32(len(a.tokens)))
	a.tokens, a.starts[token.Content[0]] = append(a.tokens, token), true
}

// around emits the tokens in a text, and hands on what lies between them.
func (a *added) around(w *work, text []byte, between func(*work, []byte)) {
	done := 0
	for at := 0; a.tokens != nil && at < len(text) && !w.full(); at++ {
		if !a.starts[text[at]] {
			continue
		}
		var token *addedToken
		start, end := at, at
		if a.contents.each(text[at:], func(length int, i int32) { token, end = &a.tokens[i], start+length }); token == nil {
			continue
		}
		if at = end - 1; token.SingleWord && inWord(text[:start], text[end:]) {
			continue
		}
		if token.Lstrip && done < start {
			start = done + len(bytes.TrimRightFunc(text[done:start], unicode.IsSpace))
		}
		if token.Rstrip {
			end = len(text) - len(bytes.TrimLeftFunc(text[end:], unicode.IsSpace))
		}
		if done < start {
			between(w, text[done:start])
		}
		w.ids, w.opening, done = append(w.ids, token.ID), false, end
	}
	if done < len(text) && !w.full() {
		between(w, text[done:])
	}
}

func inWord(before, after []byte) bool {
	left, _ := utf8.DecodeLastRune(before)
	right, _ := utf8.DecodeRune(after)
	return wordlike.has(left) || wordlike.has(right)
}
