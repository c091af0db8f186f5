package ops

import (
	"context"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// A task is one tile of the result. gonum would start goroutines of its own for a larger one. The depth keeps sums
// of int8 products below 2^24, where float32 is exact.
const cpuTileRows, cpuTileColumns, cpuTileDepth = 64, 128, 512

// gemmScratch is one goroutine's space. Slices of both factors are converted to float32, and laid along k.
type gemmScratch struct {
	*gemm
	sliceA, sliceB, sums, line, extra []float32
	exact                             []int32 // the sums of int8 factors
}

func (g *gemm) onCPU(ctx context.Context) error {
	down, across := dispatch.CeilDiv(g.m, cpuTileRows), dispatch.CeilDiv(g.n, cpuTileColumns)
	rows, columns, depth := min(g.m, cpuTileRows), min(g.n, cpuTileColumns), min(g.k, cpuTileDepth)
	scratch := make([]*gemmScratch, cpu.Workers())
	return cpu.For(ctx, len(scratch), g.products()*down*across, func(worker int, task int64) error {
		if scratch[worker] == nil {
			floats := func(n int64) []float32 { return make([]float32, n) }
			scratch[worker] = &gemmScratch{
				g, floats(rows * depth), floats(columns * depth), floats(rows * columns), floats(max(rows, columns)), floats(columns),
				make([]int32, rows*columns),
			}
		}
		top, left := task/across%down*cpuTileRows, task%across*cpuTileColumns
		return scratch[worker].tile(ctx, task/across/down, top, min(rows, g.m-top), left, min(columns, g.n-left))
	})
}

func (s *gemmScratch) tile(ctx context.Context, product, top, rows, left, columns int64) error {
	integer := s.A.DType == tensor.Int8
	clear(s.sums)
	clear(s.exact)
	for k := int64(0); k < s.k; k += cpuTileDepth {
		if err := ctx.Err(); err != nil {
			return err
		}
		depth := min(cpuTileDepth, s.k-k)
		s.load(s.sliceA, s.a, product, top, rows, k, depth)
		s.load(s.sliceB, s.b, product, left, columns, k, depth)
		// gonum's other layouts skip zeros in a, which would lose 0 × NaN.
		gonum.Implementation{}.Sgemm(blas.NoTrans, blas.Trans, int(rows), int(columns), int(depth),
			1, s.sliceA, int(depth), s.sliceB, int(depth), 1, s.sums, int(columns))
		if integer {
			for i, sum := range s.sums {
				s.exact[i] += int32(sum)
			}
			clear(s.sums)
		}
	}
	for row := range rows {
		at := (product*s.m+top+row)*s.n + left
		sums, exact := s.sums[row*columns:][:columns], s.exact[row*columns:][:columns]
		if s.Out.DType == tensor.Int32 {
			copy(tensor.Slice[int32](s.Out.At(at), columns), exact)
			continue
		}
		for i := 0; integer && i < len(sums); i++ {
			sums[i] = float32(exact[i])
		}
		s.finish(sums, top+row, left, at)
	}
	return nil
}

func (s *gemmScratch) load(to []float32, f *gemmFactor, product, first, lines, k, depth int64) {
	start := s.start(f, product)
	if f.alongK {
		for line := range lines {
			tensor.Load(to[line*depth:][:depth], f.At(start+(first+line)*f.pitch+k), f.DType)
		}
		return
	}
	for i := range depth {
		tensor.Load(s.line[:lines], f.At(start+(k+i)*f.pitch+first), f.DType)
		for line, x := range s.line[:lines] {
			to[int64(line)*depth+i] = x
		}
	}
}

// finish applies the epilogue to part of a row, and stores it at a position in Out.
func (s *gemmScratch) finish(sums []float32, row, left, at int64) {
	read := func(o *dispatch.Operand, position int64) []float32 {
		if o == nil {
			return nil
		}
		tensor.Load(s.extra[:len(sums)], o.At(position), o.DType)
		return s.extra[:len(sums)]
	}
	scale := float32(s.Alpha) * scaleOf(s.ScaleA, row)
	for i := range sums {
		sums[i] *= scale * scaleOf(s.ScaleB, left+int64(i))
	}
	for i, bias := range read(s.Bias, left) {
		sums[i] += bias
	}
	for i, x := range sums {
		switch s.activation {
		case gemmReLU:
			sums[i] = max(x, 0)
		case gemmGELU:
			sums[i] = float32(gelu(float64(x)))
		}
	}
	for i, addend := range read(s.addend, at) {
		sums[i] += float32(s.Beta) * addend
	}
	tensor.Store(s.Out.At(at), s.Out.DType, sums)
}

func scaleOf(scale *dispatch.Operand, line int64) float32 {
	switch {
	case scale == nil:
		return 1
	case scale.Len() == 1:
		line = 0
	}
	return tensor.Slice[float32](scale.At(line), 1)[0]
}
