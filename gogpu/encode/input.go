package encode

import (
	"cmp"
	"context"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/encode/model"
	"gogpu/gogpu/fault"
)

// Role picks the model's prompt for queries or for documents, if it has one.
type Role int

// The roles. Plain takes the model's default prompt.
const (
	Plain Role = iota
	Query
	Document
)

var promptNames = [][]string{Plain: {""}, Query: {"query", ""}, Document: {"document", "passage", "corpus", ""}}

// Input is what to encode: Texts, or else token ids.
type Input struct {
	Texts  []string
	Role   Role
	Prompt *string // if set, it goes before each text in place of the role's
	// IDs are packed, special tokens included, and Lengths has the count for each text.
	IDs, Lengths []int32
	// Progress, if set, is told of each batch's count of texts, from any goroutine.
	Progress func(texts int)
}

func (in *Input) count() int { return max(len(in.Texts), len(in.Lengths)) }

func (e *Encoder) prompt(in *Input) string {
	if in.Prompt != nil {
		return *in.Prompt
	}
	for _, name := range promptNames[in.Role] {
		if prompt, known := e.settings.Prompts[name]; known {
			return prompt
		}
	}
	return ""
}

// Tokenize returns the input with ids in place of its texts. Those of several inputs with one role may be joined.
func (e *Encoder) Tokenize(ctx context.Context, in Input) (Input, error) {
	const piece = 64
	texts, prompt := in.Texts, e.prompt(&in)
	pieces, lengths := make([][]int32, dispatch.CeilDiv(len(texts), piece)), make([]int32, len(texts))
	err := cpu.Chunks(ctx, int64(len(texts)), piece, func(start, end int64) {
		ids := make([]int32, 0, 24*(end-start))
		for i := start; i < end && ctx.Err() == nil; i++ { // one odd text can take a tenth of a second
			before := len(ids)
			ids = e.tokenizer.Append(ids, prompt, texts[i], e.MaxTokens())
			lengths[i] = int32(len(ids) - before)
		}
		pieces[start/piece] = ids
	})
	in.Texts, in.IDs, in.Lengths = nil, slices.Concat(pieces...), lengths
	return in, cmp.Or(err, ctx.Err())
}

func (e *Encoder) check(in *Input) error {
	const op = "Encoder.encode_tokens"
	if len(in.Texts) > 0 && len(in.Lengths) > 0 {
		return fault.Value.Errorf("%s: expected texts or token ids, got both", op)
	}
	rest := in.IDs
	for i, length := range in.Lengths {
		if length < 1 || int(length) > min(e.MaxTokens(), len(rest)) {
			return fault.Value.Errorf("%s: expected from 1 to %d token ids in each text, got %d in text %d",
				op, e.MaxTokens(), min(int(length), len(rest)), i)
		}
		for _, id := range rest[:length] {
			if id < 0 || int(id) >= e.settings.Vocabulary {
				return fault.Value.Errorf("%s: expected token ids from 0 to %d, got %d in text %d", op, e.settings.Vocabulary-1, id, i)
			}
		}
		rest = rest[length:]
	}
	if len(rest) > 0 {
		return fault.Value.Errorf("%s: %d token ids belong to no text", op, len(rest))
	}
	return nil
}

// feed cuts an input into batches. They keep its order, since packed texts have no padding for a sort to save.
type feed struct {
	*Encoder
	Input // what is left of it
	skip  int
}

func (e *Encoder) newFeed(in Input) *feed {
	f := &feed{Encoder: e, Input: in}
	if prompt := e.prompt(&in); e.settings.SkipPrompt && prompt != "" {
		_, after := e.tokenizer.Specials()
		f.skip = len(e.tokenizer.Append(nil, prompt, "", e.MaxTokens())) - min(len(after), 1)
	}
	return f
}

// fill tokenises until a batch of so many tokens is ready, or nothing is left.
func (f *feed) fill(ctx context.Context, tokens int) error {
	for len(f.IDs) < tokens && len(f.Texts) > 0 {
		n := min(len(f.Texts), 1024)
		more, err := f.Tokenize(ctx, Input{Texts: f.Texts[:n], Role: f.Role, Prompt: f.Prompt})
		if err != nil {
			return err
		}
		f.Texts, f.IDs, f.Lengths = f.Texts[n:], append(f.IDs, more.IDs...), append(f.Lengths, more.Lengths...)
	}
	return nil
}

// take makes b the next batch.
func (f *feed) take(b *model.Batch, tokens, texts int) {
	*b = model.Batch{Positions: b.Positions[:0], Starts: append(b.Starts[:0], 0), Skip: f.skip}
	pad := int32(f.settings.Pad)
	for _, length := range f.Lengths[:min(texts, len(f.Lengths))] {
		start := len(b.Positions)
		if start+int(length) > tokens {
			break
		}
		position := pad
		for _, id := range f.IDs[start:][:length] {
			if id == pad { // RoBERTa does not count its padding, even inside a text
				b.Positions = append(b.Positions, pad)
				continue
			}
			position++
			b.Positions = append(b.Positions, position)
		}
		b.Starts, b.Longest = append(b.Starts, int32(len(b.Positions))), max(b.Longest, int(length))
	}
	b.IDs, f.IDs, f.Lengths = f.IDs[:len(b.Positions)], f.IDs[len(b.Positions):], f.Lengths[b.Texts():]
}
