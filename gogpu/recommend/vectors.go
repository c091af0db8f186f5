package recommend

import (
	"context"
	"math"
	"unsafe"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/pairs"
	"gogpu/gogpu/tensor"
)

// vectors is the host's copy of the index's rows, which have a length of 1 or 0. With it, ranking needs no device.
type vectors struct {
	buffer     device.Buffer
	dtype      tensor.DType
	count, dim int
}

// slack follows the last row. A scorer reads past the end of a row whose length is not a multiple of its lanes,
// and multiplies what it finds by zeros, so that must be finite.
const slack = 32

func newVectors(count, dim int, dtype tensor.DType) (v vectors, err error) {
	v = vectors{dtype: dtype, count: count, dim: dim}
	if v.buffer, err = cpu.Get().Memory().Alloc(int64(count)*v.pitch()+slack, device.Legacy); err == nil {
		clear(tensor.Slice[byte](v.at(count), slack))
	}
	return v, err
}

func (v *vectors) pitch() int64 { return int64(v.dim) * v.dtype.Size() }

func (v *vectors) at(row int) uintptr { return v.buffer.Ptr() + uintptr(int64(row)*v.pitch()) }

func (v *vectors) bytes() []byte { return tensor.Slice[byte](v.at(0), int64(v.count)*v.pitch()+slack) }

func (v *vectors) operand() *dispatch.Operand {
	return &dispatch.Operand{Name: "vectors", Tensor: tensor.Dense(v.at(0), tensor.Host, v.dtype, int64(v.count), int64(v.dim))}
}

// width is the length of a query for a scorer.
func (v *vectors) width() int { return int(pairs.Width(int64(v.dim))) }

func (v *vectors) load(into []float32, row int32) { tensor.Load(into[:v.dim], v.at(int(row)), v.dtype) }

func (v *vectors) release() {
	if v.buffer != nil {
		v.buffer.Release()
	}
}

// fill stores the directions of a dense host matrix, from a row on.
func (v *vectors) fill(ctx context.Context, first int, m *tensor.Tensor) error {
	const step = 256
	return cpu.For(ctx, cpu.Workers(), dispatch.CeilDiv(m.Shape[0], step), func(_ int, task int64) error {
		values := make([]float64, v.dim)
		for row := task * step; row < min(m.Shape[0], (task+1)*step); row++ {
			tensor.Load(values, m.At(row*int64(v.dim)), m.DType)
			if length := normalize(values); length-length != 0 {
				return fault.Value.Errorf("row %d of vectors holds NaN, infinity or a value too large to square", first+int(row))
			}
			tensor.Store(v.at(first+int(row)), v.dtype, values)
		}
		return nil
	})
}

// normalize gives a vector a length of 1, if it can, and returns the length that it had.
func normalize[F float32 | float64](vector []F) float64 {
	var sum float64
	for _, x := range vector {
		sum += float64(x) * float64(x)
	}
	length := math.Sqrt(sum)
	if scale := 1 / length; length > 0 {
		for i, x := range vector {
			vector[i] = F(float64(x) * scale)
		}
	}
	return length
}

// pinned is where hostOperand lets a slice escape to. A stack may move, and an operand holds only an address.
var pinned struct {
	never bool
	any
}

// hostOperand views a slice, which the caller keeps alive while the operand is in use.
func hostOperand[T any](name string, values []T, dtype tensor.DType, shape ...int64) *dispatch.Operand {
	if pinned.never {
		pinned.any = values
	}
	return &dispatch.Operand{Name: name, Tensor: tensor.Dense(uintptr(unsafe.Pointer(unsafe.SliceData(values))), tensor.Host, dtype, shape...)}
}
