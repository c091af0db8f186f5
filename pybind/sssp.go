package pybind

import (
	"context"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/graph"
)

// Sssp finds the distances from each source, and if an array is given for them, the predecessors.
func Sssp(h Handle, source, out, predecessors *Value, variant string, placement []int64) (Pending, error) {
	out.Flags |= flagWritten
	return onGraph("sssp", h, func(g *graph.Graph, o []dispatch.Operand) (*dispatch.Call, error) {
		return g.PlanSSSP(request(placement), &o[0], &o[1], given(&o[2]), variant)
	}, named{"source", source}, named{"out", out}, optional("predecessors", predecessors))
}

// TracePath follows predecessors from target back to source. TracedPath has the result.
func TracePath(predecessors *Value, source, target int64) (Handle, Pending, error) {
	o, err := arrays("path", named{"predecessors", predecessors})
	if err != nil {
		return 0, 0, err
	}
	detach(o)
	h, pending := later(func(ctx context.Context) ([]int32, error) { return graph.Path(ctx, &o[0], source, target) })
	return h, pending, nil
}

// TracedPath returns the vertices that TracePath found.
func TracedPath(h Handle) ([]int32, error) { return resultOf[[]int32](h) }

// BuildLandmarks chooses landmarks, and measures their distances.
func BuildLandmarks(h Handle, count, seed int64, placement []int64) (Handle, Pending, error) {
	g, err := lookUpGraph("Landmarks", h)
	if err != nil {
		return 0, 0, err
	}
	t, err := g.Place("Landmarks", request(placement), nil)
	if err != nil {
		return 0, 0, err
	}
	slot := &closing[*graph.Landmarks]{}
	return keep(slot, slot.release), job(func(ctx context.Context) error { return slot.fill(g.Landmarks(ctx, &t, count, uint64(seed))) }), nil
}

func lookUpLandmarks(h Handle) (*graph.Landmarks, error) {
	slot, err := lookUp[*closing[*graph.Landmarks]](h)
	if err != nil {
		return nil, fault.Value.Errorf("the landmarks have been closed")
	}
	return slot.object, nil
}

// LandmarkFacts are what Python's Landmarks shows.
type LandmarkFacts struct {
	Vertices []int32
	Device   int64
}

// DescribeLandmarks returns those facts.
func DescribeLandmarks(h Handle) (LandmarkFacts, error) {
	l, err := lookUpLandmarks(h)
	if err != nil {
		return LandmarkFacts{}, err
	}
	return LandmarkFacts{l.Vertices, int64(l.Device())}, nil
}

// LandmarkBounds bounds the distance from each u to its v.
func LandmarkBounds(h Handle, u, v, lower, upper *Value, placement []int64) (Pending, error) {
	l, err := lookUpLandmarks(h)
	if err != nil {
		return 0, fault.Value.Errorf("bounds: %w", err)
	}
	o, err := arrays("bounds", named{"u", u}, named{"v", v}, named{"lower", lower}, named{"upper", upper})
	if err != nil {
		return 0, err
	}
	detach(o)
	c, err := l.PlanBounds(request(placement), &o[0], &o[1], &o[2], &o[3])
	if err != nil {
		return 0, err
	}
	return background(&c.Target, c.Operands, c.Run), nil
}
