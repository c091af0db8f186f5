package pybind

import (
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/graph/geometry"
)

// onArrays submits what plan makes of some arrays, of which the last is the result. The result is as for submitOp.
func onArrays(op string, workspace *Value, plan func(o []dispatch.Operand) (*dispatch.Call, error), params ...named) (int64, Pending, error) {
	o, err := arrays(op, params...)
	if err != nil {
		return 0, 0, err
	}
	call, err := plan(o)
	if err != nil {
		return 0, 0, err
	}
	return submitOp(call, o, params[len(params)-1].value, workspace)
}

// SemanticForces writes the force on each embedding. The result is as for submitOp.
func SemanticForces(workspace, embeddings, neighbors, similarities, out *Value, attract, repel float64, variant string,
	placement []int64,
) (int64, Pending, error) {
	return onArrays("semantic_forces", workspace, func(o []dispatch.Operand) (*dispatch.Call, error) {
		return geometry.PlanForces(request(placement), &o[0], &o[1], &o[2], &o[3], geometry.Thresholds{Attract: attract, Repel: repel}, variant)
	}, named{"embeddings", embeddings}, named{"neighbors", neighbors}, named{"similarities", similarities}, named{"out", out})
}

// LorentzDistance writes the distances between points. The result is as for submitOp.
func LorentzDistance(workspace, x, y, out *Value, placement []int64) (int64, Pending, error) {
	return onArrays("lorentz_distance", workspace, func(o []dispatch.Operand) (*dispatch.Call, error) {
		return geometry.PlanDistance(request(placement), &o[0], &o[1], &o[2])
	}, named{"x", x}, named{"y", y}, named{"out", out})
}

// LorentzDistanceBackward writes the gradients of the points to new arrays. The result is as for submitOp.
func LorentzDistanceBackward(workspace, x, y, grad, dx, dy *Value, placement []int64) (int64, Pending, error) {
	return onArrays("lorentz_distance_backward", workspace, func(o []dispatch.Operand) (*dispatch.Call, error) {
		return geometry.PlanDistanceBackward(request(placement), &o[2], &o[0], &o[1], &o[3], &o[4])
	}, named{"x", x}, named{"y", y}, named{"grad", grad}, named{"dx", dx}, named{"dy", dy})
}

// HyperboloidMap maps points onto the hyperboloid or off it, or with grad writes their gradient. The result is as for submitOp.
func HyperboloidMap(workspace, x, grad, out *Value, chart string, onto bool, placement []int64) (int64, Pending, error) {
	m, err := geometry.ChooseMap(chart, onto)
	if err != nil {
		return 0, 0, err
	}
	return onArrays(m.String(), workspace, func(o []dispatch.Operand) (*dispatch.Call, error) {
		return geometry.PlanMap(request(placement), m, &o[0], given(&o[1]), &o[2])
	}, named{"x", x}, optional("grad", grad), named{"out", out})
}

// OntologyPenalty writes each row's penalty, and if gradient is a new array, that too. The result is as for submitOp.
func OntologyPenalty(workspace, coords, parents, levels, weights, grad, gradient, out *Value, placement []int64) (int64, Pending, error) {
	return onArrays("ontology_penalty", workspace, func(o []dispatch.Operand) (*dispatch.Call, error) {
		tree := geometry.Ontology{Coords: &o[0], Parents: &o[1], Levels: &o[2], Weights: given(&o[3])}
		return geometry.PlanPenalty(request(placement), tree, &o[6], given(&o[4]), given(&o[5]))
	}, named{"coords", coords}, named{"parents", parents}, named{"levels", levels}, optional("level_weights", weights),
		optional("grad", grad), optional("gradient", gradient), named{"out", out})
}
