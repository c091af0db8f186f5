// Package encode turns texts into vectors, with BERT-family sentence models.
package encode

import (
	"context"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
)

// Options say how a model runs.
type Options struct {
	DType     string // "float16", "bfloat16" or "fp8" on a GPU. Empty means float16 there. The CPU uses float32.
	Devices   []int  // each an index, tensor.Host or dispatch.Auto. Empty means the default device.
	MaxTokens int    // 0 means the model's own limit
}

// Role picks the model's prompt for queries or for documents, if it has one.
type Role int

// The roles. Plain takes the model's default prompt.
const (
	Plain Role = iota
	Query
	Document
)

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

// Encoder is a model on its devices. It is safe for concurrent use.
type Encoder struct {
	dim, maxTokens int
	devices        []int
}

var errUnfinished = fault.Other.Errorf("Encoder: no pass is built in yet")

// Open loads the model in a folder.
func Open(context.Context, string, Options) (*Encoder, error) { return nil, errUnfinished }

// Dim is the length of a vector.
func (e *Encoder) Dim() int { return e.dim }

// MaxTokens is where texts are cut.
func (e *Encoder) MaxTokens() int { return e.maxTokens }

// Devices are those that run the model.
func (e *Encoder) Devices() []int { return e.devices }

// Encode returns a row of Dim values for each text, in host memory.
func (e *Encoder) Encode(context.Context, Input) ([]float32, error) { return nil, errUnfinished }

// EncodeInto fills a dense float32 (texts, Dim) operand, on the host or a GPU. On a GPU it may return with work still
// queued, which later work on the operand follows.
func (e *Encoder) EncodeInto(context.Context, Input, *dispatch.Operand) error { return errUnfinished }

// Close frees the devices' memory, once the batches now running have finished. It may be called more than once.
func (e *Encoder) Close() {}
