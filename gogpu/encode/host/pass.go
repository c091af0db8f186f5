// Package host is the encoder's forward pass on the CPU, in float32. Its products are portable C, because Go's compiler
// does not use the vector units.
package host

import (
	"context"
	"math"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/encode/model"
	"gogpu/gogpu/tensor"
)

// groupTokens is about as many tokens as one core takes through all the layers. Their rows then stay in its cache.
const groupTokens = 192

type layer struct {
	qkv, mix, up, down        factor
	attentionNorm, outputNorm model.Norm
}

type pass struct {
	model.Config
	words, positions []float32
	embeddingNorm    model.Norm
	layers           []layer
	spaces           []space
}

// space is one core's.
type space struct {
	x, wide, heads, change, scores, head matrix
	keys                                 factor
}

// New returns a pass, which shares the model's embeddings.
func New(ctx context.Context, m *model.Model) (model.Pass, error) {
	p := &pass{m.Config, m.Words, m.Positions, m.EmbeddingNorm, make([]layer, len(m.Layers)), make([]space, cpu.Workers())}
	return p, cpu.Chunks(ctx, int64(len(m.Layers)), 1, func(i, _ int64) {
		l := &m.Layers[i]
		p.layers[i] = layer{pack(l.QKV), pack(l.Mix), pack(l.Up), pack(l.Down), l.AttentionNorm, l.OutputNorm}
	})
}

// Limits keep a batch brief, since other callers wait for it.
func (p *pass) Limits() (tokens, texts int) {
	tokens = max(8*groupTokens, p.MaxTokens) * len(p.spaces)
	return tokens, min(tokens/4, 4096)
}

func (p *pass) Close() { *p = pass{} }

func (p *pass) Run(ctx context.Context, b *model.Batch, out uintptr) error {
	rows := tensor.Slice[float32](out, int64(b.Texts()*p.Hidden))
	// Groups shrink toward the end, so that the cores finish together.
	firsts := []int{0}
	for i := 1; i <= b.Texts(); i++ {
		start := int(b.Starts[firsts[len(firsts)-1]])
		share := min(max((len(b.IDs)-start)/len(p.spaces), groupTokens/4), groupTokens)
		if int(b.Starts[i])-start >= share || i == b.Texts() {
			firsts = append(firsts, i)
		}
	}
	return cpu.For(ctx, len(p.spaces), int64(len(firsts)-1), func(worker int, group int64) error {
		s, first := &p.spaces[worker], firsts[group]
		starts := b.Starts[first : firsts[group+1]+1]
		p.embed(s, b, int(starts[0]), int(starts[len(starts)-1]))
		for i := range p.layers {
			if err := ctx.Err(); err != nil {
				return err
			}
			p.apply(s, &p.layers[i], starts)
		}
		for i, start := range starts[:len(starts)-1] {
			length := int(starts[i+1] - start)
			skip := min(b.Skip, length-1)
			p.pool(rows[(first+i)*p.Hidden:][:p.Hidden], s.x.part(int(start-starts[0])+skip, 0, length-skip, p.Hidden))
		}
		return nil
	})
}

func (p *pass) embed(s *space, b *model.Batch, start, end int) {
	s.x.resize(end-start, p.Hidden)
	for i := start; i < end; i++ {
		row := s.x.row(i - start)
		copy(row, p.words[int(b.IDs[i])*p.Hidden:])
		p.addAndNorm(row, p.positions[int(b.Positions[i])*p.Hidden:], p.embeddingNorm)
	}
}

func (p *pass) apply(s *space, l *layer, starts []int32) {
	residual := func(from *matrix, f *factor, norm model.Norm) {
		s.change.multiply(from, f)
		for i := range s.x.rows {
			p.addAndNorm(s.x.row(i), s.change.row(i), norm)
		}
	}
	s.wide.multiply(&s.x, &l.qkv)
	s.heads.resize(s.x.rows, p.Hidden)
	for i, start := range starts[:len(starts)-1] {
		p.attend(s, int(start-starts[0]), int(starts[i+1]-start))
	}
	residual(&s.heads, &l.mix, l.attentionNorm)
	s.wide.multiply(&s.x, &l.up)
	s.wide.gelu()
	residual(&s.wide, &l.down, l.outputNorm)
}

// attend takes one text from `wide` to `heads`, some queries at a time, so that long texts need little memory.
func (p *pass) attend(s *space, start, length int) {
	const queries = 16 * tileRows
	size := p.Hidden / p.Heads
	for column := 0; column < p.Hidden; column += size {
		k := s.wide.part(start, p.Hidden+column, length, size)
		v := factor{matrix: s.wide.part(start, 2*p.Hidden+column, length, size), panel: tileColumns}
		s.keys.transpose(&k)
		for row := start; row < start+length; row += queries {
			q := s.wide.part(row, column, min(queries, start+length-row), size)
			s.scores.multiply(&q, &s.keys)
			s.scores.softmax(1 / math.Sqrt(float64(size)))
			s.head.multiply(&s.scores, &v)
			for i := range q.rows {
				copy(s.heads.row(row + i)[column:], s.head.row(i))
			}
		}
	}
}

func (p *pass) addAndNorm(x, change []float32, norm model.Norm) {
	var sum, squares float64
	for i := range x {
		x[i] += change[i]
		v := float64(x[i])
		sum, squares = sum+v, squares+v*v
	}
	mean := sum / float64(len(x))
	scale := float32(1 / math.Sqrt(max(squares/float64(len(x))-mean*mean, 0)+p.Eps))
	for i, v := range x {
		x[i] = (v-float32(mean))*scale*norm.Weight[i] + norm.Bias[i]
	}
}

func (p *pass) pool(out []float32, tokens matrix) {
	switch p.Pooling {
	case model.First:
		tokens.rows = 1
	case model.Last:
		tokens = tokens.part(tokens.rows-1, 0, 1, p.Hidden)
	}
	copy(out, tokens.row(0))
	for i := 1; i < tokens.rows; i++ {
		for j, v := range tokens.row(i) {
			if p.Pooling == model.Max {
				out[j] = max(out[j], v)
			} else {
				out[j] += v
			}
		}
	}
	divisor := 1.0
	switch {
	case p.Normalize:
		var squares float64
		for _, v := range out {
			squares += float64(v) * float64(v)
		}
		divisor = max(math.Sqrt(squares), 1e-12)
	case p.Pooling == model.Mean:
		divisor = float64(tokens.rows)
	case p.Pooling == model.MeanRoot:
		divisor = math.Sqrt(float64(tokens.rows))
	}
	for j := range out {
		out[j] /= float32(divisor)
	}
}
