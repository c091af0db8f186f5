package ops

import (
	"context"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

const (
	// lineTask elements make a task that is worth handing to a core, and fit its cache.
	lineTask = 1 << 14
	// lineColumns neighbouring columns fill a cache line.
	lineColumns = 16
)

// lineGroup is neighbouring lines, which a worker holds as float64, one after another.
type lineGroup struct {
	lines
	first, size int64
	across      []float64 // one element of each
}

// at is the position of the first line's element i.
func (g *lineGroup) at(i int64) int64 {
	return (g.first/g.inner*g.length+i)*g.inner + g.first%g.inner
}

func (g *lineGroup) load(values []float64, o *dispatch.Operand) {
	if g.inner == 1 {
		tensor.Load(values[:g.size*g.length], o.At(g.at(0)), o.DType)
		return
	}
	for i := range g.length {
		tensor.Load(g.across[:g.size], o.At(g.at(i)), o.DType)
		for j, v := range g.across[:g.size] {
			values[int64(j)*g.length+i] = v
		}
	}
}

func (g *lineGroup) store(o *dispatch.Operand, values []float64) {
	if g.inner == 1 {
		tensor.Store(o.At(g.at(0)), o.DType, values[:g.size*g.length])
		return
	}
	for i := range g.length {
		for j := range g.size {
			g.across[j] = values[j*g.length+i]
		}
		tensor.Store(o.At(g.at(i)), o.DType, g.across[:g.size])
	}
}

// mapOnCPU gives change each line of x and, unless it is nil, of grad. What it leaves in the first goes to out.
func (l lines) mapOnCPU(ctx context.Context, x, grad, out *dispatch.Operand, change func(line int64, x, grad []float64)) error {
	// A group stays within a run of lines that are evenly spaced.
	run, size := l.outer, max(1, lineTask/l.length)
	if l.inner > 1 {
		run, size = l.inner, max(size, min(lineColumns, 64*lineTask/l.length))
	}
	size = min(size, run)
	perRun := dispatch.CeilDiv(run, size)
	held := make([]struct{ x, grad, across []float64 }, cpu.Workers())
	return cpu.For(ctx, len(held), l.count()/run*perRun, func(worker int, task int64) error {
		h := &held[worker]
		if h.x == nil {
			h.x, h.across = make([]float64, size*l.length), make([]float64, size)
			if h.grad = h.x; grad != nil {
				h.grad = make([]float64, len(h.x))
			}
		}
		offset := task % perRun * size
		g := lineGroup{l, task/perRun*run + offset, min(size, run-offset), h.across}
		g.load(h.x, x)
		if grad != nil {
			g.load(h.grad, grad)
		}
		for j := range g.size {
			change(g.first+j, h.x[j*l.length:][:l.length], h.grad[j*l.length:][:l.length])
		}
		g.store(out, h.x)
		return nil
	})
}
