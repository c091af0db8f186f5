package measure

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"gogpu/gogpu/store"
)

func drawnTiming(random *rand.Rand, ms, noise float64) StoredTiming {
	samples := make([]float64, 60)
	for i := range samples {
		samples[i] = ms * math.Exp(noise*random.NormFloat64())
	}
	return StoredTiming{Name: "x", Summary: Summarize(samples)}
}

func TestRegressionRates(t *testing.T) {
	for _, c := range []struct {
		slowdown, noise float64
		status          string
		least, most     int // of 1,000
	}{
		{1, 0.03, "same", 1000, 1000}, {1.05, 0.03, "regressed", 0, 0}, {1.15, 0.03, "regressed", 995, 1000},
		{0.8, 0.03, "improved", 1000, 1000}, {1, 0.5, "regressed", 0, 35}, {1.15, 0.5, "same", 0, 25},
	} {
		random, count := rand.New(rand.NewPCG(1, 2)), 0
		for range 1000 {
			stored := []StoredTiming{drawnTiming(random, 1, c.noise)}
			if FindRegression(stored, drawnTiming(random, c.slowdown, c.noise), 0.1).Status == c.status {
				count++
			}
		}
		if count < c.least || count > c.most {
			t.Errorf("%+v: got %d", c, count)
		}
	}
}

func TestRecordersTakeTurns(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "b.json")
	var group sync.WaitGroup
	for i := range 16 {
		group.Go(func() {
			if err := RecordBaseline(t.Context(), path, StoredTiming{Name: fmt.Sprint(i), Summary: Summary{1, 1, 1, 1}}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	stored, err := ReadBaselines(path)
	files, _ := os.ReadDir(filepath.Dir(path))
	if err != nil || len(stored) != 16 || len(files) != 1 {
		t.Errorf("got %d timings in %d files, %v", len(stored), len(files), err)
	}
}

func TestWaitingForBaselinesCanBeCancelled(t *testing.T) {
	path := filepath.Join(t.TempDir(), "b.json")
	held, err := lockBaselines(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Unlock(held)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := RecordBaseline(ctx, path, StoredTiming{Name: "x", Summary: Summary{1, 1, 1, 1}}); err == nil {
		t.Error("wrote to a locked file")
	}
}
