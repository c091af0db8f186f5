package graph

import (
	"context"
	"math"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/tensor"
)

const (
	// cpuColumns of a row are summed at a time, which keeps the sums in the cache.
	cpuColumns = 1024
	// cpuTask numbers gathered make a task that is worth handing to a core.
	cpuTask = 1 << 16
)

// verticesPerTask is at least 1.
func verticesPerTask(c CSR, width int64) int64 {
	return max(1, cpuTask/((c.Edges/c.Nodes+1)*width))
}

// cpuSweep is a worker's view of a sweep.
type cpuSweep struct {
	sweep
	*aggregation
	totals, row, mine, shares []float64
}

func (a *aggregation) sweepOnCPU(ctx context.Context, s sweep) error {
	c, err := a.g.CSR(ctx, &a.Target, s.direction)
	if err != nil {
		return err
	}
	offsets, targets, _ := c.Host()
	return cpu.Chunks(ctx, c.Nodes, verticesPerTask(c, a.width), func(start, end int64) {
		room := make([]float64, 4*min(a.width, cpuColumns))
		for column := int64(0); column < a.width && ctx.Err() == nil; column += cpuColumns {
			n := min(a.width-column, cpuColumns)
			w := cpuSweep{s, a, room[:n], room[n : 2*n], room[2*n : 3*n], room[3*n : 4*n]}
			for v := start; v < end; v++ {
				w.vertex(v, column, targets[offsets[v]:offsets[v+1]])
			}
		}
	})
}

func (w *cpuSweep) at(array uintptr, d tensor.DType, v, column int64) uintptr {
	return array + uintptr((v*w.width+column)*d.Size())
}

func (w *cpuSweep) rowsOf(neighbour int32) uintptr {
	if int64(neighbour) >= w.g.Nodes {
		return w.ghosts
	}
	return w.rows
}

func (w *cpuSweep) load(into []float64, array uintptr, d tensor.DType, v, column int64) {
	tensor.Load(into, w.at(array, d, v, column), d)
}

func (w *cpuSweep) vertex(v, column int64, neighbours []int32) {
	d, totals := w.in.DType, w.totals
	clear(totals)
	if w.own != 0 {
		w.load(w.mine, w.own, d, v, column)
	}
	if w.pass == passMax && len(neighbours) > 0 {
		for i := range totals {
			totals[i] = math.Inf(-1)
		}
	}
	rest := neighbours
	if d == tensor.Float32 && (w.pass == passSum || w.pass == passMean || w.pass == passMeanBackward) {
		rest = w.includeFours(neighbours, column)
	}
	for _, u := range rest {
		w.load(w.row, w.rowsOf(u), d, int64(u), column)
		w.include(int64(u), column)
	}
	switch {
	case w.pass == passMean && len(neighbours) > 0:
		for i := range totals {
			totals[i] /= float64(len(neighbours))
		}
	case w.pass == passTies:
		w.load(w.row, w.extra, d, v, column)
		for i, grad := range w.row {
			totals[i] = grad / max(totals[i], 1)
		}
		d = w.real
	}
	tensor.Store(w.at(w.sweep.out, d, v, column), d, totals)
}

// scale is the weight of neighbour u in a sum.
func (w *cpuSweep) scale(u int64) float64 {
	if w.pass != passMeanBackward {
		return 1
	}
	offsets := tensor.Slice[int32](w.extra, w.g.Nodes+1)
	return 1 / float64(offsets[u+1]-offsets[u])
}

// includeFours sums float32 rows four at a time, so that their cache misses overlap, and returns the neighbours left.
func (w *cpuSweep) includeFours(neighbours []int32, column int64) []int32 {
	totals := w.totals
	row := func(u int32) ([]float32, float64) {
		return tensor.Slice[float32](w.at(w.rowsOf(u), tensor.Float32, int64(u), column), int64(len(totals))), w.scale(int64(u))
	}
	for ; len(neighbours) >= 4; neighbours = neighbours[4:] {
		a, sa := row(neighbours[0])
		b, sb := row(neighbours[1])
		c, sc := row(neighbours[2])
		d, sd := row(neighbours[3])
		for i := range totals {
			totals[i] += sa*float64(a[i]) + sb*float64(b[i]) + (sc*float64(c[i]) + sd*float64(d[i]))
		}
	}
	return neighbours
}

// include brings the row of neighbour u into the totals.
func (w *cpuSweep) include(u, column int64) {
	totals := w.totals[:len(w.row)]
	switch w.pass {
	case passSum, passMean, passMeanBackward:
		scale := w.scale(u)
		for i, value := range w.row {
			totals[i] += value * scale
		}
	case passMax:
		for i, value := range w.row {
			totals[i] = max(totals[i], value)
		}
	case passTies:
		for i, value := range w.row {
			if value == w.mine[i] {
				totals[i]++
			}
		}
	case passMaxBackward:
		w.load(w.shares, w.extra, w.real, u, column)
		for i, value := range w.row {
			if value == w.mine[i] {
				totals[i] += w.shares[i]
			}
		}
	}
}
