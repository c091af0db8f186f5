package search

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"io"
	"path/filepath"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/store"
	"gogpu/gogpu/tensor"
)

// An index's file is, with little-endian numbers:
//
//	the magic bytes, the version (uint32) and the length of the header (uint32)
//	the header, as JSON
//	the CRC-32C of all the above (uint32)
//	the sections, one after another
//	the CRC-32C of the sections (uint32)
//
// The header's kind decides the sections, so a new kind needs no new version. Those of Flat and IVFFlat are the length
// of each list (int64), the ids (int64), the centroids and the vectors. Both of the last are dense rows of the index's
// type, and ids and vectors come one list after another. Nothing in the file depends on a device.
const (
	magic       = "GOGPUIDX"
	fileVersion = 1
	leadBytes   = int64(len(magic) + 8)
	sumBytes    = 4
)

type header struct {
	Options
	Size       int64 `json:"size"`
	NextID     int64 `json:"next_id"`
	Centroids  int64 `json:"centroids,omitempty"`
	TrainAfter int64 `json:"train_after,omitempty"`
	// Counts are the numbers that only some kinds have.
	Counts map[string]int64 `json:"counts,omitempty"`
	// Shards are those that trained on their own, and so cannot be saved as one index.
	Shards []header `json:"shards,omitempty"`
}

// framed puts a header between the bytes that lead it and its checksum.
func framed(text []byte) []byte {
	data := binary.LittleEndian.AppendUint32([]byte(magic), fileVersion)
	data = append(binary.LittleEndian.AppendUint32(data, uint32(len(text))), text...)
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, store.Castagnoli))
}

// Save replaces a file with the index. Searches go on meanwhile, and writes wait.
func (x *Index) Save(ctx context.Context, path string) error {
	const op = "Index.save"
	t, err := x.begin(ctx, op, dispatch.Anywhere)
	if err != nil {
		return err
	}
	return x.write(t, func() error {
		file, _ := filepath.EvalSymlinks(path) // replacing a link would leave its file out of date
		if err := store.Stream(cmp.Or(file, path), func(w io.Writer) error { return x.writeTo(t, w) }); err != nil {
			return fault.KindOf(err).Errorf("%s: cannot write %q: %w", op, path, store.Cause(err))
		}
		return nil
	})
}

func (x *Index) header() header {
	h := header{Options: x.options, Size: x.size, NextID: x.nextID, TrainAfter: x.trainAfter}
	h.Probes, h.Candidates = x.ownProbes.Load(), x.ownCandidates.Load()
	x.kind.summarise(&h)
	return h
}

func (x *Index) writeTo(t *task, file io.Writer) error {
	text, err := json.Marshal(x.header())
	if err != nil {
		return err
	}
	if _, err := file.Write(framed(text)); err != nil {
		return err
	}
	sum := crc32.New(store.Castagnoli)
	if err := x.kind.save(t, io.MultiWriter(file, sum)); err != nil {
		return err
	}
	return binary.Write(file, binary.LittleEndian, sum.Sum32())
}

func (x stored) summarise(h *header) { h.Centroids = int64(len(x.lists)) }

func (x stored) save(t *task, sections io.Writer) error {
	lists := int64(len(x.lists))
	numbers, centroids, used := make([]int64, 0, lists+x.size), counting(0, lists), x.used()
	for _, l := range x.lists {
		numbers = append(numbers, l.count)
	}
	for _, slot := range used {
		numbers = append(numbers, x.ids[slot])
	}
	if _, err := sections.Write(cuda.BytesOf(numbers)); err != nil {
		return err
	}
	writeRows, err := t.rowWriter(sections, max(lists, x.size))
	if err != nil {
		return err
	}
	if err := t.gather(x.centroids, centroids, writeRows); err != nil {
		return err
	}
	return t.gather(x.rows, used, writeRows)
}

// rowWriter returns a function that writes the pieces of up to `count` vectors, as gather hands them out.
func (t *task) rowWriter(sections io.Writer, count int64) (func(int64, tensor.Tensor) error, error) {
	room, _, err := t.hostRoom(count)
	return func(_ int64, chunk tensor.Tensor) error {
		onHost := chunk.DenseAt(room, tensor.Host)
		if err := t.Move(t.ctx, &onHost, &chunk); err != nil {
			return err
		}
		_, err := sections.Write(tensor.Slice[byte](room, chunk.Bytes()))
		return err
	}, err
}
