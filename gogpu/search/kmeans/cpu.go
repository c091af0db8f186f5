package kmeans

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"
	"gonum.org/v1/gonum/floats"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// gonum would start goroutines of its own for a larger product.
const tileRows, tileLists = 64, 128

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
	dim, scratch := int(e.dim), make([][]float32, cpu.Workers())
	return cpu.For(ctx, len(scratch), int64(dispatch.CeilDiv(len(labels), tileRows)), func(worker int, task int64) error {
		if scratch[worker] == nil {
			scratch[worker] = make([]float32, tileRows*(tileLists+dim))
		}
		scores, x, top := scratch[worker][:tileRows*tileLists], scratch[worker][tileRows*tileLists:], int(task)*tileRows
		rows := min(tileRows, len(labels)-top)
		var best [tileRows]float32
		for r := range rows {
			row := x[r*dim:][:dim]
			tensor.Load(row, e.rows[top+r], e.dtype)
			for i := 0; e.metric == L2 && i < dim; i++ {
				row[i] -= centre[i]
			}
			best[r], labels[top+r] = float32(math.Inf(-1)), 0
		}
		for left := 0; left < len(biases) && ctx.Err() == nil; left += tileLists {
			lists := min(tileLists, len(biases)-left)
			gonum.Implementation{}.Sgemm(blas.NoTrans, blas.Trans, rows, lists, dim, 1, x, dim, centroids[left*dim:], dim, 0, scores, lists)
			for r := range rows {
				for i, score := range scores[r*lists:][:lists] {
					if score += biases[left+i]; score > best[r] {
						best[r], labels[top+r] = score, int32(left+i)
					}
				}
			}
		}
		return ctx.Err()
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
					toUnitLength(row)
				}
				floats.Add(mean, row)
			}
			if floats.Scale(1/float64(len(members)), mean); e.metric != L2 {
				toUnitLength(mean)
			}
			tensor.Store(e.centroids+uintptr(4*list*e.dim), tensor.Float32, mean)
		}
	})
}

func toUnitLength(x []float64) {
	if squares := floats.Dot(x, x); squares > 0 {
		floats.Scale(1/math.Sqrt(squares), x)
	}
}
