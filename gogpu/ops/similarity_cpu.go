package ops

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// loadRows reads consecutive rows as float64, and for cosine gives them unit length.
func (s *similarity) loadRows(to []float64, from *dispatch.Operand, first, count int64) {
	tensor.Load(to[:count*s.dim], from.At(first*s.dim), from.DType)
	for i := int64(0); i < count && s.metric == metricCosine; i++ {
		cpu.ToUnitLength(to[i*s.dim:][:s.dim])
	}
}

// onCPU gives each task a tile of the result.
func (s *similarity) onCPU(ctx context.Context) error {
	side := min(64, max(1, 2*lineTask/max(1, s.dim)))
	across, scratch := dispatch.CeilDiv(s.n, side), make([][]float64, cpu.Workers())
	return cpu.For(ctx, len(scratch), dispatch.CeilDiv(s.m, side)*across, func(worker int, task int64) error {
		if scratch[worker] == nil {
			scratch[worker] = make([]float64, (2*side+1)*s.dim)
		}
		queries, vectors, difference := scratch[worker], scratch[worker][side*s.dim:], scratch[worker][2*side*s.dim:]
		top, left := task/across*side, task%across*side
		rows, columns := min(side, s.m-top), min(side, s.n-left)
		s.loadRows(queries, s.queries, top, rows)
		s.loadRows(vectors, s.vectors, left, columns)
		for i := range rows {
			out := tensor.Slice[float32](s.out.At((top+i)*s.n+left), columns)
			for j := range columns {
				out[j] = s.score(queries[i*s.dim:][:s.dim], vectors[j*s.dim:][:s.dim], difference)
			}
		}
		return nil
	})
}

func (s *similarity) score(query, vector, difference []float64) float32 {
	if s.metric == metricL2 {
		floats.SubTo(difference, query, vector)
		query, vector = difference, difference
	}
	switch score := float32(floats.Dot(query, vector)); {
	case s.metric == metricL2 && score > s.threshold:
		return float32(math.Inf(1))
	case s.metric != metricL2 && score < s.threshold:
		return 0
	default:
		return score
	}
}
