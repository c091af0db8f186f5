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
	// The table is at most half full, so every probe ends. Its entries are ids plus 1, and 0 where there is none.
	shift := int64(bits.LeadingZeros64(uint64(2*count - 1)))
	entries := int64(1) << (64 - shift)
	table, err := t.alloc(entries*8 + 4) // and a counter
	if err != nil {
		return err
	}
	if err := t.Device.Zero(table.values, table.bytes, t.Stream); err != nil {
		return err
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
	if t.GPU == nil {
		return x.allowOnCPU(t, ids, idSet{tensor.Slice[int64](table.values, entries), shift}, tensor.Slice[uint32](p.allow, words))
	}
	err = t.Run(t.ctx, []*dispatch.Operand{ids}, func() error {
		return allowCollect.Launch(&t.Target, ids.DType, dispatch.Flat(count), int64(table.values), shift, int64(ids.Ptr), count, list)
	})
	if err != nil {
		return err
	}
	arguments := []int64{int64(table.values), shift, int64(x.rows.ids), slots, int64(chosen.values)}
	if !few {
		return allowMark.Launch(&t.Target, only{}, dispatch.Flat(slots), arguments...)
	}
	if err := allowList.Launch(&t.Target, only{}, dispatch.Flat(slots), append(arguments, int64(table.values)+entries*8)...); err != nil {
		return err
	}
	if p.rows, err = t.allocRows(count); err != nil {
		return err
	}
	p.slots, p.probes = count, 0
	return t.move(p.rows, x.rows, route{count: count, fromGPU: chosen.values})
}

// idSet is the table of index_allow.cuh.
type idSet struct {
	entries []int64
	shift   int64
}

// entry returns the entry that holds an id, or else the empty one where it belongs.
func (s idSet) entry(id int64) *int64 {
	mixed := uint64(id) * 0x9e3779b97f4a7c15
	at := int((mixed ^ mixed>>32) * 0xd6e8feb86659fd93 >> s.shift)
	for s.entries[at] != 0 && s.entries[at] != id+1 {
		at = (at + 1) & (len(s.entries) - 1)
	}
	return &s.entries[at]
}

func (x *Index) allowOnCPU(t *task, o *dispatch.Operand, set idSet, bitmap []uint32) error {
	ids, err := t.readIDs(o)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if id >= 0 && id <= maxID {
			*set.entry(id) = id + 1
		}
	}
	clear(bitmap)
	return cpu.Chunks(t.ctx, x.end(), 1<<16, func(slot, end int64) {
		for ; slot < end; slot++ {
			if id := x.ids[slot]; id != noID && *set.entry(id) != 0 {
				bitmap[slot/32] |= 1 << (slot % 32)
			}
		}
	})
}
