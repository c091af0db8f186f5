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
	swapped      bool // a and b, and m and n, have changed places, and the kernel writes its result transposed
	packs        [2]gemmPack
	splits, span int64 // k is cut into this many parts, of this length
	partsAt      int64 // of their sums, in the spare memory
}

// gemmProblem is Problem in kernels/matmul/problem.cuh.
type gemmProblem struct {
	a, b                         gemmStrides
	bias, addend, scaleA, scaleB int64
	alpha, beta                  float32
	m, n, k                      int32
	layers, innerBatch           int32
	splits, span                 int32
}

func (g *gemm) planLaunch() error {
	// Of TF32 factors, wgmma can read only a across k. If b is the larger to be stored so, it becomes a.
	if g.rung == gemmWGMMA && g.tf32 && !g.b.alongK && (g.a.alongK || g.n > g.m) {
		g.a, g.b, g.m, g.n, g.swapped = g.b, g.a, g.n, g.m, true
	}
	g.packs = [2]gemmPack{g.planPack(g.a), g.planPack(g.b)}
	g.chooseTile()
	if g.splits > 1 {
		g.partsAt = g.Reserve(4 * g.splits * g.Out.Len())
	}
	if max(g.blocks(), g.products()) > math.MaxInt32 {
		return fault.Value.Errorf("%s: a result of shape %s has more tiles than the %s variant can launch, which is 2**31",
			g.Op, tensor.FormatShape(g.Out.Shape), gemmVariants[g.rung])
	}
	return nil
}

// blocks is the number that would take one tile each.
func (g *gemm) blocks() int64 {
	if g.rung == gemmNaive {
		return dispatch.CeilDiv(g.splits*g.Out.Len(), int64(g.tile.threads))
	}
	return g.tile.count(g.m, g.n) * g.products() * g.splits
}

func scaleKind(scale *dispatch.Operand) uint8 {
	if scale == nil {
		return 0
	}
	return uint8(min(scale.Len(), 2))
}

// keys are those of the rung's kernel, and of the one that gathers its parts if k is split.
func (g *gemm) keys() (rung, gather gemmKey) {
	_, columns := g.resultSides()
	whole := gemmKey{
		a: g.A.DType, b: g.B.DType, out: g.Out.DType, addend: g.addend != nil,
		activation: uint8(g.activation), scaleA: scaleKind(g.ScaleA), scaleB: scaleKind(g.ScaleB),
		aligned: (g.Out.Address()|g.addend.Address()|columns*g.Out.ItemSize)%16 == 0,
	}
	if g.Bias != nil {
		whole.bias = g.Bias.DType
	}
	if rung = whole; g.splits > 1 {
		rung, gather = gemmKey{a: whole.a, b: whole.b, out: whole.sumType(), aligned: g.n%4 == 0}, whole
	}
	rung.aAlongK, rung.bAlongK, rung.tile = g.packs[0].alongK, g.packs[1].alongK, g.tile
	rung.aligned, rung.swapped = rung.aligned && g.rung.wide() && !g.swapped, g.swapped
	return rung, gather
}

func (g *gemm) resultSides() (rows, columns int64) {
	if g.swapped {
		return g.n, g.m
	}
	return g.m, g.n
}

func (g *gemm) onGPU() error {
	for i, f := range [...]*gemmFactor{g.a, g.b} {
		if err := g.pack(f, &g.packs[i]); err != nil {
			return err
		}
	}
	problem := gemmProblem{
		g.packs[0].gemmStrides, g.packs[1].gemmStrides, g.Bias.Address(), g.addend.Address(), g.ScaleA.Address(), g.ScaleB.Address(),
		float32(g.Alpha), float32(g.Beta), int32(g.m), int32(g.n), int32(g.k),
		int32(g.products() * g.splits), int32(g.batch[1]), int32(g.splits), int32(g.span),
	}
	key, gather := g.keys()
	if g.splits == 1 {
		return g.multiply(key, problem, g.Out.Ptr)
	}
	parts, partial := g.Spare+uintptr(g.partsAt), problem
	partial.alpha = 1
	if err := g.multiply(key, partial, parts); err != nil {
		return err
	}
	rows, columns := g.resultSides()
	problem.m, problem.n = int32(rows), int32(columns)
	f, err := gemmGather.On(g.GPU, gather)
	if err != nil {
		return err
	}
	p := cuda.NewParams()
	defer p.Release()
	p.Ints(int64(parts), int64(g.Out.Ptr))
	p.Bytes(cuda.BytesOf([]gemmProblem{problem}))
	threads := g.Out.Len()
	if gather.aligned {
		threads /= 4
	}
	return g.Launch(f, cuda.Config{Grid: cuda.Dim{dispatch.CeilDiv(threads, 256), 1, 1}, Block: cuda.Dim{256, 1, 1}, Early: true}, p)
}

func (g *gemm) multiply(key gemmKey, problem gemmProblem, out uintptr) error {
	f, err := gemmKernels[g.rung].On(g.GPU, key)
	if err != nil {
		return err
	}
	config := cuda.Config{Grid: cuda.Dim{g.blocks(), 1, 1}, Block: cuda.Dim{int64(g.tile.threads), 1, 1}, Shared: g.tile.sharedBytes()}
	p := cuda.NewParams()
	defer p.Release()
	if g.rung == gemmWGMMA {
		// The fewest blocks that need no more rounds than all the SMs would.
		cluster := g.tile.cluster()
		patches, room := config.Grid[0]/cluster, int64(g.GPU.SMCount)*int64(max(1, g.tile.minBlocks))/cluster
		config.Grid[0] = dispatch.CeilDiv(patches, dispatch.CeilDiv(patches, room)) * cluster
		config.Early = g.packs[0].copied || g.packs[1].copied
		if err := g.addTensorMaps(p, f, key, out); err != nil {
			return err
		}
	} else {
		p.Ints(int64(g.packs[0].ptr), int64(g.packs[1].ptr))
	}
	p.Word(uint64(out))
	p.Bytes(cuda.BytesOf([]gemmProblem{problem}))
	return g.Launch(f, config, p)
}

// addTensorMaps adds the arguments that only the wgmma kernel has.
func (g *gemm) addTensorMaps(p *cuda.Params, f *cuda.Function, key gemmKey, out uintptr) error {
	a, linesA := g.boxes(&g.packs[0], g.tile.m, 1)
	b, linesB := g.boxes(&g.packs[1], g.tile.n, g.tile.cluster())
	result, rowBytes := a, g.n*key.out.Size() // an unaligned result's map is not used, but must be valid
	if key.aligned {
		result = cuda.Boxes{
			Ptr: out, ItemSize: key.out.Size(), Rows: 16,
			Shape: [4]int64{g.n, g.m, g.products() * g.splits, 1}, Strides: [3]int64{rowBytes, g.m * rowBytes, 16},
		}
	}
	for _, boxes := range [...]cuda.Boxes{a, b, result} {
		if err := p.TensorMap(f, boxes); err != nil {
			return err
		}
	}
	p.Ints((linesA + linesB) * 128)
	return nil
}

// boxes describes a factor whose tile is fetched by `blocks` blocks together, and counts the lines that arrive.
// See load_slice in kernels/matmul/wgmma.cu.
func (g *gemm) boxes(f *gemmPack, tile int16, blocks int64) (boxes cuda.Boxes, lines int64) {
	size, counts := g.A.ItemSize, g.distinct(f.gemmStrides)
	boxes = cuda.Boxes{
		Ptr: f.ptr, ItemSize: size, Rows: 128 / size, TF32: g.tf32,
		Shape:   [4]int64{f.columns, f.rows, counts[1], counts[0]},
		Strides: [3]int64{f.pitch * size, max(f.batch[1]*size, 16), max(f.batch[0]*size, 16)},
	}
	if !f.alongK {
		return boxes, int64(tile)
	}
	boxes.Rows = min(int64(tile)/blocks, f.rows)
	return boxes, boxes.Rows * blocks
}
