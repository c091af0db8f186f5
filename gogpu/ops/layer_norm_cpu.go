package ops

import (
	"context"
	"math"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// layerNormRow maps a row's values to those of mean 0 and variance 1.
type layerNormRow struct{ mean, scale float64 }

func (n *layerNorm) normalise(x []float64) layerNormRow {
	var mean, squares float64
	for _, v := range x {
		mean += v - x[0]
	}
	mean = x[0] + mean/float64(len(x))
	for _, v := range x {
		squares += (v - mean) * (v - mean)
	}
	scale := 1 / math.Sqrt(squares/float64(len(x))+n.eps)
	for i, v := range x {
		x[i] = (v - mean) * scale
	}
	return layerNormRow{mean, scale}
}

func (n *layerNorm) valuesOf(o *dispatch.Operand, absent float64) []float64 {
	values := slices.Repeat([]float64{absent}, int(n.length))
	if o != nil {
		tensor.Load(values, o.Ptr, o.DType)
	}
	return values
}

func (n *layerNorm) onCPU(ctx context.Context) error {
	weight, bias := n.valuesOf(n.weight, 1), n.valuesOf(n.bias, 0)
	return n.mapOnCPU(ctx, n.x, nil, n.out, func(_ int64, x, _ []float64) {
		n.normalise(x)
		for i, v := range x {
			x[i] = v*weight[i] + bias[i]
		}
	})
}

func (n *layerNorm) backwardOnCPU(ctx context.Context) error {
	weight, rows := n.valuesOf(n.weight, 1), make([]layerNormRow, n.outer)
	err := n.mapOnCPU(ctx, n.x, n.grad, n.out, func(row int64, x, grad []float64) {
		rows[row] = n.normalise(x)
		var mean, slope float64
		for i, v := range x {
			grad[i] *= weight[i]
			mean += grad[i]
			slope += grad[i] * v
		}
		mean, slope = mean/float64(len(x)), slope/float64(len(x))
		for i, v := range x {
			x[i] = (grad[i] - mean - v*slope) * rows[row].scale
		}
	})
	if err != nil {
		return err
	}
	// Each task sums whole columns, so the order does not depend on the number of cores.
	const columns = 8 * lineColumns
	return cpu.For(ctx, cpu.Workers(), dispatch.CeilDiv(n.length, columns), func(_ int, task int64) error {
		var x, grad, dweight, dbias [columns]float64
		first := task * columns
		size := min(columns, n.length-first)
		for i, row := range rows {
			if i%lineTask == 0 && ctx.Err() != nil {
				return ctx.Err()
			}
			at := int64(i)*n.length + first
			tensor.Load(x[:size], n.x.At(at), n.x.DType)
			tensor.Load(grad[:size], n.grad.At(at), n.grad.DType)
			for j, g := range grad[:size] {
				dweight[j] += g * (x[j] - row.mean) * row.scale
				dbias[j] += g
			}
		}
		tensor.Store(n.dweight.At(first), n.dweight.DType, dweight[:size])
		tensor.Store(n.dbias.At(first), n.dbias.DType, dbias[:size])
		return nil
	})
}
