package gpu

import (
	"context"
	"math"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// tiles come with the microseconds that an H100 takes over 128 bytes of k.
var tiles = []struct {
	tile
	slice float64
}{
	{tile{64, 64, 12, 1}, 0.15},
	{tile{128, 128, 6, 1}, 0.34},
	{tile{128, 192, 5, 1}, 0.49},
	{tile{128, 256, 4, 2}, 0.63},
}

var fusedTile = tile{groupRows, 192, 4, 2}

func (p *pass) canFuse() bool {
	return p.hopper && (p.Hidden == 32*p.Heads || p.Hidden == 64*p.Heads)
}

// worthFusing weighs the empty rows of the groups, which are multiplied too, against a trip through global memory.
// Attention takes a group's texts one after another, so with many it would fall behind the product.
func worthFusing(groups, texts, tokens int) bool {
	return 7*groups*groupRows <= 10*tokens && 2*texts <= 9*groups
}

func chooseTile(w *product, tokens, multiprocessors int) (best tile) {
	least := math.Inf(1)
	for _, option := range tiles {
		rounds := dispatch.CeilDiv(dispatch.CeilDiv(tokens, option.rows*option.cluster)*option.cluster*(w.outputs/option.columns), multiprocessors)
		slices := dispatch.CeilDiv(w.inputs*int(w.factors.Size()), 128)
		cost := float64(rounds)*(0.2+float64(slices)*option.slice) + float64(option.rows*option.columns)/15_000
		if w.outputs%option.columns == 0 && cost < least {
			best, least = option.tile, cost
		}
	}
	return best
}

// step is Step in kernels/encode/product.cuh.
type step struct {
	batch, rows, columns, out, moments, starts, groups uintptr
	eps, scale, outScale                               float32
	backward                                           int32
}

func (f *forward) hopperLayer(l *layer) {
	from, rows := f.normalized(0)
	if f.fused {
		f.multiply(&l.qkv, f.keys[0], from, step{rows: rows, out: f.attended, outScale: float32(f.attentionScale())})
	} else {
		f.multiply(&l.qkv, f.keys[0], from, step{rows: rows, out: f.wide})
		f.attend()
	}
	f.multiply(&l.mix, f.keys[1], f.attended, step{rows: f.moments[0], out: f.y, moments: f.moments[1]})
	from, rows = f.normalized(1)
	f.multiply(&l.up, f.keys[2], from, step{rows: rows, out: f.wide, outScale: float32(l.activationScale)})
	f.multiply(&l.down, f.keys[3], f.wide, step{rows: f.moments[1], out: f.y, moments: f.moments[0]})
}

// normalized returns what a product reads in place of one of a layer's two norms.
func (f *forward) normalized(which int) (from, rows uintptr) {
	if !f.fp8 {
		return f.y, f.moments[which]
	}
	f.normalize(0)
	return f.narrow, f.scales
}

func (p *pass) productKey(w *product, t tile, fused bool) productKey {
	key := productKey{rowKey: p.rowKey(), tile: t, factors: w.factors, outputs: w.outputs, inputs: w.inputs, gelu: w.gelu, residual: w.residual, fp8Out: w.fp8Out}
	if fused {
		key.tile, key.headDim = fusedTile, p.Hidden/p.Heads
	}
	return key
}

// productKeys are for qkv, mix, up and down.
func (p *pass) productKeys(s shape, multiprocessors int) (keys [4]productKey) {
	l := p.emptyLayer()
	for i, w := range [...]*product{&l.qkv, &l.mix, &l.up, &l.down} {
		keys[i] = p.productKey(w, chooseTile(w, s.tokens, multiprocessors), i == 0 && s.fused)
	}
	return keys
}

// chooseProducts compiles new kernels side by side, since each takes a second or two.
func (f *forward) chooseProducts(ctx context.Context) error {
	if f.keys = f.productKeys(f.shape, f.to.GPU.SMCount); f.compiled[f.keys] {
		return nil
	}
	err := cpu.For(ctx, len(f.keys), int64(len(f.keys)), func(_ int, i int64) error {
		_, err := f.keys[i].kernel().On(f.to.GPU, f.keys[i])
		return err
	})
	f.compiled[f.keys] = err == nil
	return err
}

func (f *forward) multiply(w *product, key productKey, from uintptr, s step) {
	gpu := f.to.GPU
	down, pieces := dispatch.CeilDiv(f.shape.tokens, key.rows), 1
	if key.headDim > 0 {
		down, pieces = min(f.texts, 2*down), 3 // two neighbouring groups always have more rows than one can hold
	}
	patches := dispatch.CeilDiv(down, key.cluster) * (w.outputs / key.columns)
	config := dispatch.Blocks(int64(min(patches, gpu.SMCount/key.cluster)*key.cluster), key.threads())
	config.Shared, config.Early = key.shared(), true

	s.batch, s.columns, s.starts, s.groups = f.input, w.columns, uintptr(f.word(f.starts())), uintptr(f.word(f.groups()))
	s.eps, s.scale = float32(f.Eps), float32(w.scale)
	if f.backward = !f.backward; f.backward {
		s.backward = 1
	}
	f.do(func() error {
		function, err := key.kernel().On(gpu, key)
		if err != nil {
			return err
		}
		params := cuda.NewParams()
		defer params.Release()
		for _, factor := range [...]cuda.Boxes{
			boxes(from, w.factors, f.pass.tokens+spareRows, w.inputs, key.rows),
			boxes(w.weight, w.factors, w.outputs, w.inputs, key.columns/pieces/key.cluster),
		} {
			if err := params.TensorMap(function, factor); err != nil {
				return err
			}
		}
		params.Bytes(cuda.BytesOf([]step{s}))
		return f.to.Launch(function, config, params)
	})
}

func boxes(ptr uintptr, dtype tensor.DType, rows, columns, boxRows int) cuda.Boxes {
	return cuda.Boxes{
		Ptr: ptr, ItemSize: dtype.Size(), Rows: int64(boxRows),
		Shape: [4]int64{int64(columns), int64(rows), 1, 1}, Strides: [3]int64{int64(columns) * dtype.Size(), 16, 16},
	}
}
