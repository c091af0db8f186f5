package serve

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metrics belong to one server. No label's value comes from a request, so the number of series is fixed.
type metrics struct {
	registry  *prometheus.Registry
	requests  *prometheus.CounterVec
	stages    [][stageCount]prometheus.Observer // by configuration
	fallbacks []prometheus.Counter              // by configuration
	batches   []prometheus.Observer             // by worker
	retries   prometheus.Counter
}

var secondsBuckets = []float64{
	0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.003, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30,
}

func newMetrics(s *Server) *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), deviceGauges{s})
	add := promauto.With(m.registry)
	m.requests = add.NewCounterVec(prometheus.CounterOpts{Name: "gogpu_requests_total", Help: "Requests, by route and status."}, []string{"route", "code"})
	m.requests.WithLabelValues("recommend", "200")
	m.retries = add.NewCounter(prometheus.CounterOpts{Name: "gogpu_retries_total", Help: "Requests that ran again alone after their batch failed."})

	stages := add.NewHistogramVec(prometheus.HistogramOpts{
		Name: "gogpu_stage_seconds", Help: "Time that answered requests spent in each stage, and in total.", Buckets: secondsBuckets,
	}, []string{"configuration", "stage"})
	fallbacks := add.NewCounterVec(prometheus.CounterOpts{
		Name: "gogpu_fallbacks_total", Help: "Requests that the baseline answered because their configuration failed.",
	}, []string{"configuration"})
	for _, c := range s.backend.configurations {
		name := cmp.Or(c.name, "default")
		var each [stageCount]prometheus.Observer
		for stage, label := range stageNames {
			each[stage] = stages.WithLabelValues(name, label)
		}
		m.stages, m.fallbacks = append(m.stages, each), append(m.fallbacks, fallbacks.WithLabelValues(name))
	}

	batches := add.NewHistogramVec(prometheus.HistogramOpts{
		Name: "gogpu_batch_size", Help: "Requests in each batch.", Buckets: prometheus.ExponentialBuckets(1, 2, 11),
	}, []string{"device"})
	for _, w := range s.backend.workers {
		m.batches = append(m.batches, batches.WithLabelValues(w.name))
	}

	gauge := func(name, help string, read func() int) {
		add.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	gauge("gogpu_queue_requests", "Requests that are accepted and not yet answered.", func() int { return min(int(s.accepted.Load()), s.options.Queue) })
	gauge("gogpu_queue_waiting", "Those that wait for a batch.", func() int { return s.pool.Waiting() })
	gauge("gogpu_queue_limit", "The most that are accepted at once.", func() int { return s.options.Queue })
	return m
}

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 8})
}

func (m *metrics) count(route string, status int) {
	m.requests.WithLabelValues(cmp.Or(route, "other"), strconv.Itoa(status)).Inc()
}

func (m *metrics) observe(configuration int, spent *times) {
	for stage, d := range spent {
		m.stages[configuration][stage].Observe(d.Seconds())
	}
}
