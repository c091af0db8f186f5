package geometry

import (
	"context"
	"math"
)

func (p *penalty) onCPU(ctx context.Context) error {
	var slopes []slope
	if p.gradient != nil {
		slopes = make([]slope, p.rows)
	}
	err := forRows(ctx, p.rows, p.width, func(start, end int64) {
		x, y := make([]float64, p.width), make([]float64, p.width)
		for row := start; row < end; row++ {
			value, s := p.one(row, x, y)
			storeRow(p.out, row, value)
			if slopes != nil {
				slopes[row] = s
			}
		}
	})
	if err != nil || slopes == nil || p.verdict.Load() != 0 {
		return err
	}
	return p.gradientOnCPU(ctx, slopes)
}

// one is a row's penalty. x and y are room for two points.
func (p *penalty) one(row int64, x, y []float64) (float64, slope) {
	parent, level := integerAt(p.Parents, row), integerAt(p.Levels, row)
	good := func(is bool, row, reason int64) bool {
		if !is {
			p.refuse(reasons*row + reason)
		}
		return is
	}
	if !good(parent >= -1 && parent < p.rows, row, badParent) || !good(level >= 0 && level < p.levels, row, badLevel) || parent < 0 {
		return 0, slope{}
	}
	gap, weight := level-integerAt(p.Levels, parent), floatAt(p.Weights, level)
	m := measure(loadRow(x, p.Coords, row), loadRow(y, p.Coords, parent))
	good(weight >= 0 && weight <= math.MaxFloat64, row, badWeight)
	good(m.xIsGood, row, badCoords)
	good(m.yIsGood, parent, badCoords)
	miss := m.distance - math.Log1p(math.Abs(float64(gap)))
	return weight * miss * miss, m.slope(2 * weight * miss * floatAt(p.grad, row))
}

// gradientOnCPU gives each row to one task, so that the order of sums does not depend on the number of cores.
func (p *penalty) gradientOnCPU(ctx context.Context, slopes []slope) error {
	eldest, sibling := make([]int32, p.rows), make([]int32, p.rows) // lists of children, counted from 1
	for row := p.rows - 1; row >= 0; row-- {
		if parent := integerAt(p.Parents, row); parent >= 0 {
			sibling[row], eldest[parent] = eldest[parent], int32(row+1)
		}
	}
	err := forRows(ctx, p.rows, 2*p.width, func(start, end int64) {
		own, other, sums := make([]float64, p.width), make([]float64, p.width), make([]float64, p.width)
		for row := start; row < end; row++ {
			clear(sums)
			loadRow(own, p.Coords, row)
			if parent := integerAt(p.Parents, row); parent >= 0 {
				pull(sums, own, loadRow(other, p.Coords, parent), slopes[row].scale, slopes[row].ratio)
			}
			for child := eldest[row] - 1; child >= 0; child = sibling[child] - 1 {
				if child%1024 == 0 && ctx.Err() != nil {
					return
				}
				pull(sums, own, loadRow(other, p.Coords, int64(child)), slopes[child].scale, slopes[child].inverse)
			}
			storeRow(p.gradient, row, sums...)
		}
	})
	if err != nil {
		return err
	}
	return ctx.Err()
}
