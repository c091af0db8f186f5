package graph

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// testGraph builds a graph on the CPU. weights may be nil.
func testGraph(t testing.TB, nodes int64, src, dst []int32, weights []float32, directed bool) *Graph {
	var pins runtime.Pinner
	defer pins.Unpin()
	vector := func(first unsafe.Pointer, dtype tensor.DType) *dispatch.Operand {
		pins.Pin(first)
		return &dispatch.Operand{Tensor: tensor.Dense(uintptr(first), tensor.Host, dtype, int64(len(src))), Name: "an array"}
	}
	var w *dispatch.Operand
	if weights != nil {
		w = vector(unsafe.Pointer(unsafe.SliceData(weights)), tensor.Float32)
	}
	b, err := FromEdges("test", dispatch.Request{Device: tensor.Host}, vector(unsafe.Pointer(unsafe.SliceData(src)), tensor.Int32),
		vector(unsafe.Pointer(unsafe.SliceData(dst)), tensor.Int32), w, Options{Nodes: nodes, Directed: directed})
	if err != nil {
		t.Fatal(err)
	}
	g, err := b.Build(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	return g
}

func TestBothDirectionsAreSorted(t *testing.T) {
	g := testGraph(t, 4, []int32{2, 0, 0, 2, 0}, []int32{1, 2, 1, 2, 1}, []float32{1, 2, 5, 4, 3}, true)
	for d, want := range map[Direction]struct {
		offsets, targets []int32
		weights          []float32
	}{
		Forward: {[]int32{0, 2, 2, 4, 4}, []int32{1, 2, 1, 2}, []float32{3, 2, 1, 4}},
		Reverse: {[]int32{0, 0, 2, 4, 4}, []int32{0, 2, 0, 2}, []float32{3, 1, 2, 4}},
	} {
		c, err := g.CSR(t.Context(), Host("test"), d)
		if err != nil {
			t.Fatal(err)
		}
		offsets, targets, weights := c.Host()
		if !slices.Equal(offsets, want.offsets) || !slices.Equal(targets, want.targets) || !slices.Equal(weights, want.weights) {
			t.Errorf("direction %d: got %v %v %v", d, offsets, targets, weights)
		}
	}
}

func TestAPlanIsBuiltOnceAndFreedAfterItsLastUser(t *testing.T) {
	buffers := func() int64 { return cpu.Get().Memory().Stats().Buffers }
	before, host := buffers(), Host("test")
	g := testGraph(t, 2, []int32{0}, []int32{1}, nil, true)
	var builds atomic.Int32
	get := func(failure error) error {
		_, err := Cached(t.Context(), g, host, "plan", func(keep Keep) (uintptr, error) {
			builds.Add(1)
			ptr, err := keep(100)
			return ptr, errors.Join(err, failure)
		})
		return err
	}
	err := g.Run(t.Context(), host, nil, func() error {
		if held := buffers(); get(context.Canceled) == nil || buffers() != held {
			t.Error("a failed build was kept")
		}
		var group sync.WaitGroup
		for range 8 {
			group.Go(func() { _ = get(nil) })
		}
		group.Wait()
		if g.Close(); builds.Load() != 2 || buffers() != before+3 {
			t.Errorf("%d builds, and %d buffers while in use", builds.Load(), buffers()-before)
		}
		return nil
	})
	if err != nil || buffers() != before || g.Run(t.Context(), host, nil, nil) == nil {
		t.Errorf("after Close: %v, with %d buffers left", err, buffers()-before)
	}
}
