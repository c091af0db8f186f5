package tokens

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// charsMap is SentencePiece's precompiled normalizer: a double-array trie, whose leaves point at replacements.
type charsMap struct {
	units        []uint32
	replacements []byte // each ends with a NUL
}

func readCharsMap(data []byte) (*charsMap, error) {
	damaged := errors.New("its Precompiled normalizer is damaged")
	if len(data) < 4 {
		return nil, damaged
	}
	size, data := int(binary.LittleEndian.Uint32(data)), data[4:]
	if size < 4 || size > len(data) || !utf8.Valid(data[size:]) {
		return nil, damaged
	}
	m := &charsMap{make([]uint32, size/4), data[size:]}
	_, err := binary.Decode(data, binary.LittleEndian, m.units)
	return m, err
}

// find returns the replacement for the shortest start of a key that has one.
func (m *charsMap) find(key []byte) ([]byte, bool) {
	offset := func(unit uint32) uint32 { return unit >> 10 << (unit & 0x200 >> 6) }
	size, node := uint32(len(m.units)), offset(m.units[0])
	for _, c := range key {
		if node ^= uint32(c); c == 0 || node >= size || m.units[node]&0x800000ff != uint32(c) {
			break
		}
		unit := m.units[node]
		if node ^= offset(unit); unit&0x100 != 0 && node < size {
			rest := m.replacements[min(int(m.units[node]&0x7fffffff), len(m.replacements)):]
			replacement, _, _ := bytes.Cut(rest, []byte{0})
			return replacement, true
		}
	}
	return nil, false
}

// normalize follows the tokenizers package, which differs from SentencePiece: a short grapheme is replaced as a whole,
// even when only its start matches, and any other character by character.
func (m *charsMap) normalize(_ *work, out, text []byte) []byte {
	const short = 5
	for all := graphemes.FromBytes(text); all.Next(); {
		rest := all.Value()
		if len(rest) <= short && utf8.RuneCount(rest) > 1 {
			if replacement, found := m.find(rest); found {
				out = append(out, replacement...)
				continue
			}
		}
		for len(rest) > 0 {
			_, size := utf8.DecodeRune(rest)
			replacement, found := m.find(rest[:size])
			if !found {
				replacement = rest[:size]
			}
			out, rest = append(out, replacement...), rest[size:]
		}
	}
	return out
}
