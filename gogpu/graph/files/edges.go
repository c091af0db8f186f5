package files

import (
	"fmt"
	"unsafe"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/graph"
	"gogpu/gogpu/tensor"
)

type edge struct {
	src, dst int32
	weight   float32
}

const edgeBytes = int64(unsafe.Sizeof(edge{}))

// edges grows in the CPU's pool, because running out of Go's heap would end the process.
type edges struct {
	all    []edge
	buffer device.Buffer
}

func (e *edges) add(next edge) error {
	if len(e.all) == cap(e.all) {
		if len(e.all) == graph.MaxEdges {
			return fmt.Errorf("expected at most %d edges", graph.MaxEdges)
		}
		room := min(max(2*int64(len(e.all)), 1<<10), graph.MaxEdges)
		buffer, err := cpu.Get().Memory().Alloc(room*edgeBytes, device.Legacy)
		if err != nil {
			return err
		}
		all := append(tensor.Slice[edge](buffer.Ptr(), room)[:0], e.all...)
		e.release()
		e.all, e.buffer = all, buffer
	}
	e.all = append(e.all, next)
	return nil
}

func (e *edges) release() {
	if e.buffer != nil {
		e.buffer.Release()
	}
}

func (e *edges) operands() (src, dst, weights *dispatch.Operand) {
	field := func(name string, offset uintptr, dtype tensor.DType) *dispatch.Operand {
		view := tensor.Dense(uintptr(unsafe.Pointer(unsafe.SliceData(e.all)))+offset, tensor.Host, dtype, int64(len(e.all)))
		view.Strides[0] = edgeBytes
		return &dispatch.Operand{Tensor: view, Name: name}
	}
	return field("src", 0, tensor.Int32), field("dst", 4, tensor.Int32), field("weights", 8, tensor.Float32)
}
