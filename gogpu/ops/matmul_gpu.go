package ops

import (
	"math"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// gemmLaunch is how a product runs on a GPU.
type gemmLaunch struct {
	rung         gemmRung
	tile         gemmTile
	packs        [2]gemmPack
	splits, span int64 // k is cut into this many parts, of this length
	band, knob   int64
	partsAt      int64 // of their sums, in the spare memory
}

// gemmProblem is Problem in kernels/matmul/problem.cuh.
type gemmProblem struct {
	a, b                         gemmStrides
	bias, addend, scaleA, scaleB uintptr
	alpha, beta                  float32
	m, n, k                      int32
	layers, innerBatch           int32
	splits, span, band           int32
}

var tuneHook = func(g *gemm) func() { return func() {} }

func (g *gemm) choose() error {
	tuned := tuneHook(g)
	if err := g.chooseRung(); err != nil || g.GPU == nil || g.Out.Len() == 0 {
		return err
	}
	g.packs = [2]gemmPack{g.planPack(&g.a), g.planPack(&g.b)}
	g.chooseTile()
	tuned()
	// A part ends where a slice does, for every rung and type.
	const longestSlice = 128
	g.span = max(1, ceilDiv(ceilDiv(g.k, g.splits), longestSlice)) * longestSlice
	if g.splits = max(1, ceilDiv(g.k, g.span)); g.splits > 1 {
		g.partsAt = g.reserve(4 * g.splits * g.Out.Len())
	}
	if max(g.blocks(), g.products()) > math.MaxInt32 {
		return fault.Value.Errorf("%s: a result of shape %s has more tiles than the %s variant can launch, which is 2**31",
			g.Op, tensor.FormatShape(g.Out.Shape), gemmVariants[g.rung])
	}
	return nil
}

// reserve returns the offset of new room in the spare memory.
func (g *gemm) reserve(bytes int64) (at int64) {
	at = g.SpareBytes
	g.SpareBytes += ceilDiv(bytes, dispatch.Alignment) * dispatch.Alignment
	return at
}

// blocks is the number that would take one tile each.
func (g *gemm) blocks() int64 {
	if g.rung == gemmNaive {
		return ceilDiv(g.splits*g.Out.Len(), int64(g.tile.threads))
	}
	return g.tile.count(g.m, g.n) * g.products() * g.splits
}

func pointerTo(o *dispatch.Operand) uintptr {
	if o == nil {
		return 0
	}
	return o.Ptr
}

func scaleKind(scale *dispatch.Operand) uint8 {
	if scale == nil {
		return 0
	}
	return uint8(min(scale.Len(), 2))
}

func (g *gemm) onGPU() error {
	if err := g.pack(&g.a, &g.packs[0]); err != nil {
		return err
	}
	if err := g.pack(&g.b, &g.packs[1]); err != nil {
		return err
	}
	problem := gemmProblem{
		g.packs[0].gemmStrides, g.packs[1].gemmStrides, pointerTo(g.Bias), pointerTo(g.addend), pointerTo(g.ScaleA), pointerTo(g.ScaleB),
		float32(g.Alpha), float32(g.Beta), int32(g.m), int32(g.n), int32(g.k),
		int32(g.products() * g.splits), int32(g.batch[1]), int32(g.splits), int32(g.span), int32(g.band),
	}
	plain := gemmKey{a: g.A.DType, b: g.B.DType, aAlongK: g.packs[0].alongK, bAlongK: g.packs[1].alongK, tile: g.tile}
	whole := plain
	whole.out, whole.addend, whole.activation = g.Out.DType, g.addend != nil, uint8(g.activation)
	whole.scaleA, whole.scaleB = scaleKind(g.ScaleA), scaleKind(g.ScaleB)
	if g.Bias != nil {
		whole.bias = g.Bias.DType
	}
	if g.splits == 1 {
		return g.multiply(whole, problem, g.Out.Ptr)
	}
	parts, partial := g.Spare+uintptr(g.partsAt), problem
	plain.out, partial.alpha, partial.addend = plain.sumType(), 1, 0
	if err := g.multiply(plain, partial, parts); err != nil {
		return err
	}
	whole.tile, whole.aAlongK, whole.bAlongK = gemmTile{}, false, false
	f, err := gemmGather.On(g.GPU, whole)
	if err != nil {
		return err
	}
	p := cuda.NewParams()
	defer p.Release()
	p.Ints(int64(parts), int64(g.Out.Ptr))
	p.Bytes(cuda.BytesOf([]gemmProblem{problem}))
	return g.Launch(f, cuda.Config{Grid: cuda.Dim{ceilDiv(g.Out.Len(), 256), 1, 1}, Block: cuda.Dim{256, 1, 1}, Early: true}, p)
}

func (g *gemm) multiply(key gemmKey, problem gemmProblem, out uintptr) error {
	rowBytes := g.n * key.out.Size()
	wideStores := g.rung == gemmRegisters || g.rung >= gemmWMMA
	key.aligned = wideStores && (int64(out|problem.addend)|rowBytes)%16 == 0
	f, err := gemmKernels[g.rung].On(g.GPU, key)
	if err != nil {
		return err
	}
	config := cuda.Config{Grid: cuda.Dim{g.blocks(), 1, 1}, Block: cuda.Dim{int64(g.tile.threads), 1, 1}, Shared: g.tile.sharedBytes()}
	p := cuda.NewParams()
	defer p.Release()
	if g.rung != gemmWGMMA {
		p.Ints(int64(g.packs[0].ptr), int64(g.packs[1].ptr))
	} else {
		config.Early = g.packs[0].copied || g.packs[1].copied
		cluster := int64(g.tile.cluster())
		patches, room := config.Grid[0]/cluster, int64(g.GPU.SMCount)/cluster
		config.Grid[0] = min(patches, room) * cluster
		if g.knob&4 != 0 {
			config.Grid[0] = ceilDiv(patches, ceilDiv(patches, room)) * cluster
		}
		a, b := g.boxes(&g.packs[0], g.tile.m/g.tile.clusterN), g.boxes(&g.packs[1], g.tile.n/g.tile.clusterM)
		result := cuda.Boxes{
			Ptr: out, ItemSize: key.out.Size(), Rows: 16,
			Shape: [4]int64{g.n, g.m, int64(problem.layers), 1}, Strides: [3]int64{rowBytes, g.m * rowBytes, 16},
		}
		if !key.aligned {
			result = a // unused, but it must be a valid map
		}
		for _, boxes := range [...]cuda.Boxes{a, b, result} {
			if err := p.TensorMap(f, boxes); err != nil {
				return err
			}
		}
	}
	p.Word(uint64(out))
	p.Bytes(cuda.BytesOf([]gemmProblem{problem}))
	return g.Launch(f, config, p)
}

// boxes describes a factor, of which a block fetches `share` lines at a time. See load_slice in kernels/matmul/wgmma.cu.
func (g *gemm) boxes(f *gemmPack, share int16) cuda.Boxes {
	if !f.alongK {
		share = 64
	}
	size, counts := g.A.ItemSize, g.distinct(f.gemmStrides)
	return cuda.Boxes{
		Ptr: f.ptr, ItemSize: size, Rows: int(share), TF32: g.tf32, Promotion: int(g.knob&3 ^ 2),
		Shape:   [4]int64{f.columns, f.rows, counts[1], counts[0]},
		Strides: [3]int64{f.pitch * size, max(f.batch[1]*size, 16), max(f.batch[0]*size, 16)},
	}
}
