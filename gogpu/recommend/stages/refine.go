package stages

import (
	"context"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/graph/geometry"
	"gogpu/gogpu/tensor"
)

// A step takes an item at most a quarter of the way to its neighbours. So it stays in the encoder's space, near its own
// text, and a text query needs no refining.
const (
	refineSteps = 2
	refineRate  = 0.25
	// Neighbours with a cosine above this attract, and the others repel.
	neutralCosine = 0.3
)

// Refine moves the rows of a dense host matrix along their semantic forces. They have unit length before and after.
func Refine(ctx context.Context, device int, vectors tensor.Tensor, n *Neighbors) error {
	s := begin(ctx, device)
	defer s.end()
	dim := vectors.Shape[1]
	forces := lend(s, make([]byte, vectors.Bytes()), vectors.DType, vectors.Shape...).Tensor
	for range refineSteps {
		rows, similarities := lend(s, n.Rows, tensor.Int32, n.Items, n.K), lend(s, n.Similarities, tensor.Float32, n.Items, n.K)
		thresholds := geometry.Thresholds{Attract: neutralCosine, Repel: neutralCosine}
		if err := s.run(geometry.PlanForces(s.request, array(vectors), rows, similarities, array(forces), thresholds, "")); err != nil {
			return err
		}
		err := cpu.Chunks(ctx, n.Items, 256, func(start, end int64) {
			x, force := make([]float64, dim), make([]float64, dim)
			for row := start; row < end; row++ {
				tensor.Load(x, vectors.At(row*dim), vectors.DType)
				tensor.Load(force, forces.At(row*dim), vectors.DType)
				rate := refineRate / max(1, n.strength(row))
				for i := range x {
					x[i] += rate * force[i]
				}
				cpu.ToUnitLength(x)
				tensor.Store(vectors.At(row*dim), vectors.DType, x)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// strength is the sum of the sizes of the factors in a row's force.
func (n *Neighbors) strength(row int64) (sum float64) {
	for at := row * n.K; at < (row+1)*n.K && n.Rows[at] >= 0; at++ {
		excess := float64(n.Similarities[at]) - neutralCosine
		sum += max(excess, -excess/2)
	}
	return sum
}
