package search

import (
	"io"
	"math"
	"path/filepath"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/pq"
	"gogpu/gogpu/tensor"
)

// Until it is trained, an IVFPQ index has the sections of a flat one. After that they are the length of each list (int64),
// the values of the pq.Model, a record for each vector, and the vectors as dense rows if it keeps them. Records and
// vectors come one list after another.

func (x *compressed) summarise(h *header) {
	if h.CodeBytes = x.shape.Bytes; x.coded != nil {
		h.Centroids = x.coder.Lists
	}
}

func (x *compressed) save(t *task, sections io.Writer) error {
	if x.coded == nil {
		return x.stored.save(t, sections)
	}
	for _, bytes := range [][]byte{cuda.BytesOf(x.codes.Counts()), cuda.BytesOf(x.coder.Values)} {
		if _, err := sections.Write(bytes); err != nil {
			return err
		}
	}
	slots := x.inUse()
	err := x.records(t, slots, x.shape.ChunkRows(), func(_ []int32, records []byte) error {
		_, err := sections.Write(records)
		return err
	})
	if err != nil || !x.keeps() {
		return err
	}
	return x.onHost(t, slots, func(_ int64, chunk tensor.Tensor) error {
		_, err := sections.Write(tensor.Slice[byte](chunk.Ptr, chunk.Bytes()))
		return err
	})
}

// records hands out those of some slots, on the host.
func (x *compressed) records(t *task, all []int32, step int64, use func(slots []int32, records []byte) error) error {
	most, size := min(step, int64(len(all))), x.shape.RecordBytes()
	room, err := t.alloc(most * (8 + size))
	if err != nil {
		return err
	}
	dense, records := room.values+uintptr(8*most), make([]byte, most*size)
	for slots := range slices.Chunk(all, int(step)) {
		if err := x.load(t, slots, room.values, dense); err != nil {
			return err
		}
		records = records[:int64(len(slots))*size]
		if err := dispatch.Fetch(t.ctx, &t.Target, records, dense); err != nil {
			return err
		}
		if err := use(slots, records); err != nil {
			return err
		}
	}
	return t.ctx.Err()
}

// onHost hands out the originals in some slots, or else what their codes stand for. Each piece is valid until the next.
func (x *compressed) onHost(t *task, all []int32, use func(first int64, chunk tensor.Tensor) error) error {
	room, step, err := t.hostRoom(max(1, int64(len(all))))
	if err != nil {
		return err
	}
	for first := int64(0); first < int64(len(all)); first += step {
		slots := all[first:min(first+step, int64(len(all)))]
		chunk := tensor.Dense(room, tensor.Host, x.dtype, int64(len(slots)), x.dim)
		if x.keeps() {
			err = x.kept.readAll(t, x.placesOf(slots), room)
		} else {
			err = x.records(t, slots, step, func(_ []int32, records []byte) error {
				return cpu.Chunks(t.ctx, int64(len(slots)), 16, func(row, end int64) {
					for floats := make([]float32, x.shape.Width()); row < end; row++ {
						x.coder.Decode(floats, x.codes.ListOf(slots[row]), records[row*x.shape.RecordBytes():])
						tensor.Store(chunk.At(row*x.dim), x.dtype, floats[:x.dim])
					}
				})
			})
		}
		if err == nil {
			err = use(first, chunk)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (x *compressed) vectors(t *task, slots []int32, use func(int64, tensor.Tensor) error) error {
	if x.coded == nil {
		return x.stored.vectors(t, slots, use)
	}
	return x.onHost(t, slots, func(first int64, chunk tensor.Tensor) error {
		return t.inChunks(chunk, func(row int64, piece tensor.Tensor) error { return use(first+row, piece) })
	})
}

func (x *compressed) fileBytes(h header) (int64, bool) {
	if h.Centroids == 0 {
		return x.stored.fileBytes(h)
	}
	shape, each := x.shape, x.shape.RecordBytes()
	if shape.Lists = h.Centroids; x.keeps() {
		each += x.dim * x.dtype.Size()
	}
	return 8*h.Centroids + 4*shape.Floats() + h.Size*each, x.keeps() || h.TrainAfter == 0
}

func (x *compressed) arrays(h header) []array {
	if h.Centroids == 0 {
		return x.stored.arrays(h)
	}
	shape := x.shape
	shape.Lists = h.Centroids
	arrays := []array{{common: 4 * shape.Floats()}, {each: shape.RecordBytes()}}
	if x.keeps() {
		arrays = append(arrays, array{each: x.dim * x.dtype.Size()})
	}
	return arrays
}

func (x *compressed) restore(t *task, h header, sections *io.SectionReader) error {
	if file, _, _ := outermost(sections); x.rescore == fromDisk {
		x.folder = folderBeside(file)
	}
	if h.Centroids == 0 {
		return x.stored.restore(t, h, sections)
	}
	shape := x.shape
	shape.Lists = h.Centroids
	counts, model := make([]int64, shape.Lists), pq.NewModel(shape)
	for _, bytes := range [][]byte{cuda.BytesOf(counts), cuda.BytesOf(model.Values)} {
		if err := readFull(t.Op, sections, bytes); err != nil {
			return err
		}
	}
	lists, err := packed(t.Op, counts, h.Size)
	if err != nil {
		return err
	}
	if !model.Plausible() {
		return fault.Value.Errorf("%s is damaged: its quantiser has impossible values", t.Op)
	}
	x.nextID, x.trainAfter = h.NextID, h.TrainAfter
	return x.revise(t, func(r *revision) (err error) {
		if r.coder, err = pq.Open(t.ctx, &t.Target, model, t.into(&r.model)); err != nil {
			return err
		}
		r.startAfresh()
		if err := r.readRecords(sections, lists, h.Size); err != nil {
			return err
		}
		if err := checkSaved(t.Op, r.ids, h.NextID); err != nil || !x.keeps() {
			return err
		}
		return r.readOriginals(sections, h.Size)
	})
}

func (r *revision) readRecords(from io.Reader, lists []list, size int64) error {
	r.coming = size
	if err := r.makeRoom(); err != nil {
		return err
	}
	words, label := r.coder.RecordBytes()/4, 0
	for first := int64(0); first < size; {
		count := min(r.coder.ChunkRows(), size-first)
		records, labels, ids, places := make([]uint32, count*words), make([]int32, count), make([]int64, count), make([]int32, count)
		if err := readFull(r.Op, from, cuda.BytesOf(records)); err != nil {
			return err
		}
		for i := range count {
			for first >= lists[label].first+lists[label].count {
				label++
			}
			var term float64
			if ids[i], term = pq.Head(records[i*words:]); math.IsNaN(term - term) {
				return fault.Value.Errorf("%s is damaged: its codes have impossible values", r.Op)
			}
			labels[i], places[i], first = int32(label), int32(first), first+1
		}
		if err := dispatch.Send(r.ctx, &r.Target, r.records, records); err != nil {
			return err
		}
		if err := r.insert(labels, ids, places); err != nil {
			return err
		}
	}
	return r.ctx.Err()
}

// readOriginals checks them all, even if they are to stay where they are.
func (r *revision) readOriginals(sections *io.SectionReader, size int64) error {
	if r.kept.disk != nil {
		bytes := size * r.kept.rowBytes
		if err := r.kept.disk.readInPlace(io.NewSectionReader(sections, sections.Size()-bytes, bytes), size); err != nil {
			return fault.Other.Errorf("%s: %w", r.Op, err)
		}
	}
	room, step, err := r.hostRoom(size)
	if err != nil {
		return err
	}
	rows, err := r.allocRows(step)
	if err != nil {
		return err
	}
	for first := int64(0); first < size; first += step {
		chunk := dispatch.Operand{Tensor: tensor.Dense(room, tensor.Host, r.dtype, min(step, size-first), r.dim), Name: "its vectors"}
		if err := readFull(r.Op, sections, tensor.Slice[byte](room, chunk.Bytes())); err != nil {
			return err
		}
		if err := r.ingest(rows, &chunk, first); err != nil {
			return err
		}
		places, err := r.kept.reserve(r.task, chunk.Shape[0])
		if err == nil {
			err = r.kept.write(r.task, places, room, r.kept.rowBytes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// folderBeside is that of a file, or "" if it has none.
func folderBeside(file io.ReaderAt) string {
	named, ok := (*behind(&file)).(interface{ Name() string })
	if !ok {
		return ""
	}
	folder, _ := filepath.Abs(filepath.Dir(named.Name()))
	return folder
}
