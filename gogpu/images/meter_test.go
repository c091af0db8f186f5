package images

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

func TestOverlappingSpansCountOnceInABoundedTimeline(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]float64{1e-4, 1, 1e3}).Draw(t, "unit")
		m, busy, sum := newMeter(), map[int]bool{}, 0
		for range rapid.IntRange(1, 60).Draw(t, "spans") {
			start, length := rapid.IntRange(0, 179).Draw(t, "start"), rapid.IntRange(1, 20).Draw(t, "length")
			s := span{float64(start) * unit, float64(start+length) * unit}
			m.add(trackKey{ofStage, stageFilter, "cuda:0"}, 0, s, 1, 0)
			m.add(trackKey{ofStage, stageRead, "cpu"}, 100, s, 1, 0)
			for i := range length {
				busy[start+i] = true
			}
			sum += length
		}
		r := Report{Seconds: 200 * unit}
		m.fill(&r)
		for i, want := range []float64{float64(sum) / 100 / 200, float64(len(busy)) / 200} {
			drawn := 0.0
			for _, share := range r.Timeline.Lanes[i].Busy {
				drawn += share * r.Timeline.Step / r.Seconds
			}
			if !(math.Abs(r.Stages[i].Busy-want)+math.Abs(drawn-want) < 1e-9) || len(r.Timeline.Lanes[i].Busy) > maxBins {
				t.Fatalf("want %g, got %+v and %g in the timeline", want, r.Stages[i], drawn)
			}
		}
		if r.Bottleneck != stageFilter {
			t.Fatalf("got %s", r.Bottleneck)
		}
	})
}
