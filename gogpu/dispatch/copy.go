package dispatch

import (
	"cmp"
	"context"
	"slices"

	"gogpu/gogpu/device"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Call is work that has been checked and placed, but not started.
type Call struct {
	Target
	Operands []*Operand
	Run      func(ctx context.Context) error
	Waits    bool // Run may wait long for the GPU, so it should be a job that can be interrupted
}

// CheckResult requires out to have a given type and shape.
func CheckResult(op string, out *Operand, dtype tensor.DType, shape []int64) error {
	if out.DType != dtype {
		return fault.Type.Errorf("%s: expected %s to be %s, got %s", op, out.Name, dtype, out.DType)
	}
	if !slices.Equal(out.Shape, shape) {
		return fault.Value.Errorf("%s: expected %s to have shape %s, got %s", op, out.Name, tensor.FormatShape(shape), tensor.FormatShape(out.Shape))
	}
	return nil
}

// CheckOut requires out to have the shape and type of x.
func CheckOut(op string, out, x *Operand) error {
	if out.DType != x.DType || out.ItemSize != x.ItemSize {
		return fault.Type.Errorf("%s: expected %s to be %s, like %s, got %s", op, out.Name, x.DType, x.Name, out.DType)
	}
	if !slices.Equal(out.Shape, x.Shape) {
		return fault.Value.Errorf("%s: expected %s to have shape %s, like %s, got %s",
			op, out.Name, tensor.FormatShape(x.Shape), x.Name, tensor.FormatShape(out.Shape))
	}
	return nil
}

// CheckOverlap refuses an out that shares memory with an input. With inPlace, the two may be the very same view.
func CheckOverlap(op string, out, in *Operand, inPlace bool) error {
	if !out.MayOverlap(&in.Tensor) {
		return nil
	}
	if inPlace && out.Ptr == in.Ptr && out.ItemSize == in.ItemSize && slices.Equal(out.Shape, in.Shape) &&
		(slices.Equal(out.Strides, in.Strides) || out.Contiguous() && in.Contiguous()) {
		return nil
	}
	// Strided views may interleave without touching, and are safe anyway because they go through a copy.
	copied := func(o *Operand) bool { return !o.Strided && !o.Contiguous() }
	if out.Ptr != in.Ptr && (copied(out) || copied(in)) {
		return nil
	}
	advice := "it cannot run in place"
	if inPlace {
		advice = "they must be the same view, or apart"
	}
	return fault.Value.Errorf("%s: %s overlaps %s (shapes %s and %s), and %s",
		op, out.Name, in.Name, tensor.FormatShape(out.Shape), tensor.FormatShape(in.Shape), advice)
}

// PlanCopy plans a copy in any direction. With pinned memory and a chosen stream, it does not wait for the host side.
func PlanCopy(op string, r Request, dst, src *Operand) (*Call, error) {
	dst.Write, src.Read = true, true
	c := &Call{Operands: []*Operand{src, dst}}
	err := CheckOut(op, dst, src)
	if err == nil {
		err = CheckWrites(op, c.Operands)
	}
	if err != nil {
		return nil, err
	}
	onHost := src.Device == tensor.Host && dst.Device == tensor.Host
	if onHost {
		r = Request{Device: tensor.Host}
	}
	if src.Device != dst.Device && src.Device != tensor.Host && dst.Device != tensor.Host {
		c.Run = func(ctx context.Context) error { return c.betweenGPUs(ctx, dst, src) }
		c.Target, err = Place(op, r, c.Operands[1:])
		return c, err
	}
	c.Run = func(ctx context.Context) error { return c.copy(ctx, dst, src) }
	c.Target, err = Place(op, r, c.Operands)
	return c, err
}

func (t *Target) copy(ctx context.Context, dst, src *Operand) error {
	move := func() error { return t.Move(ctx, &dst.Tensor, &src.Tensor) }
	if dst.MayOverlap(&src.Tensor) {
		return t.Ordered([]*Operand{src, dst}, func() error { return t.throughScratch(ctx, dst, src) })
	}
	if dst.Device == src.Device {
		return t.Ordered([]*Operand{src, dst}, move)
	}
	host, gpu := src, dst
	if dst.Device == tensor.Host {
		host, gpu = dst, src
	}
	if capturing := t.Capturing(); (t.chosen || capturing) && isPinned(&host.Tensor) {
		t.unseen = true
		move = func() error { return t.GPU.Copy(dst.Ptr, src.Ptr, dst.Bytes(), t.Stream) }
	} else if capturing {
		return fault.Value.Errorf("%s: a CUDA graph can capture a copy of host memory only if it is pinned and contiguous", t.Op)
	}
	return t.Run(ctx, []*Operand{gpu}, move)
}

func (t *Target) throughScratch(ctx context.Context, dst, src *Operand) error {
	ptr, release, err := t.Scratch(src.Bytes())
	if err != nil {
		return err
	}
	defer release()
	dense := src.DenseAt(ptr, src.Device)
	if err := t.Move(ctx, &dense, &src.Tensor); err != nil {
		return err
	}
	return t.Move(ctx, &dst.Tensor, &dense)
}

// betweenGPUs waits on the host at both ends, so that neither device's streams need know of the other's.
func (t *Target) betweenGPUs(ctx context.Context, dst, src *Operand) error {
	from, err := Place(t.Op, Anywhere, []*Operand{src})
	if err != nil {
		return err
	}
	return from.Run(ctx, []*Operand{src}, func() error {
		if err := device.Drain(ctx, from.GPU, from.Stream); err != nil {
			return err
		}
		return t.Run(ctx, []*Operand{dst}, func() error {
			queued := Exchange(ctx, Transfer{To: t, From: &from, Dst: dst.Ptr, Src: src.Ptr, Bytes: dst.Bytes()})
			return cmp.Or(queued, device.Drain(context.WithoutCancel(ctx), t.GPU, t.Stream))
		})
	})
}
