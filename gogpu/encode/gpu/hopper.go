package gpu

import (
	"math"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// maxColumns is the widest product whose biases fit in shared memory beside the ring.
const maxColumns = 8192

// tiles come with the microseconds that an H100 takes over 128 bytes of k.
var tiles = []struct {
	tile
	slice float64
}{
	{tile{64, 64, 12, 1}, 0.15},
	{tile{128, 128, 6, 1}, 0.34},
	{tile{128, 192, 4, 1}, 0.49},
	{tile{128, 256, 4, 1}, 0.63},
}

var fusedTile = tile{groupRows, 192, 4, 1}

func (p *pass) canFuse() bool {
	return p.hopper && (p.Hidden == 32*p.Heads || p.Hidden == 64*p.Heads) && p.tune["fuse"] >= 0
}

// worthFusing weighs the empty rows of the groups, which are multiplied too, against a trip through global memory.
func (p *pass) worthFusing(groups, tokens int) bool {
	return groups*p.Hidden/64 <= p.target.GPU.SMCount || 4*groups*groupRows <= 5*tokens || p.tune["fuse"] > 0
}

func (p *pass) chooseTile(w *product, tokens, multiprocessors int) (best tile) {
	least := math.Inf(1)
	for i, option := range tiles {
		rounds := dispatch.CeilDiv(dispatch.CeilDiv(tokens, option.rows)*(w.outputs/option.columns), multiprocessors)
		slices := dispatch.CeilDiv(w.inputs*int(w.factors.Size()), 128)
		cost := float64(rounds)*(0.2+float64(slices)*option.slice) + float64(option.rows*option.columns)/15_000
		if p.tune["tile"] == i+1 {
			cost = 0
		}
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
		f.multiply(&l.qkv, true, from, step{rows: rows, out: f.attended, outScale: float32(f.attentionScale())})
	} else {
		f.multiply(&l.qkv, false, from, step{rows: rows, out: f.wide})
		f.attend()
	}
	f.multiply(&l.mix, false, f.attended, step{rows: f.moments[0], out: f.y, moments: f.moments[1]})
	from, rows = f.normalized(1)
	f.multiply(&l.up, false, from, step{rows: rows, out: f.wide, outScale: float32(l.activationScale)})
	f.multiply(&l.down, false, f.wide, step{rows: f.moments[1], out: f.y, moments: f.moments[0]})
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
	key := productKey{rowKey: p.rowKey(), tile: t, factors: w.factors, outputs: w.outputs, inputs: w.inputs, gelu: w.gelu, residual: w.residual}
	if fused {
		key.tile, key.headDim = fusedTile, p.Hidden/p.Heads
	}
	if p.tune["cluster"] > 0 {
		key.cluster = 2
	}
	if fused {
		key.extra = p.tune["extra"]
	}
	return key
}

func (f *forward) multiply(w *product, fused bool, from uintptr, s step) {
	gpu := f.to.GPU
	key := f.productKey(w, f.chooseTile(w, f.shape.tokens, gpu.SMCount), fused)
	down, pieces := dispatch.CeilDiv(f.shape.tokens, key.rows), 1
	if fused {
		down, pieces = min(f.texts, 2*down), 3 // two neighbouring groups always have more rows than one can hold
	}
	patches := dispatch.CeilDiv(down, key.cluster) * (w.outputs / key.columns)
	config := dispatch.Blocks(int64(min(patches, gpu.SMCount/key.cluster)*key.cluster), key.threads())
	config.Shared, config.Early = key.shared(), true

	s.batch, s.columns, s.starts, s.groups = f.input, w.columns, uintptr(f.word(f.starts())), uintptr(f.word(f.groups()))
	s.eps, s.scale = float32(f.Eps), float32(w.scale)
	if f.backward = !f.backward && f.tune["forward"] == 0; f.backward {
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
