package pybind

import (
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/graph"
)

// Pagerank writes the ranks of a graph or a partition to out.
// iterations is -1 to go by the tolerance. If seeded, ranking i has the next counts[i] of
// the vertices and their weights.
func Pagerank(
	h Handle, personalization, out *Value, damping float64, iterations int64, tolerance float64, weighted, seeded bool,
	counts, vertices []int64, weights []float64, placement []int64,
) (Pending, error) {
	options := graph.PageRankOptions{Damping: damping, Iterations: iterations, Tolerance: tolerance, Weighted: weighted}
	if seeded {
		seeds := make([]graph.Seed, len(vertices))
		for i := range seeds {
			seeds[i] = graph.Seed{Vertex: vertices[i], Weight: weights[i]}
		}
		options.Seeds = make([][]graph.Seed, len(counts))
		for i, count := range counts {
			options.Seeds[i], seeds = seeds[:count], seeds[count:]
		}
	}
	if p, ok := partitionOf(h); ok {
		return onPartition("pagerank", out, func(o []dispatch.Operand) (*dispatch.Call, error) {
			options.Personalization = given(&o[0])
			return p.PlanPageRank(request(placement), options, &o[1])
		}, optional("personalization", personalization), named{"out", out})
	}
	return onGraph("pagerank", h, func(g *graph.Graph, o []dispatch.Operand) (*dispatch.Call, error) {
		options.Personalization = given(&o[0])
		call, err := graph.PlanPageRank(request(placement), g, options, &o[1])
		if err == nil {
			out.Flags |= flagWritten
		}
		return call, err
	}, optional("personalization", personalization), named{"out", out})
}

// Aggregate writes a reduction of x over each vertex's out-neighbours to out. The result is as for submitOp.
func Aggregate(h Handle, x, out, workspace *Value, reduce string, placement []int64) (int64, Pending, error) {
	g, err := lookUpGraph("aggregate", h)
	if err != nil {
		return 0, 0, err
	}
	o, err := arrays("aggregate", named{"x", x}, named{"out", out})
	if err != nil {
		return 0, 0, err
	}
	call, err := graph.PlanAggregate(request(placement), g, &o[0], &o[1], reduce)
	if err != nil {
		return 0, 0, err
	}
	return submitOp(call, o, out, workspace)
}

// AggregateBackward writes the gradient of aggregate's features to dx. Only "max" needs x and the result y.
// The result is as for submitOp.
func AggregateBackward(h Handle, grad, x, y, dx, workspace *Value, reduce string, placement []int64) (int64, Pending, error) {
	g, err := lookUpGraph("aggregate_backward", h)
	if err != nil {
		return 0, 0, err
	}
	o, err := arrays("aggregate_backward", named{"grad", grad}, optional("x", x), optional("y", y), named{"dx", dx})
	if err != nil {
		return 0, 0, err
	}
	call, err := graph.PlanAggregateBackward(request(placement), g, &o[0], given(&o[1]), given(&o[2]), &o[3], reduce)
	if err != nil {
		return 0, 0, err
	}
	return submitOp(call, o, dx, workspace)
}
