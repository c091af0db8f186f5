package geometry

import (
	"cmp"
	"context"
	"math"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Thresholds are the similarities above which neighbours attract, and below which they repel.
type Thresholds struct{ Attract, Repel float64 }

// The variants.
const gather, waves = "gather", "waves"

type forces struct {
	call
	Thresholds
	embeddings, neighbors, similarities, out *dispatch.Operand
	rows, width, count                       int64
	choose                                   bool  // between the variants, by the links
	lists, lengths                           int64 // offsets from Spare, or 0 unless the rows may go in waves
}

// PlanForces plans out[i] = Σₖ m(similarities[i, k]) × (embeddings[neighbors[i, k]] − embeddings[i]), where m(s) is
// s − Attract above Attract, (s − Repel) / 2 below Repel, and 0 between. A neighbour of -1 is skipped.
func PlanForces(r dispatch.Request, embeddings, neighbors, similarities, out *dispatch.Operand, t Thresholds, variant string) (_ *dispatch.Call, err error) {
	const op = "semantic_forces"
	f := &forces{Thresholds: t, embeddings: embeddings, neighbors: neighbors, similarities: similarities, out: out}
	if f.rows, f.width, err = table(op, embeddings, allFloats); err != nil {
		return nil, err
	}
	if len(neighbors.Shape) != 2 || neighbors.Shape[0] != f.rows {
		return nil, fault.Value.Errorf("%s: expected neighbors to have shape (%d, k), a row for each embedding, got %s",
			op, f.rows, tensor.FormatShape(neighbors.Shape))
	}
	if err := cmp.Or(require(op, neighbors, integerTypes, nil), require(op, similarities, allFloats, neighbors.Shape),
		dispatch.CheckOut(op, out, embeddings)); err != nil {
		return nil, err
	}
	if !(t.Repel <= t.Attract) || math.IsInf(t.Attract-t.Repel, 0) || math.IsInf(t.Repel, 0) {
		return nil, fault.Value.Errorf("%s: expected finite thresholds with repel ≤ attract, got repel=%v and attract=%v", op, t.Repel, t.Attract)
	}
	f.count = neighbors.Shape[1]
	f.flops = 3 * f.count * embeddings.Len()
	if variant != "" {
		if _, err := dispatch.Choose(op, "variant", variant, []string{gather, waves}); err != nil {
			return nil, err
		}
	}
	if err := f.plan(op, r, f, f.rows, []*dispatch.Operand{embeddings, neighbors, similarities}, []*dispatch.Operand{out}); err != nil {
		return nil, err
	}
	if embeddings.DType == tensor.Float64 {
		f.Precision = "float64"
	}
	if f.GPU != nil {
		err = f.reserve(variant)
	}
	return &f.Call, err
}

func (f *forces) onCPU(ctx context.Context) error {
	// The thresholds are compared in the similarities' own type, so that a stored 0.8 is not above 0.8.
	format := f.similarities.DType.Format()
	above, below := format.Decode(format.Encode(f.Attract)), format.Decode(format.Encode(f.Repel))
	return forRows(ctx, f.rows, (f.count+1)*(f.width+8), func(start, end int64) {
		own, other, sums := make([]float64, f.width), make([]float64, f.width), make([]float64, f.width)
		for row := start; row < end; row++ {
			loadRow(own, f.embeddings, row)
			clear(sums)
			for at := row * f.count; at < (row+1)*f.count; at++ {
				neighbor, s, m := integerAt(f.neighbors, at), floatAt(f.similarities, at), 0.0
				switch {
				case neighbor == -1:
					continue
				case neighbor < 0 || neighbor >= f.rows || math.IsNaN(s*0):
					f.refuse(at)
					return
				case s > above:
					m = s - f.Attract
				case s < below:
					m = -0.5 * (f.Repel - s)
				default:
					continue
				}
				for i, value := range loadRow(other, f.embeddings, neighbor) {
					sums[i] += m * (value - own[i])
				}
			}
			storeRow(f.out, row, sums...)
		}
	})
}

func (f *forces) explain(ctx context.Context, at int64) error {
	neighbor, err := f.integer(ctx, f.neighbors, at)
	if neighbor < 0 || neighbor >= f.rows {
		return cmp.Or(err, f.expected(ctx, f.neighbors, at, indexOrNone(f.rows)))
	}
	return cmp.Or(err, f.expected(ctx, f.similarities, at, "finite"))
}
