package ab

import (
	"math"
	"sync"
)

// The buckets of a series each span 1%, from 1 µs to over an hour.
const (
	leastMs, growth = 0.001, 1.01
	buckets         = 2240
)

// series holds any number of times, in fixed memory.
type series struct {
	moments
	counts [buckets]int64
}

func (s *series) add(ms float64) {
	s.moments.add(ms)
	s.counts[min(int(math.Log(max(ms/leastMs, 1))/math.Log(growth)), buckets-1)]++
}

// quantile is the middle of the bucket that holds the nearest rank.
func (s *series) quantile(q float64) float64 {
	left := int64(math.Ceil(q * s.count))
	for i, count := range s.counts {
		if left -= count; left <= 0 && count > 0 {
			return leastMs * math.Pow(growth, float64(i)+0.5)
		}
	}
	return 0
}

// Latency describes a configuration's times.
type Latency struct {
	Mean  float64 `json:"mean_ms"`
	SD    float64 `json:"sd_ms"`
	P50   float64 `json:"p50_ms"`
	P95   float64 `json:"p95_ms"`
	P99   float64 `json:"p99_ms"`
	Welch *Welch  `json:"welch"`
}

func (s *series) latency(baseline *series) Latency {
	l := Latency{s.mean, math.Sqrt(s.variance()), s.quantile(0.5), s.quantile(0.95), s.quantile(0.99), nil}
	if s != baseline {
		l.Welch = welch(s.moments, baseline.moments)
	}
	return l
}

// Outcome is how a request went. One that fell back or failed stays with the configuration that it was assigned to,
// with all of its time. Leaving it out would make a configuration that times out look quick.
type Outcome struct {
	TotalMs, QueueMs float64
	Batch            int
	FellBack, Failed bool
}

type tally struct {
	total, work                series
	fallbacks, errors, batched int64
}

// Ledger records a test's outcomes.
type Ledger struct {
	test    *Test
	mu      sync.Mutex
	tallies []tally
}

// NewLedger returns an empty one.
func NewLedger(test *Test) *Ledger {
	return &Ledger{test: test, tallies: make([]tally, len(test.Configurations))}
}

// Record adds a request's outcome.
func (l *Ledger) Record(configuration int, o Outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := &l.tallies[configuration]
	t.total.add(o.TotalMs)
	t.work.add(o.TotalMs - o.QueueMs)
	t.batched += int64(o.Batch)
	if o.Failed {
		t.errors++
	} else if o.FellBack {
		t.fallbacks++
	}
}

// Row is a configuration's part of a report.
type Row struct {
	Name      string  `json:"name"`
	Share     float64 `json:"share"` // of users, by the weights
	Requests  int64   `json:"requests"`
	Fallbacks int64   `json:"fallbacks"`
	Errors    int64   `json:"errors"`
	MeanBatch float64 `json:"mean_batch"`
	Total     Latency `json:"total"`
	Work      Latency `json:"work"` // without the wait in the queue, which all configurations cause together
}

// Report compares each configuration with the baseline, which comes first.
type Report struct {
	Name           string `json:"name"`
	Configurations []Row  `json:"configurations"`
}

// Report describes all that has been recorded.
func (l *Ledger) Report() Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	r, baseline := Report{Name: l.test.Name}, &l.tallies[Baseline]
	for i, c := range l.test.Configurations {
		t := &l.tallies[i]
		r.Configurations = append(r.Configurations, Row{
			Name: c.Name, Share: c.weight() / l.test.weight(), Requests: int64(t.total.count), Fallbacks: t.fallbacks, Errors: t.errors,
			MeanBatch: float64(t.batched) / max(t.total.count, 1),
			Total:     t.total.latency(&baseline.total), Work: t.work.latency(&baseline.work),
		})
	}
	return r
}
