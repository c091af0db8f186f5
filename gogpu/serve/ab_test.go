package serve

import (
	"fmt"
	"slices"
	"testing"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/serve/ab"
)

// testRig runs a test in which "ann" gets the baseline and "bob" the trial. With `trial`, that has its own catalog.
func testRig(t *testing.T, trial func(baseline *fake) *fake) *rig {
	return newRig(t, 1, func(o *Options, b *backend) {
		var err error
		o.Test, err = ab.Parse([]byte(`{"version": 1, "name": "t", "configurations": [{"name": "base"}, {"name": "trial", "k": 3}]}`))
		if err != nil {
			t.Fatal(err)
		}
		own := b.configurations[0].catalog
		b.configurations = []configuration{{name: "base", catalog: own}, {"trial", o.Test.Configurations[1].Settings, own}}
		if trial != nil {
			b.configurations[1].catalog = trial(own.(*fake))
		}
	})
}

func by(user, text string) string { return fmt.Sprintf(`{"user": %q, "text": %q}`, user, text) }

func (r *rig) expectCounts(expected string) {
	r.t.Helper()
	var got string
	for _, row := range r.Report().Configurations {
		got += fmt.Sprintf("%s %d/%d/%d ", row.Name, row.Requests, row.Fallbacks, row.Errors)
	}
	if got != expected {
		r.t.Errorf("expected requests/fallbacks/errors of %s, got %s", expected, got)
	}
}

func TestAConfigurationGivesTheDefaults(t *testing.T) {
	r := testRig(t, nil)
	r.expect(r.post(by("ann", "a")), 200, `"k":null}],"configuration":"base","fallback":false`)
	r.expect(r.post(by("bob", "a")), 200, `"k":3}],"configuration":"trial","fallback":false`)
	r.expect(r.post(`{"user": "bob", "text": "a", "k": 5}`), 200, `"k":5`)
	r.expect(r.post(text("no user")), 200, `"configuration":"base"`)
	r.expect(r.post(`{"user": "bob"}`), 400, "expected text")
	r.expectCounts("base 1/0/0 trial 2/0/0 ")
	r.expect(r.get("/ab"), 200, `"name":"trial","share":0.5,"requests":2`)
}

func TestConfigurationsNeverShareABatch(t *testing.T) {
	r := testRig(t, nil)
	r.occupy()
	waiting := r.enqueue(by("ann", "a1"), by("bob", "b1"), by("ann", "a2"), by("bob", "b2"))
	r.release()
	for _, got := range waiting {
		r.expect(<-got, 200, "results")
	}
	if got := fmt.Sprint(slices.SortedFunc(slices.Values(r.ran()[lanes:]), slices.Compare)); got != "[[a1 a2] [b1 b2]]" {
		t.Error(got)
	}
}

func TestAConfigurationThatFailsFallsBack(t *testing.T) {
	r := testRig(t, func(*fake) *fake { return &fake{broken: fault.OutOfMemory.Errorf("no room")} })
	r.expect(r.post(by("bob", "a")), 200, `"k":null}],"configuration":"trial","fallback":true`)
	r.expect(r.post(by("bob", "panic in rank")), 500, "internal error")
	r.expect(r.post(by("ann", "a")), 200, `"fallback":false`)
	r.expectCounts("base 1/0/0 trial 2/1/1 ")
	r.expectMetrics(map[string]float64{"gogpu_fallbacks_total trial": 1, "gogpu_fallbacks_total base": 0})
}

func TestAConfigurationThatHangsFallsBackAndKeepsItsTime(t *testing.T) {
	r := testRig(t, func(baseline *fake) *fake { return &fake{hung: true, gate: baseline.gate} })
	r.expect(r.post(`{"user": "bob", "text": "a", "timeout_ms": 3000}`), 200, `"fallback":true`)
	if mean := r.Report().Configurations[1].Total.Mean; mean < 1500 {
		t.Errorf("the wait was left out of %g ms", mean)
	}
}
