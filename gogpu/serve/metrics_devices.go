package serve

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"gogpu/gogpu/monitor"
)

// deviceGauges reads the devices at each scrape.
type deviceGauges struct{ *Server }

func deviceGauge(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("gogpu_"+name, help, []string{"device"}, nil)
}

var (
	upGauge        = deviceGauge("device_up", "1 while the device answers, and 0 when it has failed or is stuck.")
	heldGauge      = deviceGauge("device_pool_bytes", "Memory that gogpu holds on the device, in use or kept for reuse.")
	throttledGauge = deviceGauge("gpu_throttled", "1 while the GPU's clocks are held down.")
)

// nvmlGauges are in Prometheus's base units. One that the driver does not report is left out.
var nvmlGauges = []struct {
	*prometheus.Desc
	read func(*monitor.Status) *float64
}{
	{deviceGauge("gpu_utilization_ratio", "Share of recent time with a kernel running."), func(s *monitor.Status) *float64 { return s.Utilization }},
	{deviceGauge("gpu_memory_used_bytes", "Memory in use, by all processes."), func(s *monitor.Status) *float64 { return scaled(s.MemoryUsed, 1) }},
	{deviceGauge("gpu_memory_total_bytes", "The GPU's memory."), func(s *monitor.Status) *float64 { return scaled(s.MemoryTotal, 1) }},
	{deviceGauge("gpu_temperature_celsius", "The GPU's temperature."), func(s *monitor.Status) *float64 { return s.Temperature }},
	{deviceGauge("gpu_power_watts", "The power that the GPU draws."), func(s *monitor.Status) *float64 { return s.Power }},
	{deviceGauge("gpu_sm_clock_hertz", "The clock of the GPU's multiprocessors."), func(s *monitor.Status) *float64 { return scaled(s.SMClock, 1e6) }},
}

func scaled[T int64 | float64](value *T, by float64) *float64 {
	if value == nil {
		return nil
	}
	return new(float64(*value) * by)
}

// Describe is empty, which lets the gauges vary with what NVML reports.
func (deviceGauges) Describe(chan<- *prometheus.Desc) {}

func (g deviceGauges) Collect(into chan<- prometheus.Metric) {
	workers := g.backend.workers
	for index, w := range workers {
		if slices.ContainsFunc(workers[:index], func(other *worker) bool { return other.name == w.name }) {
			continue // the pool may name a device twice
		}
		set := func(gauge *prometheus.Desc, value float64) {
			into <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value, w.name)
		}
		set(upGauge, 1-float64(min(len(g.healthOf(index, g.longestBatch()).Error), 1)))
		set(heldGauge, float64(w.held()))
		if w.status == nil {
			continue
		}
		status, err := w.status()
		if err != nil {
			continue
		}
		set(throttledGauge, float64(min(len(status.ThrottleReasons), 1)))
		for _, gauge := range nvmlGauges {
			if value := gauge.read(&status); value != nil {
				set(gauge.Desc, *value)
			}
		}
	}
}
