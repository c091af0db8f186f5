package dispatch

import (
	"context"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/tensor"
)

// OnHost calls use with a dense host copy of an operand, or with the operand itself if it is one.
func OnHost(ctx context.Context, op string, o *Operand, use func(dense *tensor.Tensor) error) error {
	return withHostTwin(op, o, func(twin *Operand) error {
		if err := copyNow(ctx, op, twin, o); err != nil {
			return err
		}
		return use(&twin.Tensor)
	})
}

// FromHost calls fill with dense host memory, whose values then become the operand's.
func FromHost(ctx context.Context, op string, o *Operand, fill func(dense *tensor.Tensor) error) error {
	return withHostTwin(op, o, func(twin *Operand) error {
		if err := fill(&twin.Tensor); err != nil {
			return err
		}
		return copyNow(ctx, op, o, twin)
	})
}

func withHostTwin(op string, o *Operand, use func(twin *Operand) error) error {
	host := Target{Op: op, Device: cpu.Get()}
	if host.Direct(o) {
		return use(o)
	}
	ptr, release, err := host.Scratch(o.Bytes())
	if err != nil {
		return err
	}
	defer release()
	return use(&Operand{Tensor: o.DenseAt(ptr, tensor.Host), Name: "a copy"})
}

func copyNow(ctx context.Context, op string, dst, src *Operand) error {
	if dst == src {
		return nil
	}
	c, err := PlanCopy(op, Anywhere, dst, src)
	if err != nil {
		return err
	}
	if err := c.Run(ctx); err != nil {
		return err
	}
	return device.Drain(ctx, c.Device, c.Stream)
}

// Send copies a slice to the target's memory.
func Send[T any](ctx context.Context, t *Target, to uintptr, values []T) error {
	if t.GPU == nil {
		copy(tensor.Slice[T](to, int64(len(values))), values)
		return nil
	}
	return t.GPU.Upload(ctx, to, cuda.BytesOf(values), t.Stream)
}

// Fetch fills a slice from the target's memory, once the work before has finished.
func Fetch[T any](ctx context.Context, t *Target, into []T, from uintptr) error {
	if t.GPU == nil {
		copy(into, tensor.Slice[T](from, int64(len(into))))
		return nil
	}
	return t.GPU.Download(ctx, cuda.BytesOf(into), from, t.Stream)
}
