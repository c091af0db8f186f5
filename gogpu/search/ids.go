package search

import (
	"math"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// maxID leaves room for the id after it.
const maxID = math.MaxInt64 - 1

// checkIDs accepts integers in any shape. An empty array may have any type, as np.array([]) is float64.
func checkIDs(op string, o *dispatch.Operand) error {
	if o == nil {
		return nil
	}
	o.Read = true
	if o.Len() > math.MaxInt32 {
		return fault.Value.Errorf("%s: expected at most %d ids for %s, got %d", op, math.MaxInt32, o.Name, o.Len())
	}
	if !o.DType.IsSigned() && !o.DType.IsUnsigned() && o.Len() > 0 {
		return fault.Type.Errorf("%s: expected integer ids for %s, got %s", op, o.Name, o.DType)
	}
	return nil
}

func widen[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32](to []int64, from uintptr) {
	for i, id := range tensor.Slice[T](from, int64(len(to))) {
		to[i] = int64(id)
	}
}

// A uint64 of 2^63 or more reads as negative, which is no vector's id.
var widenings = map[tensor.DType]func([]int64, uintptr){
	tensor.Int8: widen[int8], tensor.Int16: widen[int16], tensor.Int32: widen[int32], tensor.Int64: widen[int64],
	tensor.Uint8: widen[uint8], tensor.Uint16: widen[uint16], tensor.Uint32: widen[uint32], tensor.Uint64: widen[int64],
}

// readIDs copies ids to the host.
func (t *task) readIDs(o *dispatch.Operand) (ids []int64, err error) {
	if o.Len() == 0 {
		return nil, nil
	}
	if o.Device != tensor.Host { // the caller may have filled them on the task's stream
		if err := t.wait(); err != nil {
			return nil, err
		}
	}
	err = dispatch.OnHost(t.ctx, t.Op, o, func(dense *tensor.Tensor) error {
		ids = make([]int64, dense.Len())
		widenings[dense.DType](ids, dense.Ptr)
		return nil
	})
	return ids, err
}

// newIDs returns the ids of vectors that are being added: those given, once checked, or else the next in order.
func (x *Index) newIDs(t *task, given *dispatch.Operand, count int64) ([]int64, error) {
	if given == nil {
		if x.nextID > maxID+1-count {
			return nil, fault.Value.Errorf("%s: there are not %d unused ids after %d: pass ids", t.Op, count, x.nextID-1)
		}
		ids := make([]int64, count)
		for i := range ids {
			ids[i] = x.nextID + int64(i)
		}
		return ids, nil
	}
	ids, err := t.readIDs(given)
	if err != nil {
		return nil, err
	}
	for i, id := range ids {
		if id < 0 || id > maxID {
			var shown any = id
			if given.DType == tensor.Uint64 {
				shown = uint64(id)
			}
			return nil, fault.Value.Errorf("%s: expected ids from 0 to 2**63 - 2, got %d for row %d", t.Op, shown, i)
		}
	}
	if len(ids) > 0 && slices.Min(ids) < x.nextID {
		slots := x.find()
		for i, id := range ids {
			if _, taken := slots[id]; taken {
				return nil, fault.Value.Errorf("%s: the id %d of row %d is already in the index: remove it first", t.Op, id, i)
			}
		}
	}
	if id, found := repeated(ids); found {
		return nil, fault.Value.Errorf("%s: expected distinct ids, got %d more than once", t.Op, id)
	}
	return ids, nil
}

func repeated(ids []int64) (id int64, found bool) {
	if !slices.IsSorted(ids) {
		ids = slices.Clone(ids)
		slices.Sort(ids)
	}
	for i := 1; i < len(ids); i++ {
		if ids[i] == ids[i-1] {
			return ids[i], true
		}
	}
	return 0, false
}

// find returns the slot of each id.
func (x *Index) find() map[int64]int32 {
	x.finding.Lock()
	defer x.finding.Unlock()
	if x.slots == nil {
		x.slots = make(map[int64]int32, x.size)
		for slot, id := range x.ids {
			if id != noID {
				x.slots[id] = int32(slot)
			}
		}
	}
	return x.slots
}

// put notes that an id is now in a slot.
func (x *Index) put(id int64, slot int32) {
	x.ids[slot] = id
	if x.slots != nil {
		x.slots[id] = slot
	}
}
