package gpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gogpu/gogpu/encode/model"
)

func TestGroupsHoldAsManyWholeTextsAsFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		starts := []int32{0}
		for _, length := range rapid.SliceOfN(rapid.Int32Range(1, groupRows), 1, 60).Draw(t, "lengths") {
			starts = append(starts, starts[len(starts)-1]+length)
		}
		texts, groups := len(starts)-1, appendGroups(nil, starts)
		if groups[0] != 0 || int(groups[len(groups)-1]) != texts {
			t.Fatalf("%v leaves texts out", groups)
		}
		for i, last := range groups[1:] {
			if rows := starts[last] - starts[groups[i]]; rows < 1 || rows > groupRows || int(last) < texts && starts[last+1]-starts[groups[i]] <= groupRows {
				t.Fatalf("group %d of %v has %d rows", i, groups, rows)
			}
		}
	})
}

func TestBucketsAreFewAndWasteLittle(t *testing.T) {
	seen := map[int]bool{}
	for n := 1; n <= mostReplayed; n++ {
		if seen[bucket(n)] = true; bucket(n) < n || bucket(n) > max(n+63, n*3/2) || bucket(n) > mostReplayed {
			t.Fatalf("%d tokens go in a bucket of %d", n, bucket(n))
		}
	}
	if len(seen) > 12 {
		t.Errorf("there are %d buckets", len(seen))
	}
}

func TestAThreadsSumsAreNeighboursInTheResult(t *testing.T) {
	for thread := range 4 {
		for i := range 8 {
			// The tensor cores give a thread two neighbours of every 8 columns.
			if got, want := storedRow(64+8*thread+i), 64+8*(i/2)+2*thread+i%2; got != want {
				t.Errorf("value %d of thread %d is column %d, not %d", i, thread, got, want)
			}
		}
	}
}

func apply(l model.Linear, x []float32) []float32 { return withInputBias(l, x) }

func TestAFoldedNormComputesTheSameAndIsBounded(t *testing.T) {
	const in, out = 24, 7
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(n int) []float32 {
		values := make([]float32, n)
		for i := range values {
			values[i] = float32(random.NormFloat64())
		}
		return values
	}
	l, norm := model.Linear{Out: out, In: in, Weight: draw(out * in), Bias: draw(out)}, model.Norm{Weight: draw(in), Bias: draw(in)}
	before, folded := slices.Clone(l.Weight), afterNorm(l, norm)
	// The input that comes nearest to the bound points along a row of the weights.
	for i := range out {
		y, mean, power := slices.Clone(row(folded, i)), float32(0), float32(0)
		for _, v := range y {
			mean, power = mean+v/in, power+v*v/in
		}
		deviation := float32(math.Sqrt(float64(power - mean*mean)))
		x := make([]float32, in)
		for k := range y {
			x[k], y[k] = (y[k]-mean)/deviation*norm.Weight[k]+norm.Bias[k], (y[k]+3)/deviation
		}
		want, got := apply(l, x), apply(centred(folded), y)
		for j := range want {
			if !(math.Abs(float64(got[j]-want[j])) < 1e-4) || float64(want[j]) > bound(folded) {
				t.Errorf("output %d is %g, not %g, with a bound of %g", j, got[j], want[j], bound(folded))
			}
		}
	}
	if !slices.Equal(before, l.Weight) {
		t.Error("the model was changed")
	}
}
