package ops

import (
	"context"

	"gogpu/gogpu/device"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// The most products in a list, and the most streams for them.
const (
	MaxProducts = 1024
	MaxStreams  = 32
)

// PlanProducts plans independent products of any sizes. On a GPU they share several streams, and to the caller's
// stream they are one step.
func PlanProducts(r dispatch.Request, products []Product, streams int) (*dispatch.Call, error) {
	if len(products) == 0 || len(products) > MaxProducts {
		return nil, fault.Value.Errorf("matmul: expected lists of 1 to %d arrays, got %d", MaxProducts, len(products))
	}
	if streams < 1 || streams > MaxStreams {
		return nil, fault.Value.Errorf("matmul: expected streams to be from 1 to %d, got %d", MaxStreams, streams)
	}
	if err := checkIndependent(products); err != nil {
		return nil, err
	}
	c, plans := &dispatch.Call{}, make([]*gemm, len(products))
	var spare int64
	for i, p := range products {
		g, err := planGemm(r, p)
		if err != nil {
			return nil, err
		}
		plans[i], c.Operands, spare = g, append(c.Operands, g.Operands...), spare+g.SpareBytes
	}
	var err error
	if c.Target, err = dispatch.Place("matmul", r, c.Operands); err != nil {
		return nil, err
	}
	c.SpareBytes = spare
	c.Run = func(ctx context.Context) error {
		costs := make([]float64, len(plans))
		for i, g := range plans {
			g.count(&c.Target)
			costs[i] = float64(g.Out.Len()) * float64(g.k+1)
		}
		return c.Target.Run(ctx, c.Operands, func() error {
			next := c.Spare
			for _, g := range plans {
				g.Spare, next = next, next+uintptr(g.SpareBytes)
			}
			return c.Spread(costs, streams, func(i int, stream device.Stream) error {
				if plans[i].Stream = stream; plans[i].Out.Len() == 0 {
					return nil
				}
				return plans[i].compute(ctx)
			})
		})
	}
	return c, nil
}

// checkIndependent requires one device, and results that touch no other product's arrays.
func checkIndependent(products []Product) error {
	first := products[0].A
	for i, p := range products {
		if p.A.Device != first.Device {
			return fault.Value.Errorf("matmul: expected arrays on one device, got %s on %s and %s on %s",
				first.Name, tensor.DeviceName(first.Device), p.A.Name, tensor.DeviceName(p.A.Device))
		}
		p.A.Strided, p.B.Strided = true, true
		for _, q := range products[:i] {
			// A copy makes a strided result safe from inputs, but not from another result.
			if p.Out.MayOverlap(&q.Out.Tensor) {
				return fault.Value.Errorf("matmul: %s overlaps %s, or interleaves with it", p.Out.Name, q.Out.Name)
			}
			for _, pair := range [...][2]*dispatch.Operand{{p.Out, q.A}, {p.Out, q.B}, {q.Out, p.A}, {q.Out, p.B}} {
				if err := dispatch.CheckOverlap("matmul", pair[0], pair[1], false); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
