package ops

import (
	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
)

// gemmPack is a factor in the form that the rung reads: the array itself, or a copy in the spare memory.
type gemmPack struct {
	gemmStrides
	rows, columns  int64
	alongK, copied bool
	at             int64   // of the copy
	ptr            uintptr // set at the launch
}

type packKey struct {
	size      int64
	transpose bool
}

var gemmPacker = dispatch.Builtin[packKey]{File: "matmul/pack.cu", Entry: "matmul_pack", Defines: func(k packKey) []compile.Define {
	d := dispatch.Defines{{Name: "WORD", Value: map[int64]string{1: "char", 2: "short", 4: "int"}[k.size]}}
	if k.transpose {
		d.Number("TRANSPOSE", 1)
	}
	return d
}}

// aligned reports whether every stored row will start at a multiple of 16 bytes. With whole, it must end at one too.
func (g *gemm) aligned(f *gemmFactor, whole bool) bool {
	bits := (f.pitch | f.batch[0] | f.batch[1]) * f.ItemSize
	if g.Direct(f.Operand) {
		bits |= int64(f.Ptr)
	}
	if whole {
		bits |= f.columns * f.ItemSize
	}
	return bits%16 == 0
}

func (g *gemm) planPack(f *gemmFactor) gemmPack {
	p := gemmPack{gemmStrides: f.gemmStrides, rows: f.rows, columns: f.columns, alongK: f.alongK}
	readsAcross := g.rung < gemmWMMA || f.ItemSize == 2 || g.rung == gemmWGMMA && g.tf32 && f == g.a
	switch {
	case !f.alongK && !readsAcross:
		p.rows, p.columns, p.alongK = f.columns, f.rows, true
	case !g.rung.wide() || g.aligned(f, g.rung != gemmWGMMA):
		return p
	}
	counts, run := g.distinct(f.gemmStrides), 16/f.ItemSize
	if p.columns*f.ItemSize > 512 {
		run *= 8 // rows that start on a cache line are read faster, and long ones lose little to the padding
	}
	p.pitch = dispatch.CeilDiv(p.columns, run) * run
	size := p.rows * p.pitch
	for level := 1; level >= 0; level-- {
		p.batch[level] = min(counts[level]-1, 1) * size
		size *= counts[level]
	}
	p.copied, p.at = true, g.Reserve(size*f.ItemSize)
	return p
}

func (g *gemm) pack(f *gemmFactor, to *gemmPack) error {
	if to.ptr = f.Ptr; !to.copied {
		return nil
	}
	to.ptr = g.Spare + uintptr(to.at)
	kernel, err := gemmPacker.On(g.GPU, packKey{f.ItemSize, to.alongK != f.alongK})
	if err != nil {
		return err
	}
	counts := g.distinct(f.gemmStrides)
	p := cuda.NewParams()
	defer p.Release()
	p.Ints(int64(f.Ptr), int64(to.ptr))
	p.Bytes(cuda.BytesOf([]gemmStrides{f.gemmStrides}))
	p.Ints(f.rows, f.columns, to.pitch*f.ItemSize/16, counts[1])
	blocks := counts[0] * counts[1] * dispatch.CeilDiv(to.rows, 64) * dispatch.CeilDiv(to.pitch*f.ItemSize, 256)
	second := f == g.b && g.packs[0].copied
	return g.Launch(kernel, cuda.Config{Grid: cuda.Dim{blocks, 1, 1}, Block: cuda.Dim{256, 1, 1}, Early: second}, p)
}
