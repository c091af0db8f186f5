// Package encode turns texts into vectors, with BERT-family sentence models.
package encode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"
	"sync"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/encode/model"
	"gogpu/gogpu/encode/tokens"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/store"
	"gogpu/gogpu/tensor"
)

// Options say how a model runs.
type Options struct {
	DType     string // "float16", "bfloat16", "fp8" or "float32" on a GPU. Empty means float16 there. The CPU uses float32.
	Devices   []int  // each an index, tensor.Host or dispatch.Auto. Empty means the default device.
	MaxTokens int    // 0 means the model's own limit
	Name      string // of the model in errors, if not its folder
}

// Encoder is a model on its devices. It is safe for concurrent use.
type Encoder struct {
	settings    *model.Settings
	tokenizer   *tokens.Tokenizer
	lanes       []*lane
	batchTokens int // the most that any lane takes
	// idle is the queue that batches wait in. A faster device's slots come back sooner, so it takes more of them.
	idle    chan *slot
	closed  chan struct{}
	closing sync.Once
}

var dtypes = map[string]tensor.DType{
	"": tensor.Float16, "float16": tensor.Float16, "bfloat16": tensor.BFloat16, "float32": tensor.Float32,
	"fp8": tensor.Float8E4M3, "float8_e4m3fn": tensor.Float8E4M3,
}

// WeightFiles checks a model whose weights have yet to be fetched, and names the files that must hold them.
func WeightFiles(folder string, o Options) ([]string, error) {
	e, err := inspect(folder, o)
	if err != nil {
		return nil, err
	}
	names, err := e.settings.WeightFiles()
	return names, refusal(folder, o, err)
}

func refusal(folder string, o Options, err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return fault.Value.Errorf("Encoder: cannot use the model %q: %w", cmp.Or(o.Name, folder), err)
}

func inspect(folder string, o Options) (e *Encoder, err error) {
	if _, known := dtypes[o.DType]; !known {
		return nil, fault.Value.Errorf(`Encoder: expected dtype to be "float16", "bfloat16", "fp8" or "float32", got %q`, o.DType)
	}
	defer func() { err = refusal(folder, o, err) }()
	if info, err := os.Stat(folder); err != nil {
		return nil, store.Cause(err)
	} else if !info.IsDir() {
		return nil, errors.New("expected a folder, got a file")
	}
	s, err := model.Inspect(folder)
	if err != nil {
		return nil, err
	}
	e = &Encoder{settings: s, closed: make(chan struct{})}
	data, err := s.ReadFile(s.Tokenizer())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("it has no tokenizer.json, which SentenceTransformer(name).save(folder) would write")
	} else if err != nil {
		return nil, err
	}
	if e.tokenizer, err = tokens.Parse(data, s.Tokens); err != nil {
		return nil, fmt.Errorf("tokenizer.json: %w", err)
	}
	before, after := e.tokenizer.Specials()
	specials := len(before) + len(after)
	switch s.MaxTokens = cmp.Or(o.MaxTokens, s.MaxTokens); {
	case specials == 0:
		return nil, errors.New("its tokenizer adds no special tokens, so an empty text would have no vector")
	case int(e.tokenizer.LastID()) >= s.Vocabulary:
		return nil, fmt.Errorf("its tokenizer has the id %d, but its weights have %d words", e.tokenizer.LastID(), s.Vocabulary)
	case s.MaxTokens <= specials || s.MaxTokens > s.Room:
		return nil, fmt.Errorf("expected max_tokens to be from %d to %d, got %d", specials+1, s.Room, s.MaxTokens)
	}
	return e, nil
}

// Open loads the model in a folder.
func Open(ctx context.Context, folder string, o Options) (*Encoder, error) {
	e, err := inspect(folder, o)
	if err != nil {
		return nil, err
	}
	defer debug.FreeOSMemory() // the checkpoint is garbage by then, and an idle collector would leave it for minutes
	m, err := e.settings.Load(ctx)
	if err != nil {
		return nil, refusal(folder, o, err)
	}
	if len(o.Devices) == 0 {
		o.Devices = []int{dispatch.Auto}
	}
	e.idle = make(chan *slot, slotsOnGPU*len(o.Devices))
	for _, index := range o.Devices {
		l := &lane{}
		e.lanes = append(e.lanes, l)
		if err := l.open(ctx, index, m, dtypes[o.DType]); err != nil {
			for _, l := range e.lanes {
				l.close()
			}
			return nil, err
		}
		e.batchTokens = max(e.batchTokens, l.maxTokens)
	}
	for turn := range slotsOnGPU { // every device gets a batch before any gets two
		for _, l := range e.lanes {
			if turn < len(l.slots) {
				e.idle <- l.slots[turn]
			}
		}
	}
	return e, nil
}

// Dim is the length of a vector.
func (e *Encoder) Dim() int { return e.settings.Hidden }

// MaxTokens is where texts are cut.
func (e *Encoder) MaxTokens() int { return e.settings.MaxTokens }

// Devices are those that run the model.
func (e *Encoder) Devices() (indices []int) {
	for _, l := range e.lanes {
		indices = append(indices, l.Device.Index())
	}
	return indices
}

// DType is the narrowest arithmetic on any of the devices.
func (e *Encoder) DType() tensor.DType {
	return slices.MinFunc(e.lanes, func(a, b *lane) int { return cmp.Compare(a.dtype.Size(), b.dtype.Size()) }).dtype
}

// Files are the names, within its folder, of all that was read. A copy of them is the same model.
func (e *Encoder) Files() []string {
	return slices.Compact(slices.Sorted(slices.Values(e.settings.Read)))
}

// Counts are the texts that each device has taken so far.
func (e *Encoder) Counts() (counts []int64) {
	for _, l := range e.lanes {
		counts = append(counts, l.texts.Load())
	}
	return counts
}

// Close frees the devices' memory, once the batches now running have finished. It may be called more than once.
func (e *Encoder) Close() {
	e.closing.Do(func() {
		close(e.closed)
		for _, l := range e.lanes {
			for range l.slots {
				<-e.idle
			}
		}
		for _, l := range e.lanes {
			l.close()
		}
		if slices.Contains(e.Devices(), tensor.Host) { // its weights are on Go's heap
			debug.FreeOSMemory()
		}
	})
}
