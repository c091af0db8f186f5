package search

import (
	"encoding/binary"
	"io"
	"math"
	"slices"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/walk"
	"gogpu/gogpu/tensor"
)

// The sections of a Graph index are the entries (int32), the links of each linked node (int32), and then those of a Flat
// one. A node is the number of a vector there. With 8 bits, a vector is its step (float64) and a signed byte for each value.
const linkedCount, entryCount = "linked", "entries"

// asBytes is a format that treats coded rows as plain bytes.
func (x *graphed) asBytes() format {
	return format{walk.StepBytes + x.dim, x.pitch, tensor.Uint8, x.metric}
}

func (x *graphed) summarise(h *header) {
	h.Counts = map[string]int64{linkedCount: x.linked, entryCount: int64(len(x.entries))}
}

func (x *graphed) save(t *task, sections io.Writer) error {
	if _, err := sections.Write(cuda.BytesOf(x.entries)); err != nil {
		return err
	}
	err := x.inLinks(x.current(), func(address uintptr, links []int32) error {
		if err := dispatch.Fetch(t.ctx, &t.Target, links, address); err != nil {
			return err
		}
		_, err := sections.Write(cuda.BytesOf(links))
		return err
	})
	switch {
	case err != nil:
		return err
	case x.codes == nil:
		return x.stored.save(t, sections)
	}
	return t.scoped(x.asBytes(), func(t *task) error { return x.stored.save(t, sections) })
}

// inLinks hands out the address of each piece of the links, and host memory of its size.
func (x *graphed) inLinks(d draft, use func(address uintptr, room []int32) error) error {
	count := d.linked * x.options.Degree
	room := make([]int32, min(count, chunkBytes/4))
	for first := int64(0); first < count; first += int64(len(room)) {
		if err := use(d.links.values+uintptr(first*4), room[:min(int64(len(room)), count-first)]); err != nil {
			return err
		}
	}
	return nil
}

func (x *graphed) fileBytes(h header) (int64, bool) {
	length, ok := x.stored.fileBytes(h)
	if x.codes != nil {
		length = h.Size * (8 + x.asBytes().dim)
	}
	linked, entries := h.Counts[linkedCount], h.Counts[entryCount]
	return length + entries*4 + linked*x.linkBytes(), ok && min(1, linked) <= entries && entries <= linked && 0 <= linked && linked <= h.Size
}

// restore checks every number that a kernel will use as an index.
func (x *graphed) restore(t *task, h header, sections *io.SectionReader) (err error) {
	d := draft{size: h.Size, network: network{linked: h.Counts[linkedCount], entries: make([]int32, h.Counts[entryCount])}}
	if d.linked > 0 {
		if err := x.readNetwork(t, &d, sections); err != nil {
			return err
		}
	}
	if x.codes == nil {
		err = x.stored.restore(t, h, sections)
	} else {
		err = x.restoreCoded(t, h, sections)
	}
	if err == nil {
		x.network = d.network
	}
	return err
}

func (x *graphed) readNetwork(t *task, d *draft, sections io.Reader) (err error) {
	if err := readFull(t.Op, sections, cuda.BytesOf(d.entries)); err != nil {
		return err
	}
	for i, node := range d.entries {
		if node < 0 || int64(node) >= d.linked || i > 0 && node <= d.entries[i-1] {
			return fault.Value.Errorf("%s is damaged: its entries are out of order or out of range", t.Op)
		}
	}
	if d.links, err = t.alloc(d.linked * x.linkBytes()); err != nil {
		return err
	}
	err = x.inLinks(*d, func(address uintptr, links []int32) error {
		if err := readFull(t.Op, sections, cuda.BytesOf(links)); err != nil {
			return err
		}
		if slices.Min(links) < walk.None || int64(slices.Max(links)) >= d.linked {
			return fault.Value.Errorf("%s is damaged: its links are out of range", t.Op)
		}
		return dispatch.Send(t.ctx, &t.Target, address, links)
	})
	if err != nil {
		return err
	}
	return d.listStarts(t)
}

func (x *graphed) restoreCoded(t *task, h header, sections io.Reader) error {
	ids, err := readStoredIDs(t.Op, h, sections)
	if err != nil {
		return err
	}
	x.nextID, x.trainAfter = h.NextID, h.TrainAfter
	return x.fill(t, &contents{ids: ids}, nil, func(rows block) error {
		width := x.asBytes().dim
		return x.inPieces(t, h.Size, chunkBytes, func(t *task, first, count int64) error {
			padded := make([]byte, count*x.pitch)
			if err := readFull(t.Op, sections, padded[:count*width]); err != nil {
				return err
			}
			for i := count - 1; i >= 0; i-- {
				row := padded[i*x.pitch:][:x.pitch]
				clear(row[copy(row, padded[i*width:][:width]):])
				if !x.codes.IsStep(math.Float64frombits(binary.LittleEndian.Uint64(row))) {
					return fault.Value.Errorf("%s is damaged: row %d of its vectors has an impossible step", t.Op, first+i)
				}
			}
			coded := x.from(rows, first)
			if err := dispatch.Send(t.ctx, &t.Target, coded.values, padded); err != nil {
				return err
			}
			return x.measure(t, coded, first, count, "its vectors")
		})
	})
}
