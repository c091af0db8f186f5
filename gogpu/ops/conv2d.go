package ops

import (
	"context"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// MaxFilter is the longest side of a conv2d filter.
const MaxFilter = 31

// Layout says where an image's channels are.
type Layout int

// GuessLayout takes the last axis for channels when it has at most 4.
const (
	GuessLayout Layout = iota
	ChannelsFirst
	ChannelsLast
)

// Conv2dOptions are conv2d's choices. An empty Variant means the fastest that fits.
type Conv2dOptions struct {
	Border  string
	Layout  Layout
	Variant string
}

// The order is that of Border in kernels/conv2d/pixel.cuh.
var borders = []string{"zero", "replicate", "reflect", "circular"}

const (
	borderZero = iota
	borderReplicate
	borderReflect
	borderCircular
)

// conv is one problem. An image is (planes, height, width, step), where step counts channels that come last.
type conv struct {
	dispatch.Call
	x, weight, out *dispatch.Operand
	operands       [3]*dispatch.Operand

	planes, height, width, step int64
	filters                     int64 // 1, or one for each channel
	kh, kw                      int
	border                      int
	flipped                     bool // the filter is turned about its centre, as the gradient needs
	rung                        *convRung
	taps                        []float32 // the weights, when they are on the host
	factors                     []float32 // the same, separated: for each filter, kw then kh
}

// PlanConv2d plans the cross-correlation of each channel of x with a filter, into an array of the same shape.
func PlanConv2d(r dispatch.Request, x, weight, out *dispatch.Operand, o Conv2dOptions) (*dispatch.Call, error) {
	x.Read, weight.Read, out.Write = true, true, true
	c := &conv{x: x, weight: weight, out: out, operands: [3]*dispatch.Operand{x, out, weight}}
	c.Operands, c.Run = c.operands[:], c.run
	err := c.check(o)
	if err != nil {
		return nil, err
	}
	if c.Target, err = dispatch.Place("conv2d", r, c.Operands); err != nil {
		return nil, err
	}
	for _, in := range []*dispatch.Operand{x, weight} {
		if err := dispatch.CheckOverlap("conv2d", out, in, false); err != nil {
			return nil, err
		}
	}
	if weight.Device == tensor.Host {
		if err := c.readTaps(); err != nil {
			return nil, err
		}
	}
	if err := c.chooseRung(o.Variant); err != nil {
		return nil, err
	}
	if c.GPU == nil || c.byValue() > 0 {
		c.Operands = c.operands[:2]
	}
	return &c.Call, nil
}

func (c *conv) check(o Conv2dOptions) error {
	if err := c.readProblem(o); err != nil {
		return err
	}
	if err := dispatch.CheckOut("conv2d", c.out, c.x); err != nil {
		return err
	}
	return dispatch.CheckWrites("conv2d", c.Operands)
}

func (c *conv) readProblem(o Conv2dOptions) (err error) {
	x, w := c.x, c.weight
	if !slices.Contains(convTypes, x.DType) {
		return fault.Type.Errorf("conv2d: expected x to be uint8, uint16, float16, bfloat16 or float32, got %s", x.DType)
	}
	if !w.DType.IsReal() || w.DType == tensor.Float8E4M3 || w.DType == tensor.Float8E5M2 {
		return fault.Type.Errorf("conv2d: expected weight to hold integers, or floats of 16 bits or more, got %s", w.DType)
	}
	if len(x.Shape) < 2 {
		return fault.Value.Errorf("conv2d: expected x of shape (H, W), (…, C, H, W) or (…, H, W, C), got %s", tensor.FormatShape(x.Shape))
	}
	rank := len(w.Shape)
	if rank != 2 && rank != 3 {
		return fault.Value.Errorf("conv2d: expected weight of shape (kh, kw) or (C, kh, kw), got %s", tensor.FormatShape(w.Shape))
	}
	if kh, kw := w.Shape[rank-2], w.Shape[rank-1]; min(kh, kw) < 1 || max(kh, kw) > MaxFilter {
		return fault.Value.Errorf("conv2d: expected a filter from 1×1 to %d×%d, got %d×%d", MaxFilter, MaxFilter, kh, kw)
	}
	c.kh, c.kw, c.filters = int(w.Shape[rank-2]), int(w.Shape[rank-1]), 1
	if c.border, err = dispatch.Choose("conv2d", "border", o.Border, borders); err != nil {
		return err
	}
	return c.readShape(o.Layout)
}

// before counts the taps before the centre, along a side of the filter.
func (c *conv) before(side int) int64 {
	if c.flipped {
		side--
	}
	return int64(side / 2)
}

var convTypes = []tensor.DType{tensor.Uint8, tensor.Uint16, tensor.Float16, tensor.BFloat16, tensor.Float32}

// fewChannels is the most that an axis can have and be taken for colours.
const fewChannels = 4

func (c *conv) readShape(layout Layout) error {
	shape, rank := c.x.Shape, len(c.x.Shape)
	perChannel := len(c.weight.Shape) == 3
	fits := func(channels int64) bool { return !perChannel || c.weight.Shape[0] == channels }
	if layout == GuessLayout && rank >= 3 && shape[rank-1] <= fewChannels {
		first, last := shape[rank-3], shape[rank-1]
		switch {
		case first > fewChannels || !fits(first) || c.x.Len() == 0:
			layout = ChannelsLast
		case fits(last):
			return fault.Value.Errorf("conv2d: x of shape %s could have its channels first or last: pass channels_last=True or False",
				tensor.FormatShape(shape))
		}
	}
	channels := int64(1)
	c.planes, c.step = 1, 1
	switch {
	case rank >= 3 && layout == ChannelsLast:
		channels, c.step, shape = shape[rank-1], shape[rank-1], shape[:rank-1]
	case rank >= 3:
		channels = shape[rank-3]
	}
	c.height, c.width = shape[len(shape)-2], shape[len(shape)-1]
	for _, n := range shape[:len(shape)-2] {
		c.planes *= n
	}
	if !fits(channels) {
		return fault.Value.Errorf("conv2d: expected a filter for each of the %d channels of x, of shape %s, got weight of shape %s",
			channels, tensor.FormatShape(c.x.Shape), tensor.FormatShape(c.weight.Shape))
	}
	if perChannel {
		c.filters = channels
	}
	return nil
}

// readTaps converts host weights. Filters that are all the same become one, which takes fewer registers.
func (c *conv) readTaps() error {
	const maxTaps = 1 << 28
	if c.weight.Len() > maxTaps {
		return fault.Value.Errorf("conv2d: weight has %d elements; the limit on the host is %d", c.weight.Len(), maxTaps)
	}
	c.taps = make([]float32, c.weight.Len())
	err := dispatch.OnHost(context.Background(), "conv2d", c.weight, func(dense *tensor.Tensor) error {
		tensor.Load(c.taps, dense.Ptr, dense.DType)
		return nil
	})
	if n := c.kh * c.kw; c.filters > 1 && slices.Equal(c.taps[n:], c.taps[:len(c.taps)-n]) {
		c.taps, c.filters = c.taps[:n], 1
	}
	return err
}

func (c *conv) run(ctx context.Context) error {
	taps := c.kh * c.kw
	if c.factors != nil {
		taps = c.kh + c.kw
	}
	c.Count(2*float64(taps)*float64(c.x.Len()), float64(2*c.x.Bytes()+c.weight.Bytes()))
	if c.x.Len() == 0 {
		return nil
	}
	return c.Target.Run(ctx, c.Operands, func() error {
		if c.GPU == nil {
			return c.onCPU(ctx)
		}
		return c.rung.launch(c)
	})
}
