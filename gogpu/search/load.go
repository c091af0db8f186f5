package search

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"io"
	"slices"
	"strconv"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/store"
	"gogpu/gogpu/tensor"
)

const maxHeaderBytes = 1 << 16

// Load opens a file that Save wrote. It checks the whole file before it allocates the index.
func Load(ctx context.Context, path string, devices []int) (*Index, error) {
	op := "search.load: " + strconv.Quote(path)
	file, size, err := store.OpenFile(path)
	if err != nil {
		return nil, fault.KindOf(err).Errorf("%s: %w", op, err)
	}
	defer file.Close() //nolint:errcheck // it is only read
	return read(ctx, op, io.NewSectionReader(file, 0, size), devices)
}

func read(ctx context.Context, op string, file *io.SectionReader, devices []int) (*Index, error) {
	h, start, err := readHeader(op, file)
	if err != nil {
		return nil, err
	}
	if _, err := h.format(op); err != nil {
		return nil, fault.Value.Errorf("%w", err) // whatever is wrong, it is the file's fault
	}
	x, err := indexFor(op, h, devices)
	if err != nil {
		return nil, err
	}
	length, ok := x.sectionBytes(h)
	if !ok {
		return nil, fault.Value.Errorf("%s is damaged: its header has impossible sizes", op)
	}
	if err := verify(ctx, op, file, start, length); err != nil {
		return nil, err
	}
	t, err := x.begin(ctx, op, dispatch.Anywhere)
	if err != nil {
		return nil, err
	}
	if err := x.write(t, func() error { return x.kind.restore(t, h, io.NewSectionReader(file, start, length)) }); err != nil {
		return nil, err
	}
	return x, nil
}

// sectionBytes is not ok for a header whose sizes no index has.
func (x *Index) sectionBytes(h header) (length int64, ok bool) {
	length, ok = x.kind.fileBytes(h)
	return length, ok && min(h.Size, h.NextID, h.TrainAfter, h.Centroids) >= 0 && h.Size <= scan.MaxRows && h.Centroids <= maxLists
}

func readFull(op string, from io.Reader, to []byte) error {
	switch _, err := io.ReadFull(from, to); err {
	case nil:
		return nil
	case io.EOF, io.ErrUnexpectedEOF:
		return fault.Value.Errorf("%s is truncated", op)
	default:
		return fault.Other.Errorf("%s: %w", op, err)
	}
}

// readHeader also returns where the sections start.
func readHeader(op string, file io.Reader) (h header, start int64, err error) {
	lead := []byte(magic + "12345678") // so that a file that ends within the magic bytes counts as truncated
	if err = readFull(op, file, lead); !bytes.HasPrefix(lead, []byte(magic)) {
		err = fault.Value.Errorf("%s is not a gogpu index (for a FAISS file, use Index.from_faiss(faiss.read_index(path)))", op)
	}
	version, length := binary.LittleEndian.Uint32(lead[len(magic):]), int64(binary.LittleEndian.Uint32(lead[len(magic)+4:]))
	switch {
	case err != nil:
		return h, 0, err
	case version > fileVersion:
		return h, 0, fault.Value.Errorf("%s has version %d, which is newer than this gogpu's %d: upgrade gogpu", op, version, fileVersion)
	case version == 0 || length > maxHeaderBytes:
		return h, 0, fault.Value.Errorf("%s is damaged: its header has an impossible version or length", op)
	}
	all := append(lead, make([]byte, length+sumBytes)...)
	if err := readFull(op, file, all[leadBytes:]); err != nil {
		return h, 0, err
	}
	end := leadBytes + length
	if crc32.Checksum(all[:end], store.Castagnoli) != binary.LittleEndian.Uint32(all[end:]) {
		return h, 0, fault.Value.Errorf("%s is damaged: its header does not match its checksum", op)
	}
	if err := json.Unmarshal(all[leadBytes:end], &h); err != nil {
		return h, 0, fault.Value.Errorf("%s is damaged: its header cannot be read: %w", op, err)
	}
	return h, end + sumBytes, nil
}

// verify checks the length of a file, and the checksum of its sections.
func verify(ctx context.Context, op string, file *io.SectionReader, start, length int64) error {
	if want := start + length + sumBytes; file.Size() < want {
		return fault.Value.Errorf("%s is truncated: it has %d of its %d bytes", op, file.Size(), want)
	} else if file.Size() > want {
		return fault.Value.Errorf("%s is damaged: it has %d bytes after its end", op, file.Size()-want)
	}
	rest, buffer, sum := io.NewSectionReader(file, start, length+sumBytes), make([]byte, min(1<<20, length+sumBytes)), uint32(0)
	for length > 0 {
		part := buffer[:min(int64(len(buffer)), length)]
		if err := readFull(op, rest, part); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		sum, length = crc32.Update(sum, store.Castagnoli, part), length-int64(len(part))
	}
	if err := readFull(op, rest, buffer[:sumBytes]); err != nil {
		return err
	}
	if sum != binary.LittleEndian.Uint32(buffer) {
		return fault.Value.Errorf("%s is damaged: its contents do not match their checksum", op)
	}
	return nil
}

func (x stored) fileBytes(h header) (int64, bool) {
	return (h.Centroids + h.Size) * (8 + x.dim*x.dtype.Size()), h.Centroids == 0 || h.Kind == IVFFlat
}

func readStoredIDs(op string, h header, sections io.Reader) ([]int64, error) {
	ids := make([]int64, h.Size)
	if err := readFull(op, sections, cuda.BytesOf(ids)); err != nil {
		return nil, err
	}
	return ids, checkSaved(op, ids, h.NextID)
}

func checkSaved(op string, ids []int64, nextID int64) error {
	if _, twice := repeated(ids); twice || slices.ContainsFunc(ids, func(id int64) bool { return id < 0 || id >= nextID }) {
		return fault.Value.Errorf("%s is damaged: its ids are repeated or out of range", op)
	}
	return nil
}

// restore trusts nothing: a checksum finds accidents, but anyone can write a right one.
func (x stored) restore(t *task, h header, sections *io.SectionReader) error {
	counts, c := make([]int64, h.Centroids), &contents{}
	err := readFull(t.Op, sections, cuda.BytesOf(counts))
	if err == nil {
		c.ids, err = readStoredIDs(t.Op, h, sections)
	}
	if err != nil {
		return err
	}
	room, step, err := t.hostRoom(max(h.Centroids, h.Size))
	if err != nil {
		return err
	}
	readRows := func(f format, rows block, name string) error {
		for first := int64(0); first < rows.capacity; first += step {
			chunk := dispatch.Operand{Tensor: tensor.Dense(room, tensor.Host, t.dtype, min(step, rows.capacity-first), t.dim), Name: name}
			if err := readFull(t.Op, sections, tensor.Slice[byte](room, chunk.Bytes())); err != nil {
				return err
			}
			if err := t.ingestAs(f, t.from(rows, first), &chunk, first); err != nil {
				return err
			}
		}
		return nil
	}
	if h.Centroids > 0 {
		if c.centroids, err = t.allocRows(h.Centroids); err != nil {
			return err
		}
		if err := readRows(t.ofCentroids(), c.centroids, "its centroids"); err != nil {
			return err
		}
	}
	x.nextID, x.trainAfter = h.NextID, h.TrainAfter
	return x.fill(t, c, counts, func(rows block) error { return readRows(t.format, rows, "its vectors") })
}
