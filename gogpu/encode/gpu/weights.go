package gpu

import (
	"context"
	"slices"
	"sync"
	"unsafe"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/encode/model"
	"gogpu/gogpu/tensor"
)

const (
	largestFP8 = 448
	// In a narrower model, fewer terms share each sum's rounding. With down in fp8, all-MiniLM-L6-v2 has a cosine of
	// 0.985 on some single words.
	leastHiddenForFP8Down = 768
)

// product is a model.Linear on the GPU, and what follows it in its kernel.
type product struct {
	outputs, inputs int
	gelu, residual  bool
	fp8Out          bool // of GELU, on Hopper
	factors         tensor.DType
	weight          uintptr
	scale           float64 // of the sums, which undoes those that fitted the factors to fp8
	columns         uintptr // float32 biases, and for a residual on Hopper the weights of its norm
}

type layer struct {
	qkv, mix, up, down product
	norms              [2]uintptr // before the layer and after its attention, on the portable path
	activationScale    float64
}

type weights struct {
	words, places, lastNorm uintptr
	layers                  []layer
}

// emptyLayer has the sizes and types. In fp8, mix stays in float16: it is a twelfth of the work, and real models lose
// more to its rounding than it would save. gogpu's linear cannot write fp8, so on the portable path down does too.
func (p *pass) emptyLayer() layer {
	narrow := p.dtype
	if p.fp8 {
		narrow = tensor.Float8E4M3
	}
	l := layer{
		qkv:             product{outputs: 3 * p.Hidden, inputs: p.Hidden, factors: narrow, scale: 1},
		mix:             product{outputs: p.Hidden, inputs: p.Hidden, factors: p.dtype, scale: 1, residual: true},
		up:              product{outputs: p.Intermediate, inputs: p.Hidden, factors: narrow, scale: 1, gelu: true},
		down:            product{outputs: p.Hidden, inputs: p.Intermediate, factors: p.dtype, scale: 1, residual: true},
		activationScale: 1,
	}
	if p.hopper && p.fp8 && p.Hidden >= leastHiddenForFP8Down {
		l.up.fp8Out, l.down.factors = true, narrow
	}
	return l
}

// uploader rounds weights and sends them, from many goroutines. After a failure it does nothing.
type uploader struct {
	*pass
	ctx context.Context //nolint:containedctx // it lasts for one call
	mu  sync.Mutex
	err error
}

func (p *pass) upload(ctx context.Context, m *model.Model) error {
	u := &uploader{pass: p, ctx: ctx}
	norms := []model.Norm{m.EmbeddingNorm}
	for _, l := range m.Layers {
		norms = append(norms, l.OutputNorm)
	}
	p.words, p.places = u.table(m.Words, p.dtype), u.table(m.Positions, p.dtype)
	p.lastNorm, p.layers = u.norm(norms[len(m.Layers)]), make([]layer, len(m.Layers))
	err := cpu.For(ctx, cpu.Workers(), int64(len(m.Layers)), func(_ int, i int64) error {
		p.layers[i] = u.layer(m.Layers[i], norms[i])
		return nil
	})
	if err != nil {
		return err
	}
	return u.err
}

func (u *uploader) layer(from model.Layer, before model.Norm) layer {
	l, qkv, mix, up, down := u.emptyLayer(), from.QKV, from.Mix, from.Up, from.Down
	if u.hopper || u.fp8 {
		qkv, up = afterNorm(qkv, before), afterNorm(up, from.AttentionNorm)
	}
	if u.hopper {
		qkv, mix = withoutKeyAndValueBiases(qkv, mix)
		mix, down = withResidualNorm(mix, before), withResidualNorm(down, from.AttentionNorm)
		if l.up.fp8Out {
			// fp8 keeps its precision over a range of 2**15, so a bound that no text can pass is tight enough.
			l.activationScale = largestFP8 / bound(up)
			l.down.scale /= l.activationScale
		}
		if !u.fp8 {
			qkv, up = centred(qkv), centred(up)
		}
	} else {
		l.norms = [2]uintptr{u.norm(before), u.norm(from.AttentionNorm)}
	}
	for to, from := range map[*product]model.Linear{&l.qkv: qkv, &l.mix: mix, &l.up: up, &l.down: down} {
		u.product(to, from)
	}
	return l
}

// withResidualNorm adds the biases of the residual's norm to l's, and puts its weights after them.
func withResidualNorm(l model.Linear, norm model.Norm) model.Linear {
	l.Bias = slices.Concat(l.Bias, norm.Weight)
	for i, bias := range norm.Bias {
		l.Bias[i] += bias
	}
	return l
}

func (u *uploader) product(to *product, l model.Linear) {
	scale := float32(1)
	if to.factors == tensor.Float8E4M3 {
		scale = max(slices.Max(l.Weight), -slices.Min(l.Weight), 1e-20) / largestFP8
	}
	stored := make([]float32, len(l.Weight))
	for i := range l.Out {
		at := i
		if u.hopper {
			at = storedRow(i)
		}
		for k, w := range row(l, i) {
			stored[at*l.In+k] = w / scale
		}
	}
	to.scale *= float64(scale)
	to.weight, to.columns = u.table(stored, to.factors), u.table(l.Bias, tensor.Float32)
}

func (u *uploader) norm(n model.Norm) uintptr {
	return u.table(slices.Concat(n.Weight, n.Bias), tensor.Float32)
}

func (u *uploader) table(values []float32, dtype tensor.DType) (ptr uintptr) {
	count, size := int64(len(values)), dtype.Size()
	rounded := make([]byte, count*size)
	err := cpu.Chunks(u.ctx, count, 1<<18, func(start, end int64) {
		tensor.Store(uintptr(unsafe.Pointer(&rounded[start*size])), dtype, values[start:end])
	})
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.err == nil {
		u.err = err
	}
	if u.err == nil {
		ptr, u.err = u.alloc(count * size)
	}
	if u.err == nil {
		u.err = dispatch.Send(u.ctx, u.target, ptr, rounded)
	}
	return ptr
}
