package load

import (
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

func run(t *testing.T, p Plan, before func()) Result {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		before()
		body, _ := io.ReadAll(r.Body)
		if string(body) == "refuse" {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		_, _ = w.Write(body)
	}))
	defer server.Close()
	client, err := Connect(t.Context(), server.Listener.Addr().String(), 1)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	result, err := client.Run(t.Context(), p)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

const good = `"score":1`

func TestAStallCountsForEveryRequestThatItDelays(t *testing.T) {
	stall := sync.OnceFunc(func() { time.Sleep(300 * time.Millisecond) })
	// All are due within 100 ms, and only the first is sent before the stall ends.
	if r := run(t, Plan{Bodies: []string{good}, Requests: 50, Rate: 500, Results: 1}, stall); r.P50Ms < 200 || r.Answered+r.Failed != 50 {
		t.Errorf("%+v", r)
	}
}

func TestRefusalsAndShortAnswersAreFailures(t *testing.T) {
	r := run(t, Plan{Bodies: []string{good, "refuse", good, "[]"}, Requests: 24, Results: 1}, func() {})
	if r.Answered != 12 || r.Failed != 12 || !strings.Contains(r.FirstFailure, "429") || !math.IsInf(r.P95Ms, 1) || math.IsInf(r.P50Ms, 1) {
		t.Errorf("%+v", r)
	}
}
