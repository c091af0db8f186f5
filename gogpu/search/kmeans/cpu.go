package kmeans

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search/pairs"
	"gogpu/gogpu/tensor"
)

type onCPU struct {
	problem
	rows []uintptr
}

func (e *onCPU) release() {}

func (e *onCPU) use(_ context.Context, addresses []uintptr) error {
	e.rows = addresses
	return nil
}

// centred returns the centroids less their centre, as kernels/search/kmeans_centre.cu explains.
func (e *onCPU) centred() (centroids, centre, biases []float32) {
	centroids = slices.Clone(tensor.Slice[float32](e.centroids, e.lists*e.dim))
	centre, biases = make([]float32, e.dim), make([]float32, e.lists)
	for column := range e.dim {
		var some [32]float32
		for i := range some {
			some[i] = centroids[int64(i)*e.lists/32*e.dim+column]
		}
		slices.Sort(some[:])
		centre[column] = some[15]
	}
	for list := range e.lists {
		centroid := centroids[list*e.dim:][:e.dim]
		for i := range centroid {
			if centroid[i] -= centre[i]; e.metric == L2 {
				biases[list] -= 0.5 * centroid[i] * centroid[i]
			}
		}
	}
	return centroids, centre, biases
}

func (e *onCPU) assign(ctx context.Context, labels []int32) error {
	centroids, centre, biases := e.centred()
	dim, width := int(e.dim), int(pairs.Width(e.dim))
	numbers := make([]int32, max(e.lists, pairs.MaxQueries))
	for i := range numbers {
		numbers[i] = int32(i)
	}
	scorers, tiles := make([]*pairs.Scorer, cpu.Workers()), make([][]float32, cpu.Workers())
	return cpu.For(ctx, len(tiles), int64(dispatch.CeilDiv(len(labels), pairs.MaxQueries)), func(worker int, task int64) error {
		if tiles[worker] == nil {
			scorers[worker], tiles[worker] = pairs.New(e.dim, 4*e.dim, tensor.Float32, false), make([]float32, pairs.MaxQueries*width)
		}
		x, top := tiles[worker], int(task)*pairs.MaxQueries
		rows := min(pairs.MaxQueries, len(labels)-top)
		var best [pairs.MaxQueries]float32
		for r := range rows {
			row := x[r*width:][:dim]
			tensor.Load(row, e.rows[top+r], e.dtype)
			for i := 0; e.metric == L2 && i < dim; i++ {
				row[i] -= centre[i]
			}
			best[r], labels[top+r] = float32(math.Inf(-1)), 0
		}
		for lists := range slices.Chunk(numbers[:e.lists], pairs.MaxRows) {
			if err := ctx.Err(); err != nil {
				return err
			}
			scores := scorers[worker].Sums(cuda.BytesOf(centroids), lists, x, numbers[:rows])
			for i, list := range lists {
				for r, score := range scores[i*rows:][:rows] {
					if score += biases[list]; score > best[r] {
						best[r], labels[top+r] = score, list
					}
				}
			}
		}
		return nil
	})
}

func (e *onCPU) average(ctx context.Context, g *groups, weighted bool) error {
	return cpu.Chunks(ctx, e.lists, 8, func(first, end int64) {
		row, mean := make([]float64, e.dim), make([]float64, e.dim)
		for list := first; list < end; list++ {
			members := g.averaged(list)
			if len(members) == 0 {
				continue
			}
			clear(mean)
			for _, member := range members {
				if tensor.Load(row, e.rows[member], e.dtype); weighted {
					cpu.ToUnitLength(row)
				}
				floats.Add(mean, row)
			}
			if floats.Scale(1/float64(len(members)), mean); e.metric != L2 {
				cpu.ToUnitLength(mean)
			}
			tensor.Store(e.centroids+uintptr(4*list*e.dim), tensor.Float32, mean)
		}
	})
}
