package geometry

import (
	"context"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// integerAt reads a host array of int32 or int64.
func integerAt(o *dispatch.Operand, i int64) int64 {
	if o.ItemSize == 8 {
		return tensor.Slice[int64](o.At(i), 1)[0]
	}
	return int64(tensor.Slice[int32](o.At(i), 1)[0])
}

// floatAt reads a host array of any real type. An absent one holds ones.
func floatAt(o *dispatch.Operand, i int64) float64 {
	value := [1]float64{1}
	if o != nil {
		tensor.Load(value[:], o.At(i), o.DType)
	}
	return value[0]
}

// loadRow fills `to` with one row of a host array.
func loadRow(to []float64, o *dispatch.Operand, row int64) []float64 {
	tensor.Load(to, o.At(row*int64(len(to))), o.DType)
	return to
}

func storeRow(o *dispatch.Operand, row int64, from ...float64) {
	tensor.Store(o.At(row*int64(len(from))), o.DType, from)
}

// forRows runs tasks of about equal work on all cores. A row costs about `cost` operations.
func forRows(ctx context.Context, rows, cost int64, body func(start, end int64)) error {
	return cpu.Chunks(ctx, rows, max(1, 1<<18/(cost+64)), body)
}
