package images

import (
	"context"
	"fmt"
	"slices"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/images/codec"
	"gogpu/gogpu/ops"
	"gogpu/gogpu/tensor"
)

// A filter is the job's own copy of the weights.
type filter struct {
	options ops.Conv2dOptions
	shape   []int64
	// One filter more than the weight has follows them, for an alpha channel whose result is then replaced.
	taps device.Buffer
}

func newFilter(weight *dispatch.Operand, border string) (*filter, error) {
	f := &filter{options: ops.Conv2dOptions{Border: border, Layout: ops.ChannelsLast}, shape: slices.Clone(weight.Shape)}
	if n := f.colours(); len(f.shape) == 3 && n != 1 && n != 3 {
		return nil, fault.Value.Errorf("%s: expected one filter, or one for each of red, green and blue, got weight of shape %s",
			op, tensor.FormatShape(f.shape))
	}
	err := dispatch.OnHost(context.Background(), op, weight, func(dense *tensor.Tensor) (err error) {
		// Planning an empty image checks the weight and the border, before any file is read.
		empty := dispatch.Operand{Tensor: tensor.Dense(0, tensor.Host, tensor.Uint8, 0, 0, max(f.colours(), 1))}
		in, out := empty, empty
		out.Ptr++
		if _, err := ops.PlanConv2d(dispatch.Request{Device: tensor.Host}, &in, &dispatch.Operand{Tensor: *dense}, &out, f.options); err != nil {
			return err
		}
		if f.taps, err = cpu.Get().Memory().Alloc(2*4*dense.Len(), device.Legacy); err != nil {
			return err
		}
		taps := tensor.Slice[float32](f.taps.Ptr(), 2*dense.Len())
		tensor.Load(taps[:dense.Len()], dense.Ptr, dense.DType)
		copy(taps[dense.Len():], taps)
		return nil
	})
	if f.colours() == 1 {
		f.shape = f.shape[1:]
	}
	return f, err
}

// colours is the number of filters, or 0 when one serves every channel.
func (f *filter) colours() int64 {
	if len(f.shape) == 3 {
		return f.shape[0]
	}
	return 0
}

func (f *filter) name() string {
	return fmt.Sprintf("conv2d %d×%d", f.shape[len(f.shape)-2], f.shape[len(f.shape)-1])
}

func (f *filter) fits(s codec.Shape) error {
	if f.colours() == 3 && s.Channels < 3 {
		return fault.Value.Errorf("expected a colour image, since the weight has 3 filters, got a grey one")
	}
	return nil
}

func pixelsAt(ptr uintptr, on *dispatch.Target, s codec.Shape) tensor.Tensor {
	return tensor.Dense(ptr, on.Device.Index(), s.DType(), int64(s.Height), int64(s.Width), int64(s.Channels))
}

// apply filters dense pixels that are on the target.
func (f *filter) apply(ctx context.Context, on *dispatch.Target, dst, src uintptr, s codec.Shape) error {
	shape := f.shape
	if f.colours() > 0 {
		shape = []int64{int64(s.Channels), shape[1], shape[2]}
	}
	weight := dispatch.Operand{Tensor: tensor.Dense(f.taps.Ptr(), tensor.Host, tensor.Float32, shape...)}
	in := dispatch.Operand{Tensor: pixelsAt(src, on, s), Producer: on.Stream}
	out := dispatch.Operand{Tensor: pixelsAt(dst, on, s), Producer: on.Stream}
	index := on.Device.Index()
	call, err := ops.PlanConv2d(dispatch.Request{Device: index, StreamDevice: index, Stream: on.Stream, HasStream: true}, &in, &weight, &out, f.options)
	if err != nil {
		return err
	}
	if err := call.Run(ctx); err != nil || !s.HasAlpha() {
		return err
	}
	for _, t := range []*tensor.Tensor{&in.Tensor, &out.Tensor} {
		t.Ptr, t.Shape, t.Strides = t.At(t.Shape[2]-1), t.Shape[:2], t.Strides[:2]
	}
	return on.Move(ctx, &out.Tensor, &in.Tensor)
}
