// Package model reads a sentence model's settings and weights, and says what a forward pass must offer.
package model

// Pooling is the way that a text's tokens become one vector.
type Pooling int

// The poolings. All of them leave out the first Batch.Skip tokens.
const (
	Mean     Pooling = iota
	First            // the first token alone
	Max              // of each feature
	MeanRoot         // the sum, over the square root of the count
	Last             // the last token alone
)

// Config is what a pass needs besides the weights. BERT, DistilBERT and RoBERTa all come down to it.
type Config struct {
	Hidden, Heads, Intermediate int
	MaxTokens                   int // in one text, special tokens included
	Eps                         float64
	Pooling                     Pooling
	Normalize                   bool // the pooled vector is divided by max(its length, 1e-12)
}

// Linear is x Wᵀ + b. Weight is (Out, In), row by row, as in torch.
type Linear struct {
	Out, In      int
	Weight, Bias []float32
}

// Norm is a layer norm.
type Norm struct{ Weight, Bias []float32 }

// Layer is one block, where gelu is the exact one and attention has no mask within a text:
//
//	x = AttentionNorm(x + Mix(attention(QKV(x))))
//	x = OutputNorm(x + Down(gelu(Up(x))))
type Layer struct {
	QKV, Mix, Up, Down        Linear // QKV's outputs are all of q, then k, then v, each head by head
	AttentionNorm, OutputNorm Norm
}

// Model is a checkpoint in host memory. Its values are finite. A token starts as
// EmbeddingNorm(Words[id] + Positions[position]).
type Model struct {
	Config
	Words         []float32 // (vocabulary, Hidden)
	Positions     []float32 // (positions, Hidden), with the embedding of token type 0 already added
	EmbeddingNorm Norm
	Layers        []Layer
}
