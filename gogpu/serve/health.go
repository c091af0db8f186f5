package serve

import (
	"net/http"
	"time"

	"go.uber.org/zap"
)

// probe returns why a worker's device has failed for good, and gives it no more batches if so.
func (s *Server) probe(index int) error {
	w := s.backend.workers[index]
	if err := w.failure.Load(); err != nil {
		return *err
	}
	err := w.probe()
	if err != nil && w.failure.CompareAndSwap(nil, &err) {
		s.log.Error("a device has failed, and gets no more work", zap.String("device", w.name), zap.Error(err))
		s.pool.Retire(index)
	}
	return err
}

type deviceHealth struct {
	Device string `json:"device"`
	Status string `json:"status"`
	Error  string `json:"error,omitempty"`
}

// longestBatch is how long a batch may run before its device is called stuck.
func (s *Server) longestBatch() time.Duration { return s.options.Timeout + s.patience }

func (s *Server) healthOf(index int, longest time.Duration) deviceHealth {
	name := s.backend.workers[index].name
	if err := s.probe(index); err != nil {
		return deviceHealth{name, "failed", err.Error()}
	}
	if age := s.pool.Longest(index); age > longest {
		return deviceHealth{name, "stuck", "a batch has run for " + age.Round(time.Second).String()}
	}
	return deviceHealth{Device: name, Status: "ok"}
}

func (s *Server) health(w http.ResponseWriter, _ *http.Request) {
	answer := struct {
		Status  string         `json:"status"`
		Devices []deviceHealth `json:"devices"`
	}{Status: "ok"}
	status, working := http.StatusOK, 0
	for index := range s.backend.workers {
		health := s.healthOf(index, s.longestBatch())
		if answer.Devices = append(answer.Devices, health); health.Error == "" {
			working++
		}
	}
	if working == 0 {
		answer.Status, status = "down", http.StatusServiceUnavailable
	} else if working < len(answer.Devices) {
		answer.Status = "degraded"
	}
	sendValue(w, status, answer)
}

// someWorker prefers one that works.
func (s *Server) someWorker() int {
	for index, w := range s.backend.workers {
		if w.failure.Load() == nil {
			return index
		}
	}
	return 0
}
