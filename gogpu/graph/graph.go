// Package graph holds sparse graphs on a device, and the algorithms that run on them.
package graph

import (
	"context"
	"sync"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// The limits keep vertices and offsets in an int32, with room to add the width of a grid.
const (
	MaxNodes = 2_000_000_000
	MaxEdges = 2_000_000_000
)

// Graph never changes once it is built, and may be used from any goroutine and stream.
type Graph struct {
	// Edges counts arcs: an undirected edge is two, unless it is a loop.
	Nodes, Edges       int64
	Directed, Weighted bool
	// Device is where work runs by default.
	Device int
	// Portable says that it came from host data and that no device was chosen, so small work may run on the CPU.
	Portable bool
	// Negative describes the first negative weight, which only a matrix may have.
	Negative string

	home    int // the device that holds forward, from which every other view is made
	forward CSR

	mu      sync.Mutex
	plans   map[planKey]*plan
	buffers map[int][]device.Buffer // by device
	// dependants are closed when its memory is freed.
	dependants []*Graph
	users      int
	closed     bool
}

// Host is the CPU as a target.
func Host(op string) *dispatch.Target { return &dispatch.Target{Op: op, Device: cpu.Get()} }

// Place chooses where work on the graph runs: on its device, unless the caller asks for another.
func (g *Graph) Place(op string, r dispatch.Request, operands []*dispatch.Operand) (dispatch.Target, error) {
	if r.Device == dispatch.Auto {
		for _, o := range operands {
			if o.Device != tensor.Host && o.Device != g.Device {
				return dispatch.Target{}, fault.Value.Errorf("%s: the graph is on %s, but %s is on %s; move the graph with its to()",
					op, tensor.DeviceName(g.Device), o.Name, tensor.DeviceName(o.Device))
			}
		}
		r.Device = g.Device
	}
	return dispatch.Place(op, r, operands)
}

// Run is the target's Run, during which the graph's memory stays, and after which it is not reused until the stream is done.
func (g *Graph) Run(ctx context.Context, t *dispatch.Target, operands []*dispatch.Operand, body func() error) error {
	g.mu.Lock()
	if g.closed {
		g.mu.Unlock()
		return fault.Value.Errorf("%s: the graph has been closed", t.Op)
	}
	g.users++
	g.mu.Unlock()
	defer g.leave(t)
	return t.Run(ctx, operands, body)
}

func (g *Graph) leave(t *dispatch.Target) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if t.GPU != nil && !t.Capturing() {
		for _, buffer := range g.buffers[t.GPU.Index()] {
			_ = buffer.Mark(t.Stream, false) // fails only when the GPU is lost, and then nothing runs
		}
	}
	g.users--
	g.freeIfDone()
}

// Close frees the graph's memory, once the calls that use it have returned. It may be called more than once.
func (g *Graph) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	g.freeIfDone()
}

func (g *Graph) freeIfDone() {
	if !g.closed || g.users > 0 {
		return
	}
	for _, buffers := range g.buffers {
		for _, buffer := range buffers {
			buffer.Release()
		}
	}
	for _, each := range g.dependants {
		each.Close()
	}
	g.buffers, g.plans, g.dependants = nil, nil, nil
}

// CheckWeights refuses a graph whose weights cannot be lengths or shares. Any other's are finite, and at least +0.
func (g *Graph) CheckWeights(op string) error {
	if g.Negative != "" {
		return fault.Value.Errorf("%s: expected weights that are not negative, but %s; read and from_scipy leave them out with weighted=False", op, g.Negative)
	}
	return nil
}
