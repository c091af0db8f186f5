package pairs

import (
	"math"
	"math/rand/v2"
	"testing"

	"gogpu/gogpu/internal/testkit"
	"gogpu/gogpu/tensor"
)

// Most machines would never run the loop that those without AVX2 do, so this runs both.
func TestSumsAreRightAndDependOnThePairAlone(t *testing.T) {
	const count = 7
	random := rand.New(rand.NewPCG(1, 2))
	rows, chosen := []int32{6, 0, 1, 2, 3, 6}, []int32{2, 0, 2}
	for dtype := range types {
		for _, dim := range []int64{1, 8, 67} {
			width := Width(dim)
			values, queries := make([]float64, count*width), make([]float32, count*width)
			for i := range values {
				if int64(i)%width < dim { // some are subnormal in float16
					values[i], queries[i] = math.Ldexp(random.NormFloat64(), -random.IntN(22)), float32(random.NormFloat64())
				}
			}
			matrix := testkit.Tensor(t, dtype, values, count, width)
			tensor.Load(values, matrix.Ptr, dtype)
			for version := range 4 {
				distance := version%2 == 1
				s := New(dim, width*dtype.Size(), dtype, distance)
				if version >= 2 {
					s.problem.avx2 = 0
				}
				sums := s.Sums(tensor.Slice[byte](matrix.Ptr, matrix.Bytes()), rows, queries, chosen)[:len(rows)*len(chosen)]
				for at, got := range sums {
					row, query := int64(rows[at/len(chosen)])*width, int64(chosen[at%len(chosen)])*width
					var want, size float64
					for i, x := range values[row : row+dim] {
						q := float64(queries[query+int64(i)])
						term := x * q
						if distance {
							term = (x - q) * (x - q)
						}
						want, size = want+term, size+math.Abs(term)
					}
					if !(math.Abs(float64(got)-want) <= 1e-6*size) {
						t.Errorf("%d of %s, version %d, sum %d: got %v, want %v", dim, dtype, version, at, got, want)
					}
				}
				if first, last := sums[0], sums[len(sums)-1]; first != last {
					t.Errorf("%d of %s, version %d: one pair gave %v and %v", dim, dtype, version, first, last)
				}
			}
		}
	}
}
