package search

import (
	"math/bits"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// subsetBytes bounds the copy of the allowed vectors that a GPU searches in place of the index, when they are few.
const subsetBytes = 64 << 20

// restrict limits a plan to some ids. It puts them in a hash table, and looks every slot's id up there, so it costs
// a pass over the ids of the index, which are small beside its vectors.
func (x *Index) restrict(t *task, p *plan, ids *dispatch.Operand) error {
	count, slots := ids.Len(), p.slots
	if count == 0 || slots == 0 {
		p.slots, p.probes = 0, 0
		return nil
	}
	few, words := t.GPU != nil && count <= min(x.size/8, subsetBytes/t.pitch), dispatch.CeilDiv(slots, 32)
	if few {
		words = count
	}
	chosen, err := t.alloc(words * 4) // a list of slots if they are few, and else a bitmap
	if err != nil {
		return err
	}
	var list int64
	if few {
		list = int64(chosen.values)
	} else {
		p.allow = chosen.values
	}
	set, err := t.setOf(ids, list)
	if err != nil {
		return err
	}
	if t.GPU == nil {
		return x.allowOnCPU(t, set, tensor.Slice[uint32](p.allow, words))
	}
	arguments := []int64{int64(set.table), set.shift, int64(x.rows.ids), slots, int64(chosen.values)}
	if !few {
		return allowMark.Launch(&t.Target, only{}, dispatch.Flat(slots), arguments...)
	}
	if err := allowList.Launch(&t.Target, only{}, dispatch.Flat(slots), append(arguments, int64(set.table)+set.entries()*8)...); err != nil {
		return err
	}
	if p.rows, err = t.allocRows(count); err != nil {
		return err
	}
	p.slots, p.probes = count, 0
	return t.move(p.rows, x.rows, route{count: count, fromGPU: chosen.values})
}

// idSet is the table of index_allow.cuh, followed by a counter. It is at most half full, so every probe ends.
// Its entries are ids plus 1, and 0 where there is none.
type idSet struct {
	table uintptr
	shift int64
}

func (s idSet) entries() int64 { return 1 << (64 - s.shift) }

// setOf makes a set on the task's device. On a GPU it also fills `list`, if there is one, with a -1 for each id.
func (t *task) setOf(o *dispatch.Operand, list int64) (idSet, error) {
	count := o.Len()
	set := idSet{shift: int64(bits.LeadingZeros64(uint64(max(1, 2*count-1))))}
	table, err := t.alloc(set.entries()*8 + 4)
	if err == nil {
		err = t.Device.Zero(table.values, table.bytes, t.Stream)
	}
	if set.table = table.values; err != nil || count == 0 {
		return set, err
	}
	if t.GPU != nil {
		return set, t.Run(t.ctx, []*dispatch.Operand{o}, func() error {
			return allowCollect.Launch(&t.Target, o.DType, dispatch.Flat(count), int64(set.table), set.shift, int64(o.Ptr), count, list)
		})
	}
	ids, err := t.readIDs(o)
	for _, id := range ids {
		if id >= 0 && id <= maxID {
			*set.entry(id) = id + 1
		}
	}
	return set, err
}

// entry returns the entry of a set on the host that holds an id, or else the empty one where it belongs.
func (s idSet) entry(id int64) *int64 {
	entries, mixed := tensor.Slice[int64](s.table, s.entries()), uint64(id)*0x9e3779b97f4a7c15
	at := int((mixed ^ mixed>>32) * 0xd6e8feb86659fd93 >> s.shift)
	for entries[at] != 0 && entries[at] != id+1 {
		at = (at + 1) & (len(entries) - 1)
	}
	return &entries[at]
}

func (s idSet) holds(id int64) bool { return id != noID && *s.entry(id) != 0 }

func (x *Index) allowOnCPU(t *task, set idSet, bitmap []uint32) error {
	clear(bitmap)
	return cpu.Chunks(t.ctx, x.end(), 1<<16, func(slot, end int64) {
		for ; slot < end; slot++ {
			if set.holds(x.ids[slot]) {
				bitmap[slot/32] |= 1 << (slot % 32)
			}
		}
	})
}
