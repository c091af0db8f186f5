package cuda

/*
#cgo noescape gg_tensor_map
#cgo nocallback gg_tensor_map
#include "driver.h"
*/
import "C"

import (
	"sync/atomic"
	"unsafe"
)

// Boxes describes an array that Hopper's copy engine moves in boxes. A box has Rows rows of 128 bytes, and is swizzled
// in shared memory. Elements beyond the edges read as zeros, and are not written.
type Boxes struct {
	Ptr      uintptr // a multiple of 16
	ItemSize int64
	Shape    [4]int64 // the innermost axis first
	Strides  [3]int64 // of the other axes, in bytes, and multiples of 16
	Rows     int64
	TF32     bool // round float32 to TF32 on the way
	Ahead    bool // also bring the next 128 bytes of each row into the L2 cache
}

type tensorMap struct {
	of      Boxes
	encoded [C.sizeof_CUtensorMap]byte
}

// A map depends on its Boxes alone, and a loop asks for the same few again and again.
var recentMaps [256]atomic.Pointer[tensorMap]

// TensorMap adds the argument that describes boxes to a kernel.
func (p *Params) TensorMap(f *Function, b Boxes) error {
	const golden = 0x9e3779b97f4a7c15
	slot := &recentMaps[(uint64(b.Ptr)+uint64(b.Rows))*golden>>56]
	m := slot.Load()
	if m == nil || m.of != b {
		m = &tensorMap{of: b}
		if err := m.encode(f.context); err != nil {
			return err
		}
		slot.Store(m)
	}
	p.Bytes(m.encoded[:])
	return nil
}

func (m *tensorMap) encode(context uintptr) error {
	b := &m.of
	const rowBytes = 128
	boxes := C.gg_boxes{ptr: C.uintptr_t(b.Ptr), box: [4]C.cuuint32_t{C.cuuint32_t(rowBytes / b.ItemSize), C.cuuint32_t(b.Rows), 1, 1}}
	for i, n := range b.Shape {
		boxes.shape[i] = C.cuuint64_t(n)
	}
	for i, n := range b.Strides {
		boxes.strides[i] = C.cuuint64_t(n)
	}
	if b.Ahead {
		boxes.ahead = 1
	}
	switch {
	case b.TF32:
		boxes._type = C.CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
	case b.ItemSize == 4:
		boxes._type = C.CU_TENSOR_MAP_DATA_TYPE_UINT32
	case b.ItemSize == 2:
		boxes._type = C.CU_TENSOR_MAP_DATA_TYPE_UINT16
	default:
		boxes._type = C.CU_TENSOR_MAP_DATA_TYPE_UINT8
	}
	code := C.gg_tensor_map(C.uintptr_t(context), &boxes, (*C.char)(unsafe.Pointer(&m.encoded)))
	return failure("describing an array to the copy engine", int(code))
}
