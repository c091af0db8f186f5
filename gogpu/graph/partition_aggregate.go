package graph

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"gogpu/gogpu/device"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

const aggregateOp = "aggregate"

// PlanAggregate is that of a graph. The arrays may be on the host or any one GPU, and the call waits for the parts.
func (p *Partition) PlanAggregate(r dispatch.Request, x, out *dispatch.Operand, reduce string) (_ *dispatch.Call, err error) {
	a := &aggregation{g: p.host, in: x, out: out}
	if err := a.checkAll(aggregateOp, reduce); err != nil {
		return nil, err
	}
	a.Run = func(ctx context.Context) error {
		return p.host.Run(ctx, &a.Target, a.Operands, func() error {
			if x.Len() == 0 {
				return nil
			}
			return p.employ(ctx, &a.Target, nil, purpose{}, func(c *crew) error { return c.aggregateWhole(x, out, reduce) })
		})
	}
	a.Target, err = p.place(aggregateOp, r, a.Operands)
	return &a.Call, err
}

func (c *crew) aggregateWhole(x, out *dispatch.Operand, reduce string) error {
	rowBytes := x.Bytes() / c.host.Nodes
	features, err := c.room(x.Ptr, rowBytes)
	if err != nil {
		return err
	}
	results, err := c.room(out.Ptr, rowBytes)
	if err != nil {
		return err
	}
	if err := features.deal(); err != nil {
		return err
	}
	if err := c.aggregate(features.rows, results.rows, x.DType, rowBytes, reduce); err != nil {
		return err
	}
	return results.collect()
}

// AggregateParts takes an array for each part, with the rows of its vertices, on its device or the host.
// So only the ghosts' rows travel. It waits for the parts.
func (p *Partition) AggregateParts(ctx context.Context, r dispatch.Request, xs, outs []dispatch.Operand, reduce string) error {
	if len(xs) != len(p.devices) || len(outs) != len(xs) {
		return fault.Value.Errorf("%s: expected an array for each of the %d parts, got %d in x and %d in out", aggregateOp, len(p.devices), len(xs), len(outs))
	}
	targets, operands := make([]dispatch.Target, len(xs)), make([][]*dispatch.Operand, len(xs))
	for part, d := range p.devices {
		a := &aggregation{g: &Graph{Nodes: p.Facts[part].Vertices}, in: &xs[part], out: &outs[part]}
		a.in.Name, a.out.Name = fmt.Sprintf("x[%d]", part), fmt.Sprintf("out[%d]", part)
		if err := a.checkPart(xs[:part], outs, reduce, d.Index()); err != nil {
			return err
		}
		own := r
		own.Device, own.HasStream = d.Index(), r.HasStream && r.StreamDevice == d.Index()
		t, err := dispatch.Place(aggregateOp, own, a.Operands)
		if err == nil {
			err = refuseCaptureOfParts(&t)
		}
		if targets[part], operands[part] = t, a.Operands; err != nil {
			return err
		}
	}
	var staged func(part int) error
	staged = func(part int) error {
		if part < len(xs) {
			t := &targets[part]
			err := t.Run(ctx, operands[part], func() error { return staged(part + 1) })
			return cmp.Or(err, device.Drain(context.WithoutCancel(ctx), t.Device, t.Stream)) // a strided out has yet to be written
		}
		return p.employ(ctx, Host(aggregateOp), targets, purpose{}, func(c *crew) error {
			var rows, results []uintptr
			var rowBytes int64
			for _, h := range c.hands {
				rows, results, rowBytes = append(rows, xs[h.part].Ptr), append(results, outs[h.part].Ptr), xs[h.part].Bytes()/h.Nodes
			}
			if rowBytes == 0 {
				return nil
			}
			return c.aggregate(rows, results, xs[0].DType, rowBytes, reduce)
		})
	}
	return p.host.Run(ctx, Host(aggregateOp), nil, func() error { return staged(0) })
}

func (a *aggregation) checkPart(earlier, outs []dispatch.Operand, reduce string, index int) error {
	x := a.in
	if len(x.Shape) == 0 || x.Shape[0] != a.g.Nodes {
		return fault.Value.Errorf("%s: expected %s to have a row for each of its part's %d vertices, got shape %s",
			aggregateOp, x.Name, a.g.Nodes, tensor.FormatShape(x.Shape))
	}
	if err := a.checkAll(aggregateOp, reduce); err != nil {
		return err
	}
	if len(earlier) > 0 && (x.DType != earlier[0].DType || !slices.Equal(x.Shape[1:], earlier[0].Shape[1:])) {
		return fault.Value.Errorf("%s: expected %s to have rows like those of x[0], which is %s of shape %s, got %s of shape %s",
			aggregateOp, x.Name, earlier[0].DType, tensor.FormatShape(earlier[0].Shape), x.DType, tensor.FormatShape(x.Shape))
	}
	for _, o := range a.Operands {
		if o.Device != tensor.Host && o.Device != index {
			return fault.Value.Errorf("%s: expected %s on its part's device, %s, got one on %s",
				aggregateOp, o.Name, tensor.DeviceName(index), tensor.DeviceName(o.Device))
		}
	}
	for i := range outs {
		err := dispatch.CheckOverlap(aggregateOp, &outs[i], x, false)
		if err == nil && i < len(earlier) && dispatch.CheckOverlap(aggregateOp, a.out, &outs[i], false) != nil {
			err = fault.Value.Errorf("%s: expected an array of its own for each part, but %s overlaps %s", aggregateOp, a.out.Name, outs[i].Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// aggregate takes each hand's dense rows, on its device.
func (c *crew) aggregate(rows, results []uintptr, dtype tensor.DType, rowBytes int64, reduce string) (err error) {
	ghosts := make([]uintptr, len(c.hands))
	for i, h := range c.hands {
		if ghosts[i], err = h.memory.take(h.ghosts() * rowBytes); err != nil {
			return err
		}
	}
	transfers, err := c.haunt(rows, ghosts, rowBytes)
	if err != nil {
		return err
	}
	if err := dispatch.Exchange(c.ctx, transfers...); err != nil {
		return err
	}
	for i, h := range c.hands {
		view := func(ptr uintptr) *dispatch.Operand {
			return &dispatch.Operand{Tensor: tensor.Dense(ptr, h.home, dtype, h.Nodes, rowBytes/dtype.Size()), Producer: h.Stream}
		}
		a := &aggregation{g: h.share.Graph, in: view(rows[i]), out: view(results[i]), ghosts: ghosts[i] - uintptr(h.Nodes*rowBytes)}
		r := dispatch.Request{Device: h.home, StreamDevice: h.home, Stream: h.Stream, HasStream: true}
		if err := a.plan(aggregateOp, r, reduce); err != nil {
			return err
		}
		if err := a.run(c.ctx); err != nil {
			return err
		}
	}
	return nil
}
