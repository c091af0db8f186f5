package search

import (
	"math/bits"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// allowed turns ids into a bit for each slot. It puts them in a hash table, and looks every slot's id up there,
// so it costs a pass over the ids of the index, which are small beside its vectors.
func (x *Index) allowed(t *task, ids *dispatch.Operand) (uintptr, error) {
	if ids == nil || x.end() == 0 {
		return 0, nil
	}
	words := dispatch.CeilDiv(x.end(), 32)
	bitmap, err := t.alloc(words * 4)
	if err != nil {
		return 0, err
	}
	if ids.Len() == 0 {
		return bitmap.values, t.Device.Zero(bitmap.values, words*4, t.Stream)
	}
	// The table is at most half full, so every probe ends. Its entries are ids plus 1, and 0 where there is none.
	shift := int64(bits.LeadingZeros64(uint64(2*ids.Len() - 1)))
	entries := int64(1) << (64 - shift)
	table, err := t.alloc(entries * 8)
	if err != nil {
		return 0, err
	}
	if err := t.Device.Zero(table.values, entries*8, t.Stream); err != nil {
		return 0, err
	}
	if t.GPU == nil {
		return bitmap.values, x.allowOnCPU(t, ids, idSet{tensor.Slice[int64](table.values, entries), shift}, tensor.Slice[uint32](bitmap.values, words))
	}
	err = t.Run(t.ctx, []*dispatch.Operand{ids}, func() error {
		return allowCollect.Launch(&t.Target, ids.DType, dispatch.Flat(ids.Len()), int64(table.values), shift, int64(ids.Ptr), ids.Len())
	})
	if err != nil {
		return 0, err
	}
	return bitmap.values, allowMark.Launch(&t.Target, only{}, dispatch.Flat(x.end()), int64(table.values), shift, int64(x.rows.ids), x.end(), int64(bitmap.values))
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
