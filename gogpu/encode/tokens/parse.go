package tokens

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

type normalizerSpec struct {
	Type         string
	Normalizers  []normalizerSpec
	Clean        bool  `json:"clean_text"`
	Chinese      bool  `json:"handle_chinese_chars"`
	StripAccents *bool `json:"strip_accents"`
	Lowercase    bool
	CharsMap     []byte `json:"precompiled_charsmap"`
	Left         bool   `json:"strip_left"`
	Right        bool   `json:"strip_right"`
	Pattern      struct{ String, Regex string }
	Content      string
}

type splitterSpec struct {
	Type          string
	Pretokenizers []splitterSpec
	Replacement   string
	PrefixSpace   *bool  `json:"add_prefix_space"`
	Scheme        string `json:"prepend_scheme"`
	Split         *bool
	UseRegex      *bool `json:"use_regex"`
}

type processorSpec struct {
	Type       string
	Processors []processorSpec
	Cls, Sep   json.RawMessage
	Single     []struct{ SpecialToken, Sequence *templatePiece }
	Specials   map[string]struct{ IDs []int32 } `json:"special_tokens"`
}

type templatePiece struct {
	ID     string
	TypeID int `json:"type_id"`
}

func unsupported(part, name, known string) error {
	return fmt.Errorf("its %s %q is not supported, only %s", part, name, known)
}

func unlessOff(setting *bool) bool { return setting == nil || *setting }

// Options are what a model's other files say about its tokenizer.
type Options struct {
	LowerFirst bool `json:"-"` // texts go to lower case before anything else
	// Those of tokenizer_config.json overrule a lone BertNormalizer or ByteLevel, as they do in transformers.
	Lowercase    *bool `json:"do_lower_case"`
	StripAccents *bool `json:"strip_accents"`
	Chinese      *bool `json:"tokenize_chinese_chars"`
	PrefixSpace  *bool `json:"add_prefix_space"`
}

func (o Options) overrule(n *normalizerSpec, s *splitterSpec) {
	if n != nil && n.Type == "BertNormalizer" && cmp.Or(o.Lowercase, o.StripAccents, o.Chinese) != nil {
		n.Lowercase, n.StripAccents, n.Chinese = unlessOff(o.Lowercase), o.StripAccents, unlessOff(o.Chinese)
	}
	if s != nil && s.Type == "ByteLevel" {
		s.PrefixSpace = cmp.Or(o.PrefixSpace, s.PrefixSpace)
	}
}

// Parse reads a tokenizer.json, all but its truncation and padding.
func Parse(data []byte, o Options) (*Tokenizer, error) {
	var spec struct {
		Added      []addedToken `json:"added_tokens"`
		Normalizer *normalizerSpec
		Splitter   *splitterSpec  `json:"pre_tokenizer"`
		Processor  *processorSpec `json:"post_processor"`
		Model      modelSpec
	}
	if err := json.Unmarshal(data, &spec); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	o.overrule(spec.Normalizer, spec.Splitter)
	loadClasses()
	t := &Tokenizer{spare: 256}
	if o.LowerFirst {
		t.normalizers = []normalizer{bertRules{lower: true}.normalize}
	}
	if err := cmp.Or(t.setModel(&spec.Model), t.addNormalizer(spec.Normalizer), t.addProcessor(spec.Processor)); err != nil {
		return nil, err
	}
	if err := t.addSplitter(spec.Splitter, new(int)); err != nil {
		return nil, err
	}
	longest, ids := 0, slices.Concat(t.before, t.after)
	for _, token := range spec.Added {
		set := &t.raw
		if token.Normalized {
			set, token.Content = &t.normalized, string(t.normalize(&work{}, []byte(token.Content)))
		}
		set.add(token)
		longest, ids = max(longest, len(token.Content)), append(ids, token.ID)
	}
	t.spare += longest
	return t, t.noteIDs(slices.Values(ids))
}

func (t *Tokenizer) addNormalizer(s *normalizerSpec) error {
	if s == nil {
		return nil
	}
	var step normalizer
	switch s.Type {
	case "Sequence":
		for i := range s.Normalizers {
			if err := t.addNormalizer(&s.Normalizers[i]); err != nil {
				return err
			}
		}
		return nil
	case "BertNormalizer":
		step = bertRules{s.Clean, s.Chinese, *cmp.Or(s.StripAccents, &s.Lowercase), s.Lowercase}.normalize
	case "Lowercase":
		step = bertRules{lower: true}.normalize
	case "Strip":
		step = strip(s.Left, s.Right)
	case "Precompiled":
		m, err := readCharsMap(s.CharsMap)
		if err != nil {
			return err
		}
		step = m.normalize
	case "Replace":
		if step = replace([]byte(s.Pattern.String), "", s.Content); s.Pattern.Regex == " {2,}" {
			step = replace([]byte("  "), " ", s.Content)
		} else if s.Pattern.String == "" { // Go's regular expressions differ from Oniguruma's
			return unsupported("Replace pattern", s.Pattern.Regex, `strings and " {2,}"`)
		}
	default:
		return unsupported("normalizer", s.Type, "BertNormalizer, Lowercase, Precompiled, Replace and Strip")
	}
	t.normalizers = append(t.normalizers, step)
	return nil
}

// addSplitter puts a pre-tokenizer in front of those that are there, of which there are *count.
func (t *Tokenizer) addSplitter(s *splitterSpec, count *int) error {
	if s == nil {
		return nil
	}
	switch s.Type {
	case "Sequence":
		for _, step := range slices.Backward(s.Pretokenizers) {
			if err := t.addSplitter(&step, count); err != nil {
				return err
			}
		}
		return nil
	case "BertPreTokenizer":
		t.split = atSpaces(punctuation, t.split)
	case "WhitespaceSplit":
		t.split = atSpaces(0, t.split)
	case "ByteLevel":
		t.split = byteLevel(unlessOff(s.PrefixSpace), unlessOff(s.UseRegex), *count, t.split)
	case "Metaspace":
		if utf8.RuneCountInString(s.Replacement) != 1 {
			return fmt.Errorf("expected one character as Metaspace's replacement, got %q", s.Replacement)
		}
		always := s.Scheme == "always" || s.Scheme == "" && unlessOff(s.PrefixSpace)
		t.split = metaspace{[]byte(s.Replacement), always, s.Scheme == "first", unlessOff(s.Split)}.stage(*count, t.split)
	default:
		return unsupported("pre-tokenizer", s.Type, "BertPreTokenizer, ByteLevel, Metaspace and WhitespaceSplit")
	}
	if *count++; *count > maxSplitters {
		return fmt.Errorf("it has more than %d pre-tokenizers", maxSplitters)
	}
	return nil
}

func (t *Tokenizer) addProcessor(s *processorSpec) error {
	if s == nil {
		return nil
	}
	var before, after []int32
	switch s.Type {
	case "ByteLevel": // it only moves offsets
	case "Sequence":
		for i := range s.Processors {
			if err := t.addProcessor(&s.Processors[i]); err != nil {
				return err
			}
		}
	case "BertProcessing", "RobertaProcessing":
		before, after = []int32{-1}, []int32{-1}
		if cmp.Or(json.Unmarshal(s.Cls, &[]any{new(string), &before[0]}), json.Unmarshal(s.Sep, &[]any{new(string), &after[0]})) != nil {
			return fmt.Errorf("its %s is damaged", s.Type)
		}
	case "TemplateProcessing":
		side, texts := &before, 0
		for _, piece := range s.Single {
			switch p := cmp.Or(piece.Sequence, piece.SpecialToken); {
			case p == nil || p.TypeID != 0:
				return errors.New("templates are supported only with token type 0")
			case p == piece.Sequence:
				side, texts = &after, texts+1
			case s.Specials[p.ID].IDs == nil:
				return fmt.Errorf("its template has no ids for %q", p.ID)
			default:
				*side = append(*side, s.Specials[p.ID].IDs...)
			}
		}
		if texts != 1 {
			return fmt.Errorf("expected its template to hold the text once, got %d times", texts)
		}
	default:
		return unsupported("post-processor", s.Type, "BertProcessing, ByteLevel, RobertaProcessing and TemplateProcessing")
	}
	t.before, t.after = append(before, t.before...), append(t.after, after...)
	return nil
}
