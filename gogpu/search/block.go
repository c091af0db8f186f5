package search

import (
	"gogpu/gogpu/device"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// block is memory on the index's device: slots laid out as scan.Rows, or else plain bytes at `values`.
type block struct {
	buffer             device.Buffer
	bytes, capacity    int64
	values, norms, ids uintptr
}

func (b block) release() {
	if b.buffer != nil {
		b.buffer.Release()
	}
}

// allocRows returns slots with unknown contents.
func (t *task) allocRows(capacity int64) (block, error) {
	if capacity > scan.MaxRows {
		return block{}, fault.Value.Errorf("%s: an index has room for at most %d vectors, and would need %d", t.Op, scan.MaxRows, capacity)
	}
	values, norms := dispatch.Padded(capacity*t.pitch), dispatch.Padded(capacity*4)
	b, err := t.alloc(values + norms + capacity*8)
	if err == nil {
		b.capacity, b.norms, b.ids = capacity, b.values+uintptr(values), b.values+uintptr(values+norms)
		t.owned[len(t.owned)-1] = b
	}
	return b, err
}

// allocRoomy returns `wanted` slots, or as many above `needed` as there is memory for.
func (t *task) allocRoomy(needed, wanted int64) (block, error) {
	for spare := max(0, min(wanted, scan.MaxRows)-needed); ; spare /= 4 {
		if b, err := t.allocRows(needed + spare); spare == 0 || fault.KindOf(err) != fault.OutOfMemory {
			return b, err
		}
	}
}

// from views a block from one slot on.
func (f *format) from(b block, slot int64) block {
	return block{capacity: b.capacity - slot, values: b.values + uintptr(slot*f.pitch), norms: b.norms + uintptr(slot*4), ids: b.ids + uintptr(slot*8)}
}

// view describes the vectors in a block's first slots.
func (t *task) view(b block, count int64) tensor.Tensor {
	v := tensor.Dense(b.values, t.Device.Index(), t.dtype, count, t.dim)
	v.Strides[0] = t.pitch
	return v
}

func (f *format) scanned(b block, count int64) scan.Rows {
	return scan.Rows{DType: f.dtype, Dim: f.dim, Count: count, Values: b.values, Norms: b.norms, IDs: b.ids}
}

// rowsIn is the number of rows that fit in so many bytes, and at least 1.
func (f *format) rowsIn(bytes int64) int64 { return max(1, bytes/f.pitch) }
