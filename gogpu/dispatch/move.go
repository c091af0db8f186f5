package dispatch

import (
	"context"
	"math"
	"strconv"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/tensor"
)

// Move copies between tensors of one shape and type, each on the host or the target. When they are on
// different sides, the one on the GPU must be dense. Host memory is done with when it returns.
func (t *Target) Move(ctx context.Context, dst, src *tensor.Tensor) error {
	switch {
	case dst.Bytes() == 0:
		return nil
	case dst.Device == tensor.Host && src.Device == tensor.Host:
		return cpu.Copy(ctx, dst, src)
	case dst.Device != tensor.Host && src.Device != tensor.Host:
		return t.moveOnGPU(dst, src)
	case !dst.Contiguous() || !src.Contiguous():
		return t.moveThroughDense(ctx, dst, src)
	case isPinned(dst) || isPinned(src):
		if err := t.GPU.Copy(dst.Ptr, src.Ptr, dst.Bytes(), t.Stream); err != nil {
			return err
		}
		// The copy cannot be called off, so its memory must be held to the end.
		return device.Drain(context.WithoutCancel(ctx), t.GPU, t.Stream)
	case src.Device == tensor.Host:
		return t.GPU.Upload(ctx, dst.Ptr, tensor.Slice[byte](src.Ptr, src.Bytes()), t.Stream)
	}
	return t.GPU.Download(ctx, tensor.Slice[byte](dst.Ptr, dst.Bytes()), src.Ptr, t.Stream)
}

func isPinned(t *tensor.Tensor) bool {
	if t.Device != tensor.Host || t.Bytes() == 0 || !t.Contiguous() {
		return false
	}
	_, first, _ := cuda.Locate(t.Ptr)
	_, last, _ := cuda.Locate(t.Ptr + uintptr(t.Bytes()-1))
	return first && last
}

func (t *Target) moveThroughDense(ctx context.Context, dst, src *tensor.Tensor) error {
	buffer, err := cpu.Get().Memory().Alloc(dst.Bytes(), device.Legacy)
	if err != nil {
		return err
	}
	defer buffer.Release()
	dense := dst.DenseAt(buffer.Ptr(), tensor.Host)
	if err := t.Move(ctx, &dense, src); err != nil {
		return err
	}
	return t.Move(ctx, dst, &dense)
}

var wordTypes = map[int64]string{1: "char", 2: "short", 4: "int", 8: "int2", 16: "int4"}

// StridedKey selects a version of the strided copy.
type StridedKey struct {
	Rank int
	Word int64
	Wide bool // needs 64-bit indices
}

// Strided is the kernel behind copies of views.
var Strided = Builtin[StridedKey]{File: "copy/strided.cu", Entry: "copy_strided", Defines: func(k StridedKey) []compile.Define {
	index := map[bool]string{false: "unsigned", true: "unsigned long long"}
	return []compile.Define{{Name: "RANK", Value: strconv.Itoa(k.Rank)}, {Name: "WORD", Value: wordTypes[k.Word]}, {Name: "INDEX", Value: index[k.Wide]}}
}}

func (t *Target) moveOnGPU(dst, src *tensor.Tensor) error {
	if dst.Contiguous() && src.Contiguous() {
		return t.copyDense(dst, src)
	}
	walk := tensor.NewWalk(dst, src, 16)
	if m, ok := walk.Transposition(); ok && m.Rows*m.Columns >= smallestTiled {
		return t.Transpose(dst.Ptr, src.Ptr, m, TransposeVector)
	}
	words := dst.Bytes() / walk.Word
	f, err := Strided.On(t.GPU, StridedKey{len(walk.Shape), walk.Word, words > math.MaxUint32})
	if err != nil {
		return err
	}
	p := cuda.NewParams()
	defer p.Release()
	p.Ints(int64(dst.Ptr), int64(src.Ptr), words)
	p.Bytes(cuda.BytesOf(append(append(walk.Shape, walk.Dst...), walk.Src...)))
	const threads, perThread = 256, 4
	blocks := min((words+threads*perThread-1)/(threads*perThread), math.MaxInt32)
	return t.Launch(f, cuda.Config{Grid: cuda.Dim{blocks, 1, 1}, Block: cuda.Dim{threads, 1, 1}}, p)
}
