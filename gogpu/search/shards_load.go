package search

import (
	"io"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
)

// saved lists the whole indexes in a file.
func (h header) saved() []header {
	if len(h.Shards) == 0 {
		return []header{h}
	}
	return h.Shards
}

// heirs returns the range of some shards that share the i-th of fewer saved indexes.
func heirs(i, saved, shards int) (first, end int) {
	return i * shards / saved, (i + 1) * shards / saved
}

// indexFor returns an empty index that can take a file. Shards that trained on their own are never joined: on fewer
// devices, they take those in turn.
func indexFor(op string, h header, devices []int) (*Index, error) {
	saved := h.saved()
	switch {
	case len(h.Shards) == 1 || len(saved) > dispatch.MaxDevices || len(saved) > 1 && sharesLists(h.Kind):
		return nil, fault.Value.Errorf("%s is damaged: its header has impossible shards", op)
	case h.Kind == Graph && len(devices) > len(saved):
		return nil, fault.Value.Errorf("%s holds graphs, which cannot be split: expected no more devices than the %d that it was built on, got %d",
			op, len(saved), len(devices))
	case len(devices) == 0:
		devices = []int{dispatch.Auto}
	}
	devices = slices.Repeat(devices, len(saved))[:max(len(saved), len(devices))]
	x, err := newIndex(op, h.Options, devices)
	if err != nil {
		return nil, err
	}
	s, ok := x.kind.(*sharded)
	if !ok {
		return x, nil
	}
	for i, own := range saved {
		if own.Kind != h.Kind || own.Metric != h.Metric || own.DType != h.DType || own.Dim != h.Dim || len(saved) > 1 && len(own.Shards) > 0 {
			return nil, fault.Value.Errorf("%s is damaged: its shards differ", op)
		}
		own.Probes, own.Candidates = 0, 0
		for at, end := heirs(i, len(saved), len(devices)); at < end; at++ {
			if s.shards[at], err = newIndex(op, own.Options, devices[at:at+1]); err != nil {
				return nil, err
			}
		}
	}
	return x, nil
}

func (x *sharded) fileBytes(h header) (length int64, ok bool) {
	saved, size := h.saved(), int64(0)
	for i, own := range saved {
		first, _ := heirs(i, len(saved), len(x.shards))
		bytes, ok := x.shards[first].sectionBytes(own)
		if !ok {
			return 0, false
		}
		length, size = length+bytes, size+own.Size
	}
	return length, size == h.Size
}

func (x *sharded) restore(t *task, h header, sections *io.SectionReader) error {
	var parts []portion
	saved := h.saved()
	file, at, _ := outermost(sections)
	for i, own := range saved {
		first, end := heirs(i, len(saved), len(x.shards))
		length, _ := x.shards[first].kind.fileBytes(own)
		split, err := x.shards[first].split(t.Op, portion{own, io.NewSectionReader(file, at, length)}, int64(end-first))
		if err != nil {
			return err
		}
		parts, at = append(parts, split...), at+length
	}
	err := x.change(t, func(m *member) error {
		return m.shard.kind.restore(m.task, parts[m.number].header, parts[m.number].sections)
	}, x.listIDs)
	if err == nil {
		err = checkSaved(t.Op, x.ids, h.NextID)
	}
	if x.asOne() { // otherwise each shard counts for itself
		x.trainAfter = h.TrainAfter
	}
	if x.nextID = h.NextID; err != nil {
		x.drop()
	}
	return err
}

// listIDs follows the filling of empty shards.
func (x *sharded) listIDs() {
	for _, shard := range x.shards {
		x.ids, x.nextID = append(x.ids, shard.ids...), max(x.nextID, shard.nextID)
	}
	x.ids = slices.DeleteFunc(x.ids, func(id int64) bool { return id == noID })
	x.size, x.slots = x.end(), nil
}
