package model

import "context"

// Batch is at least one text, packed without padding. It has been checked: ids and positions are rows of their
// tables, and each text has from 1 to MaxTokens tokens.
type Batch struct {
	IDs, Positions []int32 // one for each token
	Starts         []int32 // text i is the tokens from Starts[i] up to Starts[i+1], and Starts[0] is 0
	Longest        int
	Skip           int // tokens of a prompt, which pooling leaves out, though never a text's last token
}

// Texts is the number of texts.
func (b *Batch) Texts() int { return len(b.Starts) - 1 }

// Pass is a model on one device and one stream. One goroutine uses it at a time.
type Pass interface {
	// Limits are the most tokens and texts in a batch. There is room for a text of MaxTokens.
	Limits() (tokens, texts int)
	// Run queues a batch on the pass's stream. `out` is dense float32 (texts, Hidden) on its device, aligned to 4 bytes.
	// The batch is done with when Run returns, and Run may be called again before the queued work has finished.
	Run(ctx context.Context, b *Batch, out uintptr) error
	// Close frees the pass. Its stream has been drained.
	Close()
}
