package dispatch

import (
	"context"

	"gogpu/gogpu/device"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Alignment is that of every staged copy.
const Alignment = 256

// Padded rounds a size up, so that what follows it is aligned too.
func Padded(bytes int64) int64 { return (bytes + Alignment - 1) &^ (Alignment - 1) }

// Direct reports whether a kernel can use the operand where it is.
func (t *Target) Direct(o *Operand) bool {
	return o.Device == t.Device.Index() && (o.Strided || o.Contiguous()) &&
		(o.DType == tensor.Opaque || int64(o.Ptr)&(o.ItemSize-1) == 0)
}

// WorkspaceBytes is the room for the spare memory, and for the dense copies of operands that are on the GPU but not direct.
func (t *Target) WorkspaceBytes(operands []*Operand) int64 {
	bytes := Padded(t.SpareBytes)
	for _, o := range operands {
		if o.Device != tensor.Host && !t.Direct(o) {
			bytes += Padded(o.Bytes())
		}
	}
	return bytes
}

// Scratch returns pool memory that is ready on the target's stream, and the function that gives it back.
func (t *Target) Scratch(bytes int64) (ptr uintptr, release func(), err error) {
	buffer, err := t.Alloc(bytes)
	if err != nil {
		return 0, nil, err
	}
	if err := buffer.Acquire(t.Stream, true); err != nil {
		buffer.Release()
		return 0, nil, err
	}
	return buffer.Ptr(), func() {
		_ = buffer.Mark(t.Stream, true) // fails only when the GPU is lost, and then nothing runs
		buffer.Release()
	}, nil
}

// Alloc returns pool memory for work on the target's stream.
func (t *Target) Alloc(bytes int64) (device.Buffer, error) {
	if t.Capturing() {
		return nil, fault.Value.Errorf("%s: a CUDA graph cannot capture gogpu's own allocations or copies of host arrays: "+
			"pass torch tensors that are on the GPU", t.Op)
	}
	return t.Device.Memory().Alloc(bytes, t.Stream)
}

// Run calls launch with every operand dense and on the target. One that is not is replaced, for the
// length of the call, by a copy, which is written back if the op writes it.
func (t *Target) Run(ctx context.Context, operands []*Operand, launch func() error) error {
	return t.Ordered(operands, func() error {
		if t.Workspace != nil {
			t.Spare = t.Workspace.Ptr
		} else if t.SpareBytes > 0 {
			spare, release, err := t.Scratch(t.SpareBytes)
			if err != nil {
				return err
			}
			defer release()
			t.Spare = spare
		}
		return t.stage(ctx, operands, Padded(t.SpareBytes), launch)
	})
}

func (t *Target) stage(ctx context.Context, operands []*Operand, workspaceUsed int64, launch func() error) error {
	for len(operands) > 0 && t.Direct(operands[0]) {
		operands = operands[1:]
	}
	if len(operands) == 0 {
		return launch()
	}
	o := operands[0]
	var ptr uintptr
	if t.Workspace != nil && o.Device != tensor.Host {
		ptr = t.Workspace.Ptr + uintptr(workspaceUsed)
		workspaceUsed += Padded(o.Bytes())
	} else {
		scratch, release, err := t.Scratch(o.Bytes())
		if err != nil {
			return err
		}
		defer release()
		ptr = scratch
	}
	original, dense := o.Tensor, o.DenseAt(ptr, t.Device.Index())
	if o.Read {
		if err := t.Move(ctx, &dense, &original); err != nil {
			return err
		}
	}
	o.Tensor = dense
	err := t.stage(ctx, operands[1:], workspaceUsed, launch)
	o.Tensor = original
	if err != nil || !o.Write {
		return err
	}
	return t.Move(ctx, &original, &dense)
}
