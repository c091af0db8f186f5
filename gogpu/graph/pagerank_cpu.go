package graph

import (
	"context"
	"math"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// cpuWidth rankings side by side fill a cache line.
const cpuWidth = 16

type cpuSums struct{ dangling, change [cpuWidth]float64 }

type cpuWalker struct {
	walk
	before, latest cpuSums
	tasks          []cpuSums // added in order, so that the result does not depend on the workers
}

func (p *pageRank) onCPU(ctx context.Context, keep Keep, j jumps) (partWalker, error) {
	w, err := p.newWalk(ctx, keep, j)
	return &cpuWalker{walk: w}, err
}

func (w *cpuWalker) start(ctx context.Context, first int64, last bool) (int64, error) {
	if err := w.take(first); err != nil {
		return 0, err
	}
	origin := w.origin()
	return w.count, w.update(ctx, last, func(v int64, ranks []float64) {
		for i := range ranks {
			ranks[i] = w.chance(origin, v, i)
		}
	})
}

func (w *cpuWalker) chance(teleport uintptr, v int64, column int) float64 {
	if teleport == 0 {
		return 1 / float64(w.vertices)
	}
	return float64(tensor.Slice[float32](teleport, w.g.Nodes*w.width)[v*w.width+int64(column)])
}

func (w *cpuWalker) step(ctx context.Context, last bool) error {
	offsets, sources, _ := w.incoming.Host()
	from, dangling := tensor.Slice[float32](w.from, w.held()*w.width), w.latest.dangling
	var chances []float32
	if w.chances != 0 {
		chances = tensor.Slice[float32](w.chances, w.g.Edges)
	}
	return w.update(ctx, last, func(v int64, ranks []float64) {
		pull(ranks, from, sources, chances, offsets[v], offsets[v+1])
		for i, sum := range ranks {
			ranks[i] = w.Damping*sum + (1-w.Damping+w.Damping*dangling[i])*w.chance(w.teleport, v, i)
		}
	})
}

// pull sums what comes along the edges from first to end.
func pull(sums []float64, from []float32, sources []int32, chances []float32, first, end int32) {
	if len(sums) == 1 && chances == nil {
		sum := 0.0
		for _, u := range sources[first:end] {
			sum += float64(from[u])
		}
		sums[0] = sum
		return
	}
	clear(sums)
	for edge := first; edge < end; edge++ {
		chance := 1.0
		if chances != nil {
			chance = float64(chances[edge])
		}
		for i, held := range from[int(sources[edge])*len(sums):][:len(sums)] {
			sums[i] += chance * float64(held)
		}
	}
}

// update gives each vertex the ranks that `rank` finds for it.
func (w *cpuWalker) update(ctx context.Context, last bool, rank func(v int64, ranks []float64)) error {
	n, size := w.g.Nodes, verticesPerTask(w.incoming, w.width)
	from, to := tensor.Slice[float32](w.from, n*w.width), tensor.Slice[float32](w.destination(last), n*w.width)
	allParts := tensor.Slice[float32](w.parts, n)
	w.tasks = append(w.tasks[:0], make([]cpuSums, dispatch.CeilDiv(n, size))...)
	err := cpu.Chunks(ctx, n, size, func(start, end int64) {
		var sums cpuSums
		ranks := make([]float64, w.width, cpuWidth)
		for v := start; v < end; v++ {
			rank(v, ranks)
			parts := float64(max(allParts[v], 1))
			for i, r := range ranks {
				at, part := v*w.width+int64(i), float32(r/parts)
				if allParts[v] == 0 {
					sums.dangling[i] += r
				}
				sums.change[i] += math.Abs(float64(part-from[at])) * parts
				if to[at] = part; last {
					to[at] = float32(r)
				}
			}
		}
		w.tasks[start/size] = sums
	})
	if err != nil {
		return err
	}
	w.before, w.latest = w.latest, cpuSums{}
	for _, task := range w.tasks {
		for i := range w.width {
			w.latest.dangling[i] += task.dangling[i]
			w.latest.change[i] += task.change[i]
		}
	}
	return w.advance(ctx, last)
}

func (w *cpuWalker) addChanges(_ context.Context, before, latest *[gpuWidth]float64) error {
	for i := range w.count {
		before[i] += w.before.change[i]
		latest[i] += w.latest.change[i]
	}
	return nil
}
