package host

import (
	"math"
	"math/rand/v2"
	"testing"

	"gogpu/gogpu/encode/model"
)

// poisoned is random, with NaN all around.
func poisoned(random *rand.Rand, rows, columns int, spread float64) *matrix {
	m := &matrix{}
	m.resize(rows, columns)
	for i := range m.values {
		if m.values[i] = float32(math.NaN()); i/m.pitch < rows && i%m.pitch < columns {
			m.values[i] = float32(spread * random.NormFloat64())
		}
	}
	return m
}

func near(t *testing.T, what string, m *matrix, tolerance float64, want func(i, j int) float64) {
	for i := range m.rows {
		for j, got := range m.row(i) {
			if !(math.Abs(float64(got)-want(i, j)) <= tolerance) {
				t.Fatalf("%s with avx2=%d: got %g at (%d, %d), want %g", what, avx2, got, i, j, want(i, j))
			}
		}
	}
}

func TestLoopsOnEachInstructionSet(t *testing.T) {
	best := avx2
	defer func() { avx2 = best }()
	for range 2 {
		for _, size := range [][3]int{{1, 1, 1}, {7, 17, 385}, {6, 48, 800}} {
			rows, columns, depth := size[0], size[1], size[2]
			random := rand.New(rand.NewPCG(1, 2))
			a, w, out := poisoned(random, rows, depth, 1), poisoned(random, 1, columns*depth, 0.1), poisoned(random, rows, columns, 1)
			bias := poisoned(random, 1, columns, 1).row(0)
			out.multiply(a, new(pack(model.Linear{Out: columns, In: depth, Weight: w.row(0), Bias: bias})))
			near(t, "multiply", out, 2e-5, func(i, j int) float64 {
				sum := float64(bias[j])
				for k, v := range a.row(i) {
					sum += float64(v) * float64(w.values[j*depth+k])
				}
				return sum
			})
			for _, spread := range []float64{1, 4, 1e4} {
				fresh := func() *matrix { return poisoned(rand.New(rand.NewPCG(3, 4)), rows, depth, spread) }
				x, gelu, softmax := fresh(), fresh(), fresh()
				gelu.gelu()
				near(t, "gelu", gelu, 1e-6*spread, func(i, j int) float64 {
					v := float64(x.row(i)[j])
					return v * math.Erfc(-v/math.Sqrt2) / 2
				})
				softmax.softmax(0.5)
				near(t, "softmax", softmax, 1e-6, func(i, j int) (sum float64) {
					for _, v := range x.row(i) {
						sum += math.Exp(0.5 * (float64(v) - float64(x.row(i)[j])))
					}
					return 1 / sum
				})
			}
		}
		avx2 = 0
	}
}
