package geometry

import (
	"math"
	"testing"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/internal/buildkit"
	"gogpu/gogpu/internal/testkit"
	"gogpu/gogpu/tensor"
)

func TestEveryKernelCompiles(t *testing.T) {
	buildkit.Check(t, func(capability int) (builds []buildkit.Build) {
		for _, key := range []teamKey{{tensor.Float32, 32}, {tensor.Float64, 4}} {
			for _, k := range []*dispatch.Builtin[teamKey]{distanceKernel, mapKernel, penaltyKernel, gradientKernel} {
				builds = append(builds, buildkit.Of(k, key, capability))
			}
		}
		for _, k := range familyKernels {
			builds = append(builds, buildkit.Of(k, struct{}{}, capability))
		}
		half, single, double := tensor.Float16, tensor.Float32, tensor.Float64
		threads := map[int]int{75: 1024, 80: 2048, 90: 2048}[capability]
		return append(builds,
			buildkit.Of(gatherKernel, forcesKey{half, tensor.BFloat16, 8, 1, 32, 0}, capability),
			buildkit.Of(gatherKernel, forcesKey{double, double, 1, 4, 4, 0}, capability),
			buildkit.Of(sortKernel, forcesKey{dtype: single, similarity: single}, capability),
			buildkit.Of(wavesKernel, forcesKey{single, single, 4, 1, waveLanes, waveBlocks(threads, single)}, capability),
			buildkit.Of(wavesKernel, forcesKey{half, single, 8, 1, waveLanes, waveBlocks(threads, half)}, capability))
	}, func(folder string) bool { return folder == "geometry" })
}

func zeros(t *testing.T, name string, dtype tensor.DType, shape ...int64) *dispatch.Operand {
	return &dispatch.Operand{Tensor: *testkit.Empty(t, dtype, shape...), Name: name}
}

// A binary tree is fitted by gradient descent on tangent vectors, with the same calls planned once and run many times.
func TestFittingATree(t *testing.T) {
	const rows, dimensions = 15, 2
	v, step := zeros(t, "v", tensor.Float64, rows, dimensions), zeros(t, "step", tensor.Float64, rows, dimensions)
	tree := Ontology{
		Coords:  zeros(t, "coords", tensor.Float64, rows, dimensions+1),
		Parents: zeros(t, "parents", tensor.Int32, rows), Levels: zeros(t, "levels", tensor.Int32, rows),
	}
	out, gradient := zeros(t, "out", tensor.Float64, rows), zeros(t, "gradient", tensor.Float64, rows, dimensions+1)
	parents, levels := tensor.Slice[int32](tree.Parents.Ptr, rows), tensor.Slice[int32](tree.Levels.Ptr, rows)
	for row := range int32(rows) {
		parents[row], levels[row] = (row+1)/2-1, int32(math.Log2(float64(row+1)))
		storeRow(v, int64(row), math.Sin(float64(row))/100, math.Cos(float64(row))/100)
	}
	onto, err := PlanMap(dispatch.Anywhere, FromTangent, v, nil, tree.Coords)
	testkit.Must(t, err)
	judge, err := PlanPenalty(dispatch.Anywhere, tree, out, nil, gradient)
	testkit.Must(t, err)
	back, err := PlanMap(dispatch.Anywhere, FromTangent, v, gradient, step)
	testkit.Must(t, err)
	for range 300 {
		for _, c := range []*dispatch.Call{onto, judge, back} {
			testkit.Must(t, c.Run(t.Context()))
		}
		for i, slope := range testkit.Values(&step.Tensor) {
			tensor.Slice[float64](v.Ptr, v.Len())[i] -= 0.1 * slope
		}
	}
	points := testkit.Values(&tree.Coords.Tensor)
	for row := 1; row < rows; row++ {
		x, y := points[3*row:], points[3*parents[row]:]
		if d := math.Acosh(x[0]*y[0] - x[1]*y[1] - x[2]*y[2]); !(math.Abs(d-math.Ln2) < 1e-6) {
			t.Errorf("row %d is %v from its parent", row, d)
		}
	}

	parents[9] = rows
	testkit.Fails(t, judge.Run(t.Context()), fault.Value, "parents[9]", "got 15")
	parents[9] = 4
	testkit.Must(t, judge.Run(t.Context()))
}
