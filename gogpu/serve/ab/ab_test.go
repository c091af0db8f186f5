package ab

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats/scalar"
)

func fixture(t *testing.T) *Test {
	test, err := Read("testdata/test-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return test
}

func TestVersion1IsRead(t *testing.T) {
	if c := fixture(t).Configurations; *c[2].Diversity != 0.6 || c[2].Weights["semantic"] != 2 || c[3].Catalog != "testdata/other" || c[0].Catalog != "" {
		t.Errorf("%+v", c)
	}
}

// The values follow from the documented rule, by Python's hashlib.
func TestAssignmentNeverChanges(t *testing.T) {
	test := fixture(t)
	for user, expected := range map[string]int{"1": 2, "2": 3, "3": 0, "42": 0, "alice": 0, "Zoë": 2, "用户": 2, "": 3} {
		if got := test.Assign(user); got != expected {
			t.Errorf("%q went to %d, not %d", user, got, expected)
		}
	}
}

func TestSharesFollowTheWeightsAndTestsAreIndependent(t *testing.T) {
	const users = 40_000
	test, other := fixture(t), fixture(t)
	other.Name = "summer"
	var counts [4][4]float64
	for user := range users {
		counts[test.Assign(strconv.Itoa(user))][other.Assign(strconv.Itoa(user))]++
	}
	shares := []float64{0.3, 0, 0.5, 0.2}
	for i, a := range shares {
		for j, b := range shares {
			if expected := a * b * users; math.Abs(counts[i][j]-expected) > 4*math.Sqrt(expected) {
				t.Errorf("%g users are in %d and %d, not about %g", counts[i][j], i, j, expected)
			}
		}
	}
}

func TestBadFilesNameTheCause(t *testing.T) {
	with := func(configurations string) string {
		return `{"version": 1, "name": "t", "configurations": [` + configurations + `]}`
	}
	for data, words := range map[string]string{
		`{"version": 2, "novelty": 1}`: "upgrade gogpu", `{"name": "t"}`: `"version": 1`, `{"version": 1, "name": "a:b"}`: `"a:b"`, `[]`: "JSON object",
		with(``): "1 to 32", with(`{}`): `a "name"`, with(`{"name": "a\"b"}`): `a "name"`, with(`{"name": "a"}, {"name": "a"}`): `named "a"`,
		with(`{"name": "a", "weight": -1}`): "got -1", with(`{"name": "a", "weight": 0}`): "above 0", with(`{"name": "a", "diversty": 1}`): "diversty",
	} {
		if _, err := Parse([]byte(data)); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: expected %q, got %v", data, words, err)
		}
	}
	if _, err := Parse([]byte("\ufeff" + with(`{"name": "größer"}`))); err != nil {
		t.Error(err)
	}
}

// The answers are those of scipy.stats.ttest_ind_from_stats with equal_var=False, and of t.ppf.
func TestWelchAgreesWithSciPy(t *testing.T) {
	of := func(mean, sd, count float64) moments { return moments{count, mean, sd * sd * (count - 1)} }
	for _, c := range []struct {
		a, b            moments
		t, df, p, reach float64
	}{
		{of(10.2, 1.5, 12), of(9.1, 0.4, 30), 2.5049648194653065, 11.63110820120144, 0.028212371272412055, 0.9601539695812199},
		{of(5, 1, 2), of(9, 3, 2), -1.7888543819998317, 1.2195121951219512, 0.2889406902338836, 18.769596392890328},
		{of(1.0001, 0.3, 1e8), of(1, 0.2, 1e9), 3.2616403652668513, 109064874.98340705, 0.0011076961081648703, 6.009135854346387e-05},
		{of(1.00001, 0.3, 1e8), of(1, 0.2, 1e9), 0.32616403652885784, 109064874.98340705, 0.7443002501261885, 6.009135854346387e-05},
		{of(2, 0.1, 1000), of(1.9, 0.1, 1000), 22.360679774997916, 1998, 5.012825213400847e-99, 0.008770538438771099},
		{of(3, 0, 5), of(2, 1, 5), 2.23606797749979, 4, 0.08900934250008567, 1.241663998203764},
	} {
		w := welch(c.a, c.b)
		for _, pair := range [][2]float64{{w.T, c.t}, {w.DF, c.df}, {w.P, c.p}, {w.High - w.Difference, c.reach}, {w.Difference - w.Low, c.reach}} {
			if !scalar.EqualWithinRel(pair[0], pair[1], 1e-6) {
				t.Errorf("%+v: got %v, not %v", c, pair[0], pair[1])
			}
		}
	}
	if welch(of(1, 0, 5), of(2, 0, 5)) != nil || welch(of(1, 0, 1), of(2, 1, 5)) != nil || welch(of(1, 1, 5), moments{}) != nil {
		t.Error("an undefined test gave figures")
	}
}

func TestALedgerNeedsNoMoreMemoryAndKeepsQuantilesToHalfAPercent(t *testing.T) {
	ledger, random := NewLedger(fixture(t)), rand.New(rand.NewPCG(1, 2))
	times := make([]float64, 0, 10_000)
	allocations := testing.AllocsPerRun(cap(times)-1, func() {
		times = append(times, math.Exp(2*random.NormFloat64()))
		ledger.Record(2, Outcome{TotalMs: times[len(times)-1] + 1, QueueMs: 1, Batch: 3})
	})
	slices.Sort(times)
	row := ledger.Report().Configurations[2]
	for got, exact := range map[float64]float64{row.Work.P50: times[4999], row.Work.P95: times[9499], row.Total.P99: times[9899] + 1, row.MeanBatch: 3} {
		if allocations > 0 || !scalar.EqualWithinRel(got, exact, 0.005) {
			t.Errorf("got %g for %g, with %g allocations", got, exact, allocations)
		}
	}
}
