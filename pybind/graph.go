package pybind

import (
	"context"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/graph"
	"gogpu/gogpu/graph/files"
)

// graphSlot is a handle's graph.
type graphSlot struct {
	closing[*graph.Graph]
	names files.Names // until Python takes them
}

func keepGraph() (Handle, *graphSlot) {
	s := &graphSlot{}
	return keep(s, s.release), s
}

func lookUpGraph(op string, h Handle) (*graph.Graph, error) {
	s, err := lookUp[*graphSlot](h)
	if err != nil {
		return nil, fault.Value.Errorf("%s: the graph has been closed", op)
	}
	return s.object, nil
}

// GraphFromEdges builds a graph. A negative number of nodes stands for as many as the edges need.
func GraphFromEdges(op string, src, dst, weights *Value, nodes int64, directed bool, duplicates string, signed, mirrored bool,
	placement []int64,
) (Handle, Pending, error) {
	o, err := arrays(op, named{"src", src}, named{"dst", dst}, optional("weights", weights))
	if err != nil {
		return 0, 0, err
	}
	detach(o)
	options := graph.Options{Nodes: nodes, Directed: directed, Duplicates: duplicates, Signed: signed, Mirrored: mirrored}
	b, err := graph.FromEdges(op, request(placement), &o[0], &o[1], given(&o[2]), options)
	if err != nil {
		return 0, 0, err
	}
	h, slot := keepGraph()
	return h, background(&b.Target, b.Operands, func(ctx context.Context) error { return slot.fill(b.Build(ctx)) }), nil
}

// GraphFacts are what Python's Graph shows.
type GraphFacts struct {
	Nodes, Edges, Device         int64
	Directed, Weighted, Portable bool
}

// DescribeGraph returns a graph's facts.
func DescribeGraph(h Handle) (GraphFacts, error) {
	g, err := lookUpGraph("Graph", h)
	if err != nil {
		return GraphFacts{}, err
	}
	return GraphFacts{g.Nodes, g.Edges, int64(g.Device), g.Directed, g.Weighted, g.Portable}, nil
}

// GraphTo copies a graph to a device.
func GraphTo(h Handle, placement []int64) (Handle, Pending, error) {
	g, err := lookUpGraph("to", h)
	if err != nil {
		return 0, 0, err
	}
	t, err := dispatch.Place("to", request(placement), nil)
	if err != nil {
		return 0, 0, err
	}
	moved, slot := keepGraph()
	return moved, job(func(ctx context.Context) error { return slot.fill(g.To(ctx, &t)) }), nil
}

// onGraph runs what plan makes of a graph and some arrays, as a job, since the first use of a view builds it.
func onGraph(op string, h Handle, plan func(*graph.Graph, []dispatch.Operand) (*dispatch.Call, error), params ...named) (Pending, error) {
	g, err := lookUpGraph(op, h)
	if err != nil {
		return 0, err
	}
	o, err := arrays(op, params...)
	if err != nil {
		return 0, err
	}
	detach(o)
	c, err := plan(g, o)
	if err != nil {
		return 0, err
	}
	return background(&c.Target, c.Operands, c.Run), nil
}

// GraphEdges lists a graph's arcs.
func GraphEdges(h Handle, src, dst, weights *Value, placement []int64) (Pending, error) {
	return onGraph("edges", h, func(g *graph.Graph, o []dispatch.Operand) (*dispatch.Call, error) {
		return g.PlanEdges(request(placement), &o[0], &o[1], given(&o[2]))
	}, named{"src", src}, named{"dst", dst}, optional("weights", weights))
}

// GraphDegrees counts each vertex's arcs, in a graph.Direction.
func GraphDegrees(h Handle, direction int64, out *Value, placement []int64) (Pending, error) {
	return onGraph("degrees", h, func(g *graph.Graph, o []dispatch.Operand) (*dispatch.Call, error) {
		return g.PlanDegrees(request(placement), graph.Direction(direction), &o[0])
	}, named{"out", out})
}
