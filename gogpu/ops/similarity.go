package ops

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// The order is that of METRIC in kernels/similarity/pair.cuh.
const (
	metricCosine = iota
	metricIP
	metricL2
)

var metrics = []string{"cosine", "ip", "l2"}

// Scoring is the options of similarity. Empty names choose the defaults, but for the metric.
type Scoring struct {
	Metric, Precision, Variant string
	// With HasThreshold, a cosine or inner product below Threshold becomes 0, and a distance above it infinite.
	Threshold    float64
	HasThreshold bool
}

// similarity is one problem: m queries against n vectors.
type similarity struct {
	lineCall
	queries, vectors, out *dispatch.Operand
	m, n, dim             int64
	metric                int
	threshold             float32
	tf32                  bool
	similarityLaunch
}

// PlanSimilarity plans the float32 score of each query against each vector. Rows run along the last axes, and out has
// the other axes of queries and then those of vectors.
func PlanSimilarity(r dispatch.Request, queries, vectors, out *dispatch.Operand, o Scoring) (*dispatch.Call, error) {
	const op = "similarity"
	s := &similarity{queries: queries, vectors: vectors, out: out}
	if err := s.readArrays(op); err != nil {
		return nil, err
	}
	if err := s.readOptions(op, o); err != nil {
		return nil, err
	}
	s.reads(queries, vectors)
	s.writes(out)
	s.Run = s.run
	if err := s.place(op, r); err != nil {
		return nil, err
	}
	return &s.Call, s.planGPU(o.Variant)
}

func (s *similarity) readArrays(op string) error {
	dtype, q, v := s.queries.DType, s.queries.Shape, s.vectors.Shape
	if dtype != s.vectors.DType || dtype != tensor.Float32 && dtype != tensor.Float16 && dtype != tensor.BFloat16 {
		return fault.Type.Errorf("%s: expected queries and vectors to be both float32, both float16 or both bfloat16, got %s and %s", op, dtype, s.vectors.DType)
	}
	refuse := func(expected string) error {
		return fault.Value.Errorf("%s: expected %s, got queries of shape %s and vectors of shape %s", op, expected, tensor.FormatShape(q), tensor.FormatShape(v))
	}
	if len(q) == 0 || len(v) == 0 || q[len(q)-1] != v[len(v)-1] {
		return refuse("shapes (…, dim) and (…, dim), with one dim")
	}
	s.m, s.n, s.dim = linesOf(q, len(q)-1, len(q)).outer, linesOf(v, len(v)-1, len(v)).outer, q[len(q)-1]
	if max(s.m, s.n, s.dim) > MaxMatrixSide {
		return refuse("at most 2,000,000,000 rows and columns")
	}
	return dispatch.CheckResult(op, s.out, tensor.Float32, slices.Concat(q[:len(q)-1], v[:len(v)-1]))
}

func (s *similarity) readOptions(op string, o Scoring) (err error) {
	if s.metric, err = dispatch.Choose(op, "metric", o.Metric, metrics); err != nil {
		return err
	}
	if _, err := dispatch.Choose(op, "precision", cmp.Or(o.Precision, "float32"), precisions); err != nil {
		return err
	}
	s.tf32 = o.Precision == "tf32" && s.queries.DType == tensor.Float32
	switch {
	case o.HasThreshold && math.IsNaN(o.Threshold):
		return fault.Value.Errorf("%s: expected a number or None for threshold, got NaN", op)
	case o.HasThreshold:
		s.threshold = float32(o.Threshold)
	case s.metric == metricL2:
		s.threshold = float32(math.Inf(1))
	default:
		s.threshold = float32(math.Inf(-1))
	}
	return nil
}

func (s *similarity) run(ctx context.Context) error {
	if s.GPU != nil {
		if s.Precision = s.queries.DType.String(); s.tf32 {
			s.Precision = "tf32"
		}
	}
	s.Count(2*float64(s.out.Len())*float64(s.dim), float64(s.queries.Bytes()+s.vectors.Bytes()+s.out.Bytes()))
	if s.out.Len() == 0 {
		return nil
	}
	return s.Target.Run(ctx, s.Operands, func() error {
		if s.GPU == nil {
			return s.onCPU(ctx)
		}
		return s.launch()
	})
}
