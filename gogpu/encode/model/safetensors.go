package model

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/store"
	"gogpu/gogpu/tensor"
)

// Entry describes a tensor in the header of a safetensors file.
type Entry struct {
	DType   string   `json:"dtype"`
	Shape   []int64  `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

type stored struct {
	Entry
	data *io.SectionReader
}

var storedTypes = map[string]tensor.DType{"F64": tensor.Float64, "F32": tensor.Float32, "F16": tensor.Float16, "BF16": tensor.BFloat16}

// openTensors adds a file's tensors to `into`. The caller closes the file, if there is one.
func openTensors(path string, into map[string]stored) (*os.File, error) {
	file, size, err := store.OpenFile(path)
	if err != nil {
		return nil, err
	}
	start := make([]byte, 64)
	_, _ = file.ReadAt(start, 0) // a file that is too short fails below
	length := binary.LittleEndian.Uint64(start)
	if strings.HasPrefix(string(start), "version https://git-lfs") {
		return file, errors.New("it is only a Git LFS pointer: run `git lfs pull`")
	}
	if length > maxJSON || int64(length) > size-8 {
		return file, errors.New("it is not a safetensors file, or it is cut short")
	}
	var header map[string]json.RawMessage
	if err := json.NewDecoder(io.NewSectionReader(file, 8, int64(length))).Decode(&header); err != nil {
		return file, fmt.Errorf("its header is damaged: %w", err)
	}
	delete(header, "__metadata__")
	first := 8 + int64(length)
	for name, raw := range header {
		var e Entry
		if json.Unmarshal(raw, &e) != nil || e.Offsets[0] < 0 || e.Offsets[0] > e.Offsets[1] {
			return file, fmt.Errorf("its header is damaged at %q", name)
		}
		if e.Offsets[1] > size-first {
			return file, errors.New("it is cut short")
		}
		into[name] = stored{e, io.NewSectionReader(file, first+e.Offsets[0], e.Offsets[1]-e.Offsets[0])}
	}
	return file, nil
}

// appendTo checks a tensor, and adds its values to others. The shape has at most two axes, each of at most 2²⁴.
func (s stored) appendTo(ctx context.Context, values []float32, shape ...int64) ([]float32, error) {
	dtype, known := storedTypes[s.DType]
	if !known {
		return nil, fmt.Errorf("expected F32, F16, BF16 or F64, got %q", s.DType)
	}
	if !slices.Equal(s.Shape, shape) {
		return nil, fmt.Errorf("expected the shape %s, as config.json says, got %s", tensor.FormatShape(shape), tensor.FormatShape(s.Shape))
	}
	whole := tensor.Dense(0, tensor.Host, dtype, shape...)
	if whole.Bytes() != s.data.Size() {
		return nil, fmt.Errorf("expected %d bytes, got %d", whole.Bytes(), s.data.Size())
	}
	const piece = 1 << 18
	count, before := whole.Len(), len(values)
	values = slices.Grow(values, int(count))[:before+int(count)]
	host := dispatch.Target{Device: cpu.Get()}
	return values, cpu.For(ctx, cpu.Workers(), dispatch.CeilDiv(count, piece), func(_ int, task int64) error {
		part := values[before:][task*piece : min(count, (task+1)*piece)]
		bytes := int64(len(part)) * dtype.Size()
		raw, release, err := host.Scratch(bytes)
		if err != nil {
			return err
		}
		defer release()
		if _, err := s.data.ReadAt(tensor.Slice[byte](raw, bytes), task*piece*dtype.Size()); err != nil {
			return store.Cause(err)
		}
		if tensor.Load(part, raw, dtype); NotFinite(part) >= 0 {
			return errors.New("it holds NaN or infinity")
		}
		return nil
	})
}

// NotFinite returns the place of the first NaN or infinity, or -1.
func NotFinite(values []float32) int {
	const exponent = 0xff << 23
	for i, v := range values {
		if math.Float32bits(v)&exponent == exponent {
			return i
		}
	}
	return -1
}
