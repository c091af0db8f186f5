// Package tensor describes strided arrays. It owns no memory.
package tensor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// MaxRank is the most axes that a tensor may have.
const MaxRank = 12

// Host is the device index of host memory.
const Host = -1

// Tensor is a view of memory on a device.
type Tensor struct {
	Ptr      uintptr // address of the first element
	Shape    []int64
	Strides  []int64 // in bytes, and of any sign
	ItemSize int64
	Device   int // a GPU index, or Host
	DType    DType
}

// Dense describes row-major elements at ptr.
func Dense(ptr uintptr, device int, dtype DType, shape ...int64) Tensor {
	return Tensor{Shape: shape, ItemSize: dtype.Size(), DType: dtype}.DenseAt(ptr, device)
}

// DenseAt describes a row-major tensor with t's shape and type at another place.
func (t Tensor) DenseAt(ptr uintptr, device int) Tensor {
	t.Ptr, t.Device, t.Strides = ptr, device, make([]int64, len(t.Shape))
	stride := t.ItemSize
	for i, n := range slices.Backward(t.Shape) {
		t.Strides[i] = stride
		stride *= n
	}
	return t
}

// Clone returns a view that shares no shape or strides with t.
func (t Tensor) Clone() Tensor {
	t.Shape, t.Strides = slices.Clone(t.Shape), slices.Clone(t.Strides)
	return t
}

// Len is the number of elements.
func (t *Tensor) Len() int64 {
	n := int64(1)
	for _, size := range t.Shape {
		n *= size
	}
	return n
}

// Bytes is the size of a dense copy.
func (t *Tensor) Bytes() int64 { return t.Len() * t.ItemSize }

// At is the address of a dense tensor's element, by its row-major position.
func (t *Tensor) At(position int64) uintptr { return t.Ptr + uintptr(position*t.ItemSize) }

// Contiguous reports whether the elements lie in row-major order without gaps.
func (t *Tensor) Contiguous() bool {
	want := t.ItemSize
	for i := len(t.Shape) - 1; i >= 0; i-- {
		if t.Shape[i] != 1 && t.Strides[i] != want {
			return t.Len() == 0
		}
		want *= t.Shape[i]
	}
	return true
}

// Extent is the range of addresses that the elements span.
func (t *Tensor) Extent() (low, high uintptr) {
	if t.Len() == 0 {
		return t.Ptr, t.Ptr
	}
	low, high = t.Ptr, t.Ptr+uintptr(t.ItemSize)
	for i, n := range t.Shape {
		if reach := (n - 1) * t.Strides[i]; reach < 0 {
			low -= uintptr(-reach)
		} else {
			high += uintptr(reach)
		}
	}
	return low, high
}

// MayOverlap reports whether the extents of two tensors meet.
func (t *Tensor) MayOverlap(u *Tensor) bool {
	tLow, tHigh := t.Extent()
	uLow, uHigh := u.Extent()
	return t.Device == u.Device && max(tLow, uLow) < min(tHigh, uHigh)
}

// Broadcast reports whether an axis repeats one element, so that writing to t would race.
func (t *Tensor) Broadcast() bool {
	for i, n := range t.Shape {
		if n > 1 && t.Strides[i] == 0 {
			return t.Len() > 0
		}
	}
	return false
}

// Walk is a pair of equally shaped tensors, reduced to the fewest axes that visit the same bytes.
// Its elements are words of Word bytes, a power of two that divides every address.
type Walk struct {
	Shape, Dst, Src []int64
	Word            int64
}

// NewWalk plans a copy from src to dst in words of at most maxWord bytes.
func NewWalk(dst, src *Tensor, maxWord int64) Walk {
	w := Walk{Shape: []int64{dst.ItemSize}, Dst: []int64{1}, Src: []int64{1}}
	for i, n := range slices.Backward(dst.Shape) {
		switch {
		case n == 1:
		case dst.Strides[i] == w.Shape[0]*w.Dst[0] && src.Strides[i] == w.Shape[0]*w.Src[0]:
			w.Shape[0] *= n
		default:
			w.Shape = slices.Insert(w.Shape, 0, n)
			w.Dst = slices.Insert(w.Dst, 0, dst.Strides[i])
			w.Src = slices.Insert(w.Src, 0, src.Strides[i])
		}
	}
	last := len(w.Shape) - 1
	bits := maxWord | w.Shape[last] | int64(dst.Ptr|src.Ptr)
	for i := range last {
		bits |= w.Dst[i] | w.Src[i]
	}
	w.Word = bits & -bits
	w.Shape[last], w.Dst[last], w.Src[last] = w.Shape[last]/w.Word, w.Word, w.Word
	if w.Shape[last] == 1 && last > 0 {
		w.Shape, w.Dst, w.Src = w.Shape[:last], w.Dst[:last], w.Src[:last]
	}
	return w
}

// Transposition is a copy of Count matrices of (Rows, Columns) words into as many of (Columns, Rows). Rows are dense
// on both sides. A pitch is the distance between two rows, and a step that between two matrices, in bytes.
type Transposition struct {
	Count, Rows, Columns, Word           int64
	SrcPitch, DstPitch, SrcStep, DstStep int64
}

// Transposition describes the walk as one, if it is one.
func (w Walk) Transposition() (m Transposition, ok bool) {
	rows, columns := slices.Index(w.Dst, w.Word), slices.Index(w.Src, w.Word)
	if len(w.Shape) > 3 || rows < 0 || columns < 0 || rows == columns {
		return m, false
	}
	m = Transposition{Count: 1, Rows: w.Shape[rows], Columns: w.Shape[columns], Word: w.Word, SrcPitch: w.Src[rows], DstPitch: w.Dst[columns]}
	if third := 3 - rows - columns; len(w.Shape) == 3 {
		m.Count, m.SrcStep, m.DstStep = w.Shape[third], w.Src[third], w.Dst[third]
	}
	return m, true
}

// Unravel turns a row-major position into an index.
func Unravel(position int64, shape []int64) []int64 {
	index := make([]int64, len(shape))
	for i, n := range slices.Backward(shape) {
		index[i], position = position%n, position/n
	}
	return index
}

// FormatShape writes a shape or an index as Python does.
func FormatShape(shape []int64) string {
	if len(shape) == 1 {
		return fmt.Sprintf("(%d,)", shape[0])
	}
	parts := make([]string, len(shape))
	for i, n := range shape {
		parts[i] = strconv.FormatInt(n, 10)
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

// DeviceName is "cpu" or "cuda:N".
func DeviceName(index int) string {
	if index == Host {
		return "cpu"
	}
	return "cuda:" + strconv.Itoa(index)
}
