package cuda

// #include "driver.h"
import "C"

import (
	"unsafe"

	"gogpu/gogpu/device"
	"gogpu/gogpu/fault"
)

// Graph is a chain of kernels that one call launches. It is built node by node, and not by capturing a stream: during
// a capture, another thread that synchronises the device would fail, and would spoil the capture too.
type Graph struct {
	device              *Device
	handle, last, ready C.uintptr_t
}

// NewGraph returns an empty chain.
func (d *Device) NewGraph() (*Graph, error) {
	g := &Graph{device: d}
	return g, g.make("creating a graph", &g.handle, func() C.gg_value { return C.gg_graph_create() })
}

func (g *Graph) make(doing string, handle *C.uintptr_t, call func() C.gg_value) error {
	return g.device.do(doing, func() error {
		made := call()
		if made.result == 0 {
			*handle = made.value
		}
		return failure(doing, int(made.result))
	})
}

// Add puts a kernel at the end of the chain, which must not have been launched yet.
func (g *Graph) Add(f *Function, c Config, p *Params) error {
	if c.Cooperative || g.ready != 0 {
		return fault.Other.Errorf("%s cannot join this graph", f.Name)
	}
	if int64(c.Shared) > f.sharedAllowed.Load() {
		if err := f.allowAllShared(); err != nil {
			return err
		}
	}
	shape := [...]C.uint{C.uint(c.Grid[0]), C.uint(c.Grid[1]), C.uint(c.Grid[2]),
		C.uint(c.Block[0]), C.uint(c.Block[1]), C.uint(c.Block[2]), C.uint(c.Shared)}
	var early C.int
	if f.startsEarly(c) {
		early = 1
	}
	return g.make("adding "+f.Name+" to a graph", &g.last, func() C.gg_value {
		return C.gg_graph_add(g.handle, g.last, C.uintptr_t(f.handle), &shape[0], early,
			(*C.char)(unsafe.Pointer(unsafe.SliceData(p.values))), (*C.int32_t)(unsafe.SliceData(p.offsets)), C.int(len(p.offsets)))
	})
}

// Launch queues the chain on s.
func (g *Graph) Launch(s device.Stream) error {
	if g.ready == 0 {
		if err := g.make("preparing a graph", &g.ready, func() C.gg_value { return C.gg_graph_instantiate(g.handle) }); err != nil {
			return err
		}
	}
	const doing = "launching a graph"
	return g.device.do(doing, func() error { return failure(doing, int(C.gg_graph_launch(g.ready, C.uintptr_t(s)))) })
}

// Release frees the graph, once the launches already queued have run. It may be called more than once.
func (g *Graph) Release() {
	_ = g.device.do("freeing a graph", func() error { // fails only when the GPU is lost
		C.gg_graph_destroy(g.handle, g.ready)
		return nil
	})
	g.handle, g.ready = 0, 0
}
