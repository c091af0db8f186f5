package gpu

import (
	"context"
	"math"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/ops"
)

// forward queues one batch's kernels. After a step has failed, the others do nothing.
type forward struct {
	*pass
	shape
	to       *dispatch.Target
	err      error
	keys     [4]productKey
	backward bool // the last product ran from the last row to the first
}

func (p *pass) queue(ctx context.Context, to *dispatch.Target, s shape) error {
	f := &forward{pass: p, shape: s, to: to}
	if p.hopper {
		f.err = f.chooseProducts(ctx)
	}
	f.embed()
	for i := range p.layers {
		if p.hopper {
			f.hopperLayer(&p.layers[i])
		} else {
			f.portableLayer(ctx, &p.layers[i])
		}
	}
	f.pool()
	return f.err
}

func (f *forward) do(step func() error) {
	if f.err == nil {
		f.err = step()
	}
}

func (p *pass) word(at int) int64 { return int64(p.input) + 4*int64(at) }

func (p *pass) rowKey() rowKey { return rowKey{dtype: p.dtype, hidden: p.Hidden} }

func (p *pass) eps() int64 { return int64(math.Float32bits(float32(p.Eps))) }

func (p *pass) attentionScale() float64 { return 1 / math.Sqrt(float64(p.Hidden/p.Heads)) }

func (f *forward) embed() {
	f.do(func() error {
		return embedKernel.Launch(f.to, f.rowKey(), dispatch.Warps(int64(f.shape.tokens)),
			f.word(0), f.word(f.ids()), f.word(f.positions()), int64(f.words), int64(f.places), int64(f.y), int64(f.moments[0]))
	})
}

// normalize writes y's layer norm to x on the portable path, and in fp8 its standardised rows to narrow.
func (f *forward) normalize(norm uintptr) {
	key, config := f.rowKey(), dispatch.Warps(int64(f.shape.tokens))
	key.quantize, config.Early = f.fp8, true
	f.do(func() error {
		return normKernel.Launch(f.to, key, config, f.word(0), int64(f.y), int64(norm), int64(f.x), int64(f.narrow), int64(f.scales), f.eps())
	})
}

func (f *forward) attend() {
	third, pitch := uintptr(f.Hidden)*uintptr(f.dtype.Size()), 3*int64(f.Hidden)
	attention := ops.Attention{
		Q: f.wide, K: f.wide + third, V: f.wide + 2*third, Out: f.attended, Pitches: [3]int64{pitch, pitch, pitch},
		Starts: uintptr(f.word(f.starts())), Tokens: int64(f.shape.tokens), Sequences: int64(f.texts), Longest: int64(f.longest),
		Heads: int64(f.Heads), Dim: int64(f.Hidden / f.Heads), DType: f.dtype, Scale: f.attentionScale(), Early: true,
	}
	f.do(func() error { return attention.Queue(f.to) })
}

func (f *forward) pool() {
	config, normalize := dispatch.Blocks(int64(f.texts), 256), map[bool]int64{true: 1}[f.Normalize]
	config.Early = true
	f.do(func() error {
		return poolKernel.Launch(f.to, f.rowKey(), config, f.word(0), f.word(f.starts()), int64(f.y), int64(f.lastNorm), f.eps(), int64(f.Pooling), normalize)
	})
}
