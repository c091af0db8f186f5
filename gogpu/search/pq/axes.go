package pq

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"gogpu/gogpu/device/cpu"
)

// axis is a direction of length 1, and the variance along it.
type axis struct {
	direction []float64
	variance  float64
}

const (
	axisIterations = 8
	axisPanel      = 16 // axes that one task keeps in its cache
)

// principalAxes finds the strongest `count` axes of a matrix of second moments, strongest first. It uses orthogonal
// iteration, which soon parts axes whose variances differ much, and those are the ones that must be parted. Unlike
// gonum's exact decomposition, it uses every core and can be interrupted.
func principalAxes(ctx context.Context, moments []float32, pitch, dim, count int) ([]axis, error) {
	matrix, trace := make([][]float64, dim), 0.0
	for i := range matrix {
		matrix[i] = make([]float64, dim)
		for j := range dim {
			matrix[i][j] = float64(moments[i*pitch+j])
		}
		trace += matrix[i][i]
	}
	for i := range matrix {
		matrix[i][i] += 1e-4*trace/float64(dim) + 1e-30 // so that no axis vanishes, however few directions the data has
	}
	axes, random := make([]axis, count), rand.New(rand.NewPCG(0, 0))
	for i := range axes {
		axes[i].direction = make([]float64, dim)
		for j := range dim {
			axes[i].direction[j] = random.NormFloat64()
		}
	}
	for range axisIterations {
		err := cpu.Chunks(ctx, int64(count), axisPanel, func(first, end int64) {
			product := make([]float64, axisPanel*dim)
			for j, row := range matrix {
				for i, a := range axes[first:end] {
					product[i*dim+j] = floats.Dot(row, a.direction)
				}
			}
			for i := range axes[first:end] {
				a, own := &axes[int(first)+i], product[i*dim:][:dim]
				a.variance = floats.Dot(own, a.direction)
				copy(a.direction, own)
			}
		})
		if err == nil {
			err = orthonormalise(ctx, axes)
		}
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(axes, func(a, b axis) int { return cmp.Compare(b.variance, a.variance) })
	return axes, nil
}

// orthonormalise is the modified method of Gram and Schmidt.
func orthonormalise(ctx context.Context, axes []axis) error {
	reject := func(from axis, done []axis) {
		for _, a := range done {
			floats.AddScaled(from.direction, -floats.Dot(from.direction, a.direction), a.direction)
		}
	}
	for panel := range slices.Chunk(axes, axisPanel) {
		for i, a := range panel {
			reject(a, panel[:i])
			cpu.ToUnitLength(a.direction)
		}
		axes = axes[len(panel):]
		err := cpu.Chunks(ctx, int64(len(axes)), axisPanel, func(first, end int64) {
			for _, a := range axes[first:end] {
				reject(a, panel)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// deal returns the component that each axis becomes. In each round every book takes one, and the book with the least
// product of variances so far takes the strongest.
func deal(axes []axis, books, part int) []int {
	order, logs, components := make([]int, books), make([]float64, books), make([]int, len(axes))
	for i := range order {
		order[i] = i
	}
	for i, a := range axes {
		if i%books == 0 {
			slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(logs[a], logs[b]) })
		}
		book := order[i%books]
		components[i] = book*part + i/books
		logs[book] += math.Log(max(a.variance, 1e-300))
	}
	return components
}
