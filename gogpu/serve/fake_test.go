package serve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend"
)

// fake is a catalog whose requests say by their text how to behave. It answers with that text, and with k.
type fake struct {
	gate chan struct{} // holds batches with "hold", and the ranking of "slow", until it is closed
	dead [4]atomic.Bool
	// broken is an error for every request, and hung holds every batch.
	broken error
	hung   bool

	mu      sync.Mutex
	batches [][]string
	workers []int
}

type fakeQuery struct {
	*fake
	Text    string `json:"text"`
	K       *int   `json:"k"`
	failure error
}

var errLost = fault.Cuda.Errorf("the GPU fell off the bus")

func (f *fake) prepare(_ context.Context, _ int, r *recommend.Request) (query, error) {
	switch {
	case r.Text == nil:
		return nil, fault.Value.Errorf("expected text")
	case *r.Text == "panic in prepare":
		panic(*r.Text)
	}
	return &fakeQuery{fake: f, Text: *r.Text, K: r.K}, nil
}

func (f *fake) retrieve(_ context.Context, worker int, queries []query) {
	var texts []string
	for _, q := range queries {
		texts = append(texts, q.(*fakeQuery).Text)
	}
	f.mu.Lock()
	f.batches, f.workers = append(f.batches, texts), append(f.workers, worker)
	f.mu.Unlock()
	if f.hung || slices.Contains(texts, "hold") {
		<-f.gate
	}
	failure := f.broken
	switch {
	case slices.Contains(texts, "panic in batch"):
		panic("in the batch")
	case slices.Contains(texts, "spoil the batch"):
		failure = fault.Value.Errorf("a text is spoilt")
	case f.dead[worker].Load():
		failure = errLost
	}
	for _, q := range queries {
		q.(*fakeQuery).failure = failure
	}
}

func (q *fakeQuery) err() error { return q.failure }

func (q *fakeQuery) rank(context.Context, *times) (results, error) {
	switch q.Text {
	case "panic in rank":
		panic(q.Text)
	case "slow":
		<-q.gate
	}
	return q, nil
}

func (q *fakeQuery) AppendJSON(to []byte) []byte {
	if q.Text == "panic in writing" {
		panic(q.Text)
	}
	data, _ := json.Marshal([]any{q})
	return append(to, data...)
}

func (f *fake) ran() [][]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.batches)
}

// rig is a server over a fake, on a free port.
type rig struct {
	*Server
	*fake
	t       *testing.T
	client  *http.Client
	release func()
}

func newRig(t *testing.T, devices int, adjust func(*Options, *backend)) *rig {
	t.Helper()
	t.Setenv("GOGPU_LOG", "off")
	f := &fake{gate: make(chan struct{})}
	o := Options{Host: "127.0.0.1", Queue: 64, Batch: 8, MaxBody: 1000, Timeout: time.Minute}
	b := &backend{configurations: []configuration{{catalog: f}}}
	for i := range devices {
		b.workers = append(b.workers, &worker{name: fmt.Sprint("cuda:", i), held: func() int64 { return 7 }, probe: func() error {
			if f.dead[i].Load() {
				return errLost
			}
			return nil
		}})
	}
	if adjust != nil {
		adjust(&o, b)
	}
	s, err := start(o, func() (*backend, error) { return b, nil })
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{s, f, t, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, sync.OnceFunc(func() { close(f.gate) })}
	t.Cleanup(func() {
		r.release()
		s.Close()
		if err := s.Wait(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return r
}

type reply struct {
	status int // 0 if there was none
	header http.Header
	body   string

	Error, Configuration, Status string
	Fallback                     bool
	Results                      []fakeQuery
}

// send takes headers as names and values in turn.
func (r *rig) send(ctx context.Context, method, path string, body io.Reader, headers ...string) (got reply) {
	request, _ := http.NewRequestWithContext(ctx, method, "http://"+r.Address()+path, body)
	for pair := range slices.Chunk(headers, 2) {
		if request.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	response, err := r.client.Do(request)
	if err != nil {
		return reply{body: err.Error()}
	}
	data, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return reply{body: err.Error()}
	}
	got.status, got.header, got.body = response.StatusCode, response.Header, string(data)
	if response.Header.Get("Content-Type") == jsonType {
		if err := json.Unmarshal(data, &got); err != nil {
			r.t.Errorf("%s is not JSON: %v", data, err)
		}
	}
	return got
}

func (r *rig) get(path string, headers ...string) reply {
	return r.send(r.t.Context(), "GET", path, nil, headers...)
}

func (r *rig) post(body string, headers ...string) reply {
	return r.send(r.t.Context(), "POST", "/recommend", strings.NewReader(body), headers...)
}

func text(text string) string { return fmt.Sprintf(`{"text": %q}`, text) }

func (r *rig) later(body string) chan reply {
	got := make(chan reply, 1)
	go func() { got <- r.post(body) }()
	return got
}

func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// occupy gives every lane a batch that lasts until release.
func (r *rig) occupy() (held []chan reply) {
	before := len(r.ran())
	for lane := range lanes * len(r.backend.workers) {
		held = append(held, r.later(text("hold")))
		r.until("a lane is busy", func() bool { return len(r.ran()) > before+lane })
	}
	return held
}

// enqueue returns once the requests wait, in order.
func (r *rig) enqueue(bodies ...string) (waiting []chan reply) {
	for _, body := range bodies {
		before := r.pool.Waiting()
		waiting = append(waiting, r.later(body))
		r.until("a request waits", func() bool { return r.pool.Waiting() > before })
	}
	return waiting
}

// expect checks a reply's status, and that its error, or else its body, has some words.
func (r *rig) expect(got reply, status int, words string) {
	r.t.Helper()
	where := got.body
	if status >= 400 && got.Status == "" {
		where = got.Error
	}
	if got.status != status || !strings.Contains(where, words) {
		r.t.Errorf("expected %d with %q, got %d with %s", status, words, got.status, got.body)
	}
}

// scrape reads /metrics with Prometheus's own parser. Keys are like `name label label`, and a histogram gives its count.
func (r *rig) scrape() map[string]float64 {
	r.t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(r.get("/metrics").body))
	if err != nil {
		r.t.Fatal(err)
	}
	values := map[string]float64{}
	for name, family := range families {
		for _, m := range family.Metric {
			values[keyOf(name, m)] = m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
		}
	}
	return values
}

func keyOf(name string, m *dto.Metric) string {
	for _, label := range m.Label {
		name += " " + label.GetValue()
	}
	return name
}

func (r *rig) expectMetrics(expected map[string]float64) {
	r.t.Helper()
	got := r.scrape()
	for key, value := range expected {
		if found, ok := got[key]; !ok || found != value {
			r.t.Errorf("expected %s to be %v, got %v (present: %v)", key, value, found, ok)
		}
	}
}
