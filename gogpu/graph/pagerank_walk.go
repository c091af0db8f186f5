package graph

import (
	"context"
	"math"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// walker advances a group of rankings together. A last step, or start, leaves them in out.
type walker interface {
	// start takes up as many rankings as it can from `first` on, and returns how many.
	start(ctx context.Context, first int64, last bool) (count int64, err error)
	step(ctx context.Context, last bool) error
	// addChanges waits, and adds how far the step before the latest, and the latest, moved each ranking.
	addChanges(ctx context.Context, before, latest *[gpuWidth]float64) error
}

// walk is what both walkers hold: the latest values of a group of rankings, and room for the next.
type walk struct {
	*pageRank
	transitions
	jumps              jumps
	from, to, teleport uintptr
	first, count       int64
	width              int64
}

func (p *pageRank) newWalk(ctx context.Context, keep Keep, j jumps) (w walk, err error) {
	w = walk{pageRank: p, jumps: j}
	if w.transitions, err = p.transitions(ctx); err != nil {
		return w, err
	}
	_, width := p.group(0)
	size, arrays := dispatch.Padded(4*p.held()*width), int64(2)
	if j != nil {
		arrays++
	}
	w.from, err = keep(arrays * size)
	if w.to = w.from + uintptr(size); j != nil {
		w.teleport = w.to + uintptr(size)
	}
	return w, err
}

// take moves on to a group of rankings.
func (w *walk) take(first int64) error {
	w.first = first
	w.count, w.width = w.group(first)
	if w.jumps == nil {
		return nil
	}
	return w.jumps(w.teleport, first, w.count, w.width)
}

// origin is the first ranks, or 0 if they are equal. From the jumps, a vertex that no walk reaches stays at exactly 0.
func (w *walk) origin() uintptr {
	if w.Iterations == UntilSettled {
		return w.teleport
	}
	return 0
}

// destination is where a step writes.
func (w *walk) destination(last bool) uintptr {
	if last && w.width == 1 && w.out != nil {
		return w.out.At(w.first * w.g.Nodes)
	}
	return w.to
}

// advance follows a step.
func (w *walk) advance(ctx context.Context, last bool) error {
	w.from, w.to = w.to, w.from
	if !last || w.width == 1 || w.out == nil {
		return nil
	}
	return w.deliver(ctx, w.from, w.first, w.count, w.width)
}

// deliver copies rankings that lie side by side to their rows of out.
func (p *pageRank) deliver(ctx context.Context, ranks uintptr, first, count, width int64) error {
	rows := tensor.Dense(p.out.At(first*p.g.Nodes), p.Device.Index(), tensor.Float32, count, p.g.Nodes)
	columns := rows
	columns.Ptr, columns.Strides = ranks, []int64{4, 4 * width}
	return p.Move(ctx, &rows, &columns)
}

func (p *pageRank) iterate(ctx context.Context, w walker, count int64) error {
	// The GPU's queue never holds more than a fraction of a second, so that the call after a Ctrl-C does not wait long.
	longest := min(max((1<<34)/((p.g.Edges+p.g.Nodes)*count), 2), 64)
	total, round := p.Iterations, longest
	settling := settling{damping: p.Damping, tolerance: p.Tolerance, least: math.Inf(1)}
	if total == UntilSettled {
		total, round = settling.enough(), min(4, longest)
	}
	for done := int64(1); done <= total; done++ {
		if err := w.step(ctx, done == total); err != nil {
			return err
		}
		if round--; round > 0 || done == total {
			continue
		}
		var before, latest [gpuWidth]float64
		if err := w.addChanges(ctx, &before, &latest); err != nil {
			return err
		}
		if round = longest; p.Iterations == UntilSettled {
			if round = min(settling.left(done, slices.Max(before[:]), slices.Max(latest[:])), 16, longest); round == 0 {
				total = done + 1
			}
		}
	}
	edges, nodes, steps := float64(p.g.Edges), float64(p.g.Nodes), float64(total)
	if p.Weighted && p.g.Weighted {
		edges *= 2
	}
	p.Count(steps*float64(count)*(edges+4*nodes), 4*max(steps, 1)*(edges+nodes*float64(1+2*count)))
	return nil
}

// settling decides when to stop. In exact arithmetic, each step's change is at most `damping` times the last one's.
type settling struct {
	damping, tolerance float64
	least              float64 // of the changes seen
	leastAt            int64
}

// enough steps reach the tolerance in exact arithmetic, where the first changes a ranking by at most 2.
func (s *settling) enough() int64 {
	const finest = 1e-12
	return 2 + int64(math.Log(min(max(s.tolerance, finest), 1)/2)/math.Log(s.damping))
}

// left estimates the steps still needed, from the rate at which the changes shrink.
func (s *settling) left(step int64, before, latest float64) int64 {
	if latest < s.least {
		s.least, s.leastAt = latest, step
	}
	// In so many steps an exact change would have more than halved. What remains is float32's rounding.
	stalled := float64(step-s.leastAt)*(1-s.damping) >= 1
	if latest < s.tolerance || latest == 0 || stalled {
		return 0
	}
	rate := min(latest/before, s.damping)
	if rate == 0 {
		return 0
	}
	return 1 + int64(min(math.Log(s.tolerance/latest)/math.Log(rate), 1<<20))
}
