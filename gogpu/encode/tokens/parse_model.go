package tokens

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

type modelSpec struct {
	Type         string
	Vocab        json.RawMessage
	Merges       json.RawMessage
	Unknown      string `json:"unk_token"`
	UnknownID    *int32 `json:"unk_id"`
	Prefix       string `json:"continuing_subword_prefix"`
	Suffix       string `json:"end_of_word_suffix"`
	MaxChars     int    `json:"max_input_chars_per_word"`
	Dropout      float64
	FuseUnknown  bool `json:"fuse_unk"`
	ByteFallback bool `json:"byte_fallback"`
	IgnoreMerges bool `json:"ignore_merges"`
}

// kind also knows the files that were written before models named their type.
func (s *modelSpec) kind() string {
	switch {
	case s.Type != "":
		return s.Type
	case s.Merges != nil:
		return "BPE"
	case bytes.HasPrefix(s.Vocab, []byte("[")):
		return "Unigram"
	case s.MaxChars > 0:
		return "WordPiece"
	}
	return ""
}

func (t *Tokenizer) setModel(s *modelSpec) error {
	kind := s.kind()
	read := map[string]func(*modelSpec) error{"WordPiece": t.setWordPiece, "Unigram": t.setUnigram, "BPE": t.setBPE}[kind]
	if read == nil {
		return unsupported("model", kind, "WordPiece, Unigram and BPE")
	}
	for _, option := range []struct {
		name string
		set  bool
	}{
		{"byte_fallback", s.ByteFallback}, {"dropout", s.Dropout != 0}, {"end_of_word_suffix", s.Suffix != ""},
		{"continuing_subword_prefix", kind == "BPE" && s.Prefix != ""}, {"ignore_merges", s.IgnoreMerges},
		{"fuse_unk", kind == "BPE" && s.FuseUnknown},
	} {
		if option.set {
			return fmt.Errorf("its %s model's option %s is not supported", kind, option.name)
		}
	}
	return read(s)
}

func (t *Tokenizer) noteIDs(ids iter.Seq[int32]) error {
	for id := range ids {
		if t.lastID = max(t.lastID, id); id < 0 {
			return fmt.Errorf("it has the id %d", id)
		}
	}
	return nil
}

// vocabulary also returns the unknown token's id, or -1 if none is named.
func (t *Tokenizer) vocabulary(s *modelSpec, needsUnknown bool) (ids map[string]int32, unknown int32, err error) {
	if err := json.Unmarshal(s.Vocab, &ids); err != nil {
		return nil, 0, fmt.Errorf("its vocabulary is damaged: %w", err)
	}
	unknown, known := ids[s.Unknown]
	if !known {
		if unknown = -1; needsUnknown || s.Unknown != "" {
			return nil, 0, fmt.Errorf("its vocabulary lacks the unknown token, %q", s.Unknown)
		}
	}
	return ids, unknown, t.noteIDs(maps.Values(ids))
}

func (t *Tokenizer) setWordPiece(s *modelSpec) (err error) {
	m := &wordPiece{prefix: s.Prefix, maxChars: min(max(s.MaxChars, 0), 1<<20)}
	m.vocabulary, m.unknown, err = t.vocabulary(s, true)
	for piece := range m.vocabulary {
		m.longest = max(m.longest, len(piece))
	}
	t.split, t.spare = m.encode, max(t.spare, m.maxChars+32)
	return err
}

func (t *Tokenizer) setUnigram(s *modelSpec) error {
	var entries [][2]any
	if err := json.Unmarshal(s.Vocab, &entries); err != nil {
		return fmt.Errorf("its vocabulary is damaged: %w", err)
	}
	if s.UnknownID == nil || *s.UnknownID < 0 || int(*s.UnknownID) >= len(entries) {
		return errors.New("its vocabulary lacks an unknown token")
	}
	m := &unigram{pieces: make(prefixes, 2*len(entries)), unknown: *s.UnknownID}
	for id, entry := range entries {
		piece, isText := entry[0].(string)
		score, isNumber := entry[1].(float64)
		if !isText || !isNumber {
			return fmt.Errorf("entry %d of its vocabulary is damaged", id)
		}
		m.pieces.add(piece, int32(id))
		m.scores = append(m.scores, score)
	}
	m.unknownScore = slices.Min(m.scores) - 10
	t.split, t.lastID = m.encode, int32(len(entries)-1)
	return nil
}

func (t *Tokenizer) setBPE(s *modelSpec) (err error) {
	m := &bpe{merges: map[[2]int32]merge{}}
	if m.vocabulary, m.unknown, err = t.vocabulary(s, false); err != nil {
		return err
	}
	var pairs [][2]string
	if lines := []string{}; json.Unmarshal(s.Merges, &lines) == nil { // the older form
		for _, line := range lines {
			if left, right, _ := strings.Cut(line, " "); left != "#version:" {
				pairs = append(pairs, [2]string{left, right})
			}
		}
	} else if err := json.Unmarshal(s.Merges, &pairs); err != nil {
		return fmt.Errorf("its merges are damaged: %w", err)
	}
	for rank, pair := range pairs {
		var ids [3]int32
		for i, piece := range []string{pair[0], pair[1], pair[0] + pair[1]} {
			id, known := m.vocabulary[piece]
			if ids[i] = id; !known {
				err = cmp.Or(err, fmt.Errorf("its merges use %q, which its vocabulary lacks", piece))
			}
		}
		m.merges[[2]int32(ids[:2])] = merge{int32(rank), ids[2]}
	}
	t.split = m.encode
	return err
}
