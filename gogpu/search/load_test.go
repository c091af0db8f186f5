package search

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/internal/testkit"
	"gogpu/gogpu/store"
	"gogpu/gogpu/tensor"
)

// fixtures returns the header and the sections of each committed file.
func fixtures(t testing.TB) (parts [][2][]byte) {
	names, _ := filepath.Glob("../../python/tests/fixtures/index-*.gogpu")
	if len(names) == 0 {
		t.Fatal("found no fixtures")
	}
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		end := leadBytes + int64(binary.LittleEndian.Uint32(data[leadBytes-4:]))
		parts = append(parts, [2][]byte{data[leadBytes:end], data[end+sumBytes : len(data)-sumBytes]})
	}
	return parts
}

// sealed makes a file with the right checksums, so that the checks behind them are reached.
func sealed(header, sections []byte) []byte {
	return binary.LittleEndian.AppendUint32(append(framed(header), sections...), crc32.Checksum(sections, store.Castagnoli))
}

func open(data []byte) (*Index, error) { return openOn(data, 1) }

func openOn(data []byte, devices int) (*Index, error) {
	return read(context.Background(), "load", io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), slices.Repeat([]int{tensor.Host}, devices))
}

// tryFile requires a file to be refused as bad input, or else to give an index that works. Neither may leak.
func tryFile(t testkit.TB, data []byte) {
	memory := cpu.Get().Memory()
	before := memory.Stats().InUse
	for _, devices := range []int{1, 3} {
		x, err := openOn(data, devices)
		if err == nil {
			exercise(t, x)
			x.Close()
		} else if kind := fault.KindOf(err); kind != fault.Value {
			t.Fatalf("refused with %s: %v", kind, err)
		}
	}
	if held := memory.Stats().InUse - before; held != 0 {
		t.Fatalf("%d bytes leaked", held)
	}
}

func exercise(t testkit.TB, x *Index) {
	ctx, size := context.Background(), x.Info().Size
	ones := make([]float32, x.dim)
	for i := range ones {
		ones[i] = 1
	}
	room, err := cpu.Get().Memory().Alloc(16*12+x.dim*4, 0)
	testkit.Must(t, err)
	defer room.Release()
	at := func(offset uintptr, dtype tensor.DType, n int64) *dispatch.Operand {
		return &dispatch.Operand{Tensor: tensor.Dense(room.Ptr()+offset, tensor.Host, dtype, n)}
	}
	q := &Query{K: 16, IDs: at(0, tensor.Int64, 16), Scores: at(16*8, tensor.Float32, 16), Vectors: at(16*12, tensor.Float32, x.dim)}
	copy(tensor.Slice[float32](q.Vectors.Ptr, x.dim), ones)
	if x.nextID <= maxID {
		testkit.Must(t, x.Add(ctx, dispatch.Anywhere, q.Vectors, nil))
		size++
	}
	testkit.Must(t, x.Search(ctx, dispatch.Anywhere, q))
	removed, err := x.Remove(ctx, dispatch.Anywhere, q.IDs)
	if err != nil || removed != min(size, q.K) {
		t.Fatalf("a search of %d vectors found %d: %v", size, removed, err)
	}
}

func FuzzLoad(f *testing.F) {
	for _, parts := range fixtures(f) {
		f.Add(parts[0], parts[1], true)
		f.Add(sealed(parts[0], parts[1]), []byte{}, false)
	}
	f.Fuzz(func(t *testing.T, header, sections []byte, seal bool) {
		if seal {
			tryFile(t, sealed(header, sections))
		} else {
			tryFile(t, append(header, sections...))
		}
	})
}

func TestForgedFilesAreRefusedOrWork(t *testing.T) {
	all := fixtures(t)
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SampledFrom(all).Draw(t, "file")
		header, sections := bytes.Clone(parts[0]), bytes.Clone(parts[1])
		if rapid.Bool().Draw(t, "a new field") { // the last of two with one name wins
			name := rapid.SampledFrom([]string{"dim", "lists", "probes", "size", "next_id", "centroids", "train_after", "kind", "dtype", "code_bytes", "rescore", "degree", "bits", "candidates", "shards"})
			value := rapid.SampledFrom([]string{"0", "1", "-1", "2", "7", "65536", "2000000000", "9223372036854775807", `"flat"`, `"bfloat16"`, `"none"`, `"host"`, `"x"`, "[]", "[{}]", "[{},{}]"})
			header = append(header[:len(header)-1], `,"`+name.Draw(t, "name")+`":`+value.Draw(t, "value")+"}"...)
		}
		for range rapid.IntRange(0, 3).Draw(t, "changes") {
			sections[rapid.IntRange(0, len(sections)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		}
		tryFile(t, sealed(header, sections))
	})
}

func TestHeadersAreRefusedByName(t *testing.T) {
	before := cpu.Get().Memory().Stats().Allocations
	for header, words := range map[string]string{
		`{"kind":"flat","metric":"l2","dtype":"float32","dim":65536,"size":2000000000}`: "is truncated",
		`{"kind":"flat","metric":"l2","dtype":"float32","dim":4,"size":-1}`:             "impossible sizes",
		`{"kind":"later","metric":"l2","dtype":"float32","dim":4,"codes":96}`:           `got "later"`,
		`[]`: "its header cannot be read",
	} {
		_, err := open(sealed([]byte(header), nil))
		testkit.Fails(t, err, fault.Value, words)
	}
	if cpu.Get().Memory().Stats().Allocations != before {
		t.Error("memory was allocated")
	}
}
