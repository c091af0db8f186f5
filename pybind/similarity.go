package pybind

import "gogpu/gogpu/ops"

// Similarity writes the score of each query against each vector to out. threshold holds one number, or none. The
// result is as for submitOp.
func Similarity(queries, vectors, out, workspace *Value, metric string, threshold []float64, precision, variant string, placement []int64) (int64, Pending, error) {
	o, err := arrays("similarity", named{"queries", queries}, named{"vectors", vectors}, named{"out", out})
	if err != nil {
		return 0, 0, err
	}
	scoring := ops.Scoring{Metric: metric, Precision: precision, Variant: variant}
	if len(threshold) > 0 {
		scoring.Threshold, scoring.HasThreshold = threshold[0], true
	}
	call, err := ops.PlanSimilarity(request(placement), &o[0], &o[1], &o[2], scoring)
	if err != nil {
		return 0, 0, err
	}
	return submitOp(call, o, out, workspace)
}

// Topk writes the k best of x along an axis to values, and their places to indices. The result is as for submitOp.
func Topk(x, values, indices, workspace *Value, k, axis int64, largest bool, variant string, placement []int64) (int64, Pending, error) {
	o, err := arrays("topk", named{"x", x}, named{"out[0]", values}, named{"out[1]", indices})
	if err != nil {
		return 0, 0, err
	}
	call, err := ops.PlanTopK(request(placement), &o[0], &o[1], &o[2], k, axis, largest, variant)
	if err != nil {
		return 0, 0, err
	}
	indices.Flags |= flagWritten
	return submitOp(call, o, values, workspace)
}
