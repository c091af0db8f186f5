package ops

import (
	"context"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

var foldEdges = convKernel("fold_edges")

func convKernel(name string) *dispatch.Builtin[convKey] {
	return &dispatch.Builtin[convKey]{File: "conv2d/" + name + ".cu", Entry: "conv2d_" + name, Defines: convKey.defines}
}

// convBackward is the forward problem with a flipped filter, and grad as its image. That is all for zero and circular
// borders. With the others, pixels near an edge also stand for places outside, and are computed again.
type convBackward struct {
	conv
	edges int // the border, where conv's is zero in its place
}

// PlanConv2dBackwardX plans the gradient of conv2d's image.
func PlanConv2dBackwardX(r dispatch.Request, grad, weight, out *dispatch.Operand, o Conv2dOptions) (*dispatch.Call, error) {
	c := &convBackward{conv: conv{x: grad, weight: weight, out: out, flipped: true, operands: [3]*dispatch.Operand{grad, weight, out}}}
	c.Operands, c.Run = c.operands[:], c.run
	err := placeAlike("conv2d_backward_x", r, &c.Call, grad, out)
	if err == nil {
		err = c.readProblem(o)
	}
	if err == nil && c.GPU == nil {
		err = c.readTaps()
	}
	if err != nil {
		return nil, err
	}
	for filter := range slices.Chunk(c.taps, c.kh*c.kw) {
		slices.Reverse(filter)
	}
	if c.border == borderReplicate || c.border == borderReflect {
		c.edges, c.border = c.border, borderZero
	}
	return &c.Call, c.chooseRung("")
}

// frame counts the rows or columns, at both ends together, that may stand for places outside.
func (c *convBackward) frame(taps int, n int64) int64 {
	switch {
	case taps == 1 || c.edges == borderZero:
		return 0
	case c.edges == borderReplicate:
		return min(2, n)
	}
	return min(int64(taps/2+1)*2, n)
}

func (c *convBackward) run(ctx context.Context) error {
	c.Count(2*float64(c.kh*c.kw)*float64(c.x.Len()), float64(2*c.x.Bytes()+c.weight.Bytes()))
	if c.x.Len() == 0 {
		return nil
	}
	rows, columns := c.frame(c.kh, c.height), c.frame(c.kw, c.width)
	pixels := rows*c.width + (c.height-rows)*columns
	return c.Target.Run(ctx, c.Operands, func() error {
		if c.GPU == nil {
			if err := c.onCPU(ctx); err != nil || pixels == 0 {
				return err
			}
			return c.foldOnCPU(ctx, rows, columns)
		}
		if err := c.rung.launch(&c.conv); err != nil || pixels == 0 {
			return err
		}
		k := c.key()
		k.flipped = false
		config := cuda.Config{Grid: cuda.Dim{dispatch.CeilDiv(pixels*c.step, 128), min(c.planes, maxGridYZ), 1}, Block: cuda.Dim{128, 1, 1}}
		return foldEdges.Launch(&c.Target, k, config, int64(c.x.Ptr), int64(c.weight.Ptr), int64(c.out.Ptr),
			c.planes, c.height, c.width, c.step, c.filters, int64(c.edges), rows, columns)
	})
}

// reader is an output, along one axis, and the tap of the flipped filter with which it read a pixel.
type reader struct{ output, tap int64 }

func (c *convBackward) readers(i, n int64, side int) (found []reader) {
	taps := int64(side)
	for output := max(0, i-taps); output < min(n, i+taps); output++ {
		for tap := range taps {
			if inside(output+tap-taps/2, n, c.edges) == i {
				found = append(found, reader{output, taps - 1 - tap})
			}
		}
	}
	return found
}

func (c *convBackward) foldOnCPU(ctx context.Context, rows, columns int64) error {
	within := func(i, frame, n int64) bool { return i >= frame/2 && i < n-frame+frame/2 }
	return cpu.Chunks(ctx, c.planes*c.height, 16, func(start, end int64) {
		sums, grad := make([]float64, c.step), make([]float64, c.step)
		for line := start; line < end; line++ {
			plane, row := line/c.height, line%c.height
			down := c.readers(row, c.height, c.kh)
			for column := range c.width {
				if within(row, rows, c.height) && within(column, columns, c.width) {
					continue
				}
				clear(sums)
				for _, x := range c.readers(column, c.width, c.kw) {
					for _, y := range down {
						tensor.Load(grad, c.address(&c.x.Tensor, plane, y.output, x.output), c.x.DType)
						for channel, g := range grad {
							sums[channel] += g * float64(c.filterOf(c.taps, c.kh*c.kw, plane, int64(channel))[y.tap*int64(c.kw)+x.tap])
						}
					}
				}
				tensor.Store(c.address(&c.out.Tensor, plane, row, column), c.out.DType, sums)
			}
		}
	})
}
