package pybind

import (
	"context"
	"fmt"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/graph"
	"gogpu/gogpu/tensor"
)

func partitionOf(h Handle) (*graph.Partition, bool) {
	slot, err := lookUp[*closing[*graph.Partition]](h)
	if err != nil {
		return nil, false
	}
	return slot.object, true
}

func lookUpPartition(op string, h Handle) (*graph.Partition, error) {
	p, ok := partitionOf(h)
	if !ok {
		return nil, fault.Value.Errorf("%s: the graph has been closed", op)
	}
	return p, nil
}

// vector views a dense host array that Python made.
func vector[T any](v *Value) []T { return tensor.Slice[T](uintptr(v.Ptr), v.Shape[0]) }

// PartitionNew copies a graph to the host, to be shared among devices by PartitionAssign.
func PartitionNew(h Handle, devices []int64) (Handle, Pending, error) {
	g, err := lookUpGraph("Partition", h)
	if err != nil {
		return 0, 0, err
	}
	slot, list := &closing[*graph.Partition]{}, deviceList(devices)
	return keep(slot, slot.release), job(func(ctx context.Context) error { return slot.fill(graph.NewPartition(ctx, g, list)) }), nil
}

// PartitionUndirected fills arrays of int64 for METIS.
func PartitionUndirected(h Handle, offsets, targets, weights *Value) (Pending, error) {
	p, err := lookUpPartition("Partition", h)
	if err != nil {
		return 0, err
	}
	o, t, w := vector[int64](offsets), vector[int64](targets), vector[int64](weights)
	return job(func(ctx context.Context) error { return p.Undirected(ctx, o, t, w) }), nil
}

// PartitionAssign takes each vertex's part from an array of int32, which with `ranges` it fills first.
func PartitionAssign(h Handle, owners *Value, ranges bool) (Pending, error) {
	p, err := lookUpPartition("Partition", h)
	if err != nil {
		return 0, err
	}
	parts := vector[int32](owners)
	return job(func(ctx context.Context) error { return p.Assign(ctx, parts, ranges) }), nil
}

// PartitionFacts describes each part.
func PartitionFacts(h Handle) ([]graph.PartFacts, error) {
	p, err := lookUpPartition("Partition", h)
	if err != nil {
		return nil, err
	}
	return p.Facts, nil
}

// onPartition runs what plan makes of some arrays, as a job.
func onPartition(op string, out *Value, plan func([]dispatch.Operand) (*dispatch.Call, error), params ...named) (Pending, error) {
	o, err := arrays(op, params...)
	if err != nil {
		return 0, err
	}
	detach(o)
	c, err := plan(o)
	if err != nil {
		return 0, err
	}
	out.Flags |= flagWritten
	return background(&c.Target, c.Operands, c.Run), nil
}

// PartitionAggregate is Aggregate for a partition.
func PartitionAggregate(h Handle, x, out *Value, reduce string, placement []int64) (Pending, error) {
	p, err := lookUpPartition("aggregate", h)
	if err != nil {
		return 0, err
	}
	return onPartition("aggregate", out, func(o []dispatch.Operand) (*dispatch.Call, error) {
		return p.PlanAggregate(request(placement), &o[0], &o[1], reduce)
	}, named{"x", x}, named{"out", out})
}

// PartitionAggregateParts is the same, with arrays for each part.
func PartitionAggregateParts(h Handle, xs, outs []Value, reduce string, placement []int64) (Pending, error) {
	p, err := lookUpPartition("aggregate", h)
	if err != nil {
		return 0, err
	}
	var params []named
	for i := range xs {
		params = append(params, named{fmt.Sprintf("x[%d]", i), &xs[i]})
	}
	for i := range outs {
		params, outs[i].Flags = append(params, named{fmt.Sprintf("out[%d]", i), &outs[i]}), outs[i].Flags|flagWritten
	}
	o, err := arrays("aggregate", params...)
	if err != nil {
		return 0, err
	}
	detach(o)
	r, count := request(placement), len(xs)
	return job(func(ctx context.Context) error { return p.AggregateParts(ctx, r, o[:count], o[count:], reduce) }), nil
}
