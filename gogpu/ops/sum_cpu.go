package ops

import (
	"context"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

func (s *summation) onCPU(ctx context.Context) error {
	if s.x.DType.IsFloat() {
		totals, err := sumOnCPU(ctx, s.lines, func(dst []float64, at int64) { tensor.Load(dst, s.x.At(at), s.x.DType) })
		if err == nil {
			tensor.Store(s.out.Ptr, s.out.DType, totals)
		}
		return err
	}
	// Integers wrap alike whether they are signed or not.
	widen := sumWideners[s.x.DType]
	totals, err := sumOnCPU(ctx, s.lines, func(dst []int64, at int64) { widen(dst, s.x.At(at)) })
	copy(tensor.Slice[int64](s.out.Ptr, s.out.Len()), totals)
	return err
}

var sumWideners = map[tensor.DType]func([]int64, uintptr){
	tensor.Bool: sumWiden[uint8], tensor.Uint8: sumWiden[uint8], tensor.Uint16: sumWiden[uint16], tensor.Uint32: sumWiden[uint32],
	tensor.Int8: sumWiden[int8], tensor.Int16: sumWiden[int16], tensor.Int32: sumWiden[int32],
	tensor.Int64: sumWiden[int64], tensor.Uint64: sumWiden[int64],
}

func sumWiden[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32](dst []int64, ptr uintptr) {
	for i, v := range tensor.Slice[T](ptr, int64(len(dst))) {
		dst[i] = int64(v)
	}
}

// sumOnCPU adds up pieces of each line, and then their sums. The pieces depend on the shape alone, not on the cores.
func sumOnCPU[N int64 | float64](ctx context.Context, l lines, load func(dst []N, at int64)) ([]N, error) {
	const buffered = lineTask / 4
	span := min(l.inner, buffered) // columns in a piece
	piece := max(256, lineTask/span)
	pieces, spans := dispatch.CeilDiv(l.length, piece), dispatch.CeilDiv(l.inner, span)
	totals := make([]N, l.count()*pieces)
	err := cpu.Chunks(ctx, l.outer*pieces*spans, max(1, 4*lineTask/(span*min(piece, l.length))), func(task, end int64) {
		buffer := make([]N, buffered)
		for ; task < end; task++ {
			index, left := task/spans, task%spans*span
			sums := totals[index*l.inner+left:][:min(span, l.inner-left)]
			top := index % pieces * piece
			// Several rows fit the buffer only when they are whole, and so follow each other.
			for row, bottom := top, min(l.length, top+piece); row < bottom; row += buffered / span {
				values := buffer[:min(buffered/span, bottom-row)*int64(len(sums))]
				load(values, (index/pieces*l.length+row)*l.inner+left)
				sumRows(sums, values)
			}
		}
	})
	if err != nil || pieces == 1 {
		return totals, err
	}
	return sumOnCPU(ctx, lines{l.outer, pieces, l.inner}, func(dst []N, at int64) { copy(dst, totals[at:]) })
}

func sumRows[N int64 | float64](sums, values []N) {
	if len(sums) == 1 {
		var total N
		for _, v := range values {
			total += v
		}
		sums[0] += total
		return
	}
	for ; len(values) > 0; values = values[len(sums):] {
		for i, v := range values[:len(sums)] {
			sums[i] += v
		}
	}
}
