package serve

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"pgregory.net/rapid"

	"gogpu/gogpu/monitor"
)

func TestMalformedRequestsNameTheCause(t *testing.T) {
	r := newRig(t, 1, nil)
	for body, words := range map[string]string{
		``: "expected a JSON object", `[1]`: "expected a JSON object", `text=hi`: "expected a JSON object", `{"text": "a"`: "ends too soon",
		`{"text": "a",}`: "invalid JSON", `{"text": "a"} {}`: "more after", `{"txet": "a"}`: "txet", `{"text": 5}`: "a string for text",
		`{"text": "a", "k": 1.5}`: "an integer for k", `{"text": "a", "timeout_ms": 0}`: "timeout_ms", "{\"text\": \"\xff\"}": "UTF-8",
		`{"vector": [NaN]}`: "invalid JSON", `{}`: "expected text",
	} {
		r.expect(r.post(body), 400, words)
	}
	r.expect(r.post(text("a"), "Content-Encoding", "gzip"), 415, "gzip")
	r.expect(r.get("/nothing"), 404, "POST /recommend")
	r.expect(r.get("/page/../server.go"), 404, "there is no")
	r.expect(r.get("/ab"), 404, "no A/B test")
	got := r.get("/recommend")
	if r.expect(got, 405, "takes POST"); got.header.Get("Allow") != "POST" {
		t.Error(got.header)
	}
	if len(r.ran()) > 0 {
		t.Error("a malformed request reached a batch")
	}
}

func TestNoBodyIsTheServersFault(t *testing.T) {
	r := newRig(t, 1, nil)
	pieces := rapid.SampledFrom([]string{"{", "}", "[", "]", ":", ",", `"text"`, `"k"`, `"user"`, `"vector"`, `"liked"`, "null", "-1", "1e999", `"\ud800"`, "\x00"})
	rapid.Check(t, func(t *rapid.T) {
		if got := r.post("{" + strings.Join(rapid.SliceOfN(pieces, 0, 6).Draw(t, "body"), "") + "}"); got.status != 200 && (got.status != 400 || got.Error == "") {
			t.Fatal(got)
		}
	})
}

func TestSizesAreLimited(t *testing.T) {
	r := newRig(t, 1, nil)
	fits := text(strings.Repeat("a", 1000-len(text(""))))
	r.expect(r.post(fits), 200, "aaa")
	r.expect(r.post(fits+" "), 413, "at most 1000 bytes")
	r.expect(r.send(t.Context(), "POST", "/recommend", io.MultiReader(strings.NewReader(fits+" "))), 413, "at most 1000 bytes") // of unknown length
	if got := r.get("/healthz", "X-Long", strings.Repeat("a", 2*maxHeader)); got.status != 431 {
		t.Error(got)
	}
}

func (r *rig) dial(sent string) *bufio.Reader {
	conn, err := net.Dial("tcp", r.Address())
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, sent)
	return bufio.NewReader(conn)
}

const halfARequest = "POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: 50\r\n\r\n{"

func TestSlowClientsAreCutOff(t *testing.T) {
	r := newRig(t, 1, func(o *Options, _ *backend) { o.patience = 500 * time.Millisecond })
	inHeaders, inBody := r.dial("POST /recommend HTTP/1.1\r\n"), r.dial(halfARequest)
	if _, err := io.ReadAll(inHeaders); err != nil {
		t.Error(err)
	}
	if response, err := http.ReadResponse(inBody, nil); err != nil || response.StatusCode != 408 {
		t.Error(response, err)
	}
}

func TestSlowClientsHoldNoPlaceInTheQueue(t *testing.T) {
	r := newRig(t, 1, func(o *Options, _ *backend) { o.Queue = 1 })
	for range 3 {
		r.dial(halfARequest)
	}
	r.expect(r.post(text("a")), 200, `"a"`)
}

func TestConnectionsAreBoundedAndGivenBack(t *testing.T) {
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l, accepted := limit(plain, 2), make(chan net.Conn, 4)
	go func() {
		defer close(accepted)
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			accepted <- conn
		}
	}()
	r := &rig{Server: &Server{address: plain.Addr()}, t: t}
	for range 4 {
		r.dial("")
	}
	l.follow(<-accepted, http.StateClosed)
	<-accepted
	<-accepted
	select {
	case <-accepted:
		t.Error("a third was open at once")
	case <-time.After(50 * time.Millisecond):
	}
	_ = l.Close()
	<-accepted
}

func TestTheTokenGuardsTheCatalogueAndTheFigures(t *testing.T) {
	r := newRig(t, 1, func(o *Options, _ *backend) { o.Token = "s3cret" })
	for header, words := range map[string]string{"": "needs a token", "Basic s3cret": "needs a token", "Bearer s3cre": "wrong", "Bearer s3cret2": "wrong", "Bearer": "wrong"} {
		got := r.post(text("a"), "Authorization", header)
		if r.expect(got, 401, words); got.header.Get("WWW-Authenticate") != "Bearer" || strings.Contains(got.body, "s3c") {
			t.Error(got)
		}
	}
	r.expect(r.get("/metrics"), 401, "token")
	r.expect(r.get("/ab"), 401, "token")
	r.expect(r.get("/healthz"), 200, "ok")
	r.expect(r.get("/"), 200, "<form")
	r.expect(r.post(text("a"), "Authorization", "bearer s3cret", "Host", "films.example"), 200, `"a"`)
	r.expect(r.get("/metrics", "Authorization", "Bearer s3cret"), 200, `gogpu_requests_total{code="401",route="recommend"} 5`)
}

func TestOtherPagesCannotUseAServerWithoutAToken(t *testing.T) {
	r := newRig(t, 1, nil)
	r.expect(r.post(text("a"), "Origin", "http://other.example"), 403, "another origin")
	r.expect(r.post(text("a"), "Origin", "null"), 403, "another origin")
	r.expect(r.post(text("a"), "Sec-Fetch-Site", "same-site"), 403, "another origin")
	for _, host := range []string{"rebound.example", "localhost.example:80", "127.0.0.1.example", "192.0.2.1"} {
		r.expect(r.post(text("a"), "Host", host, "Origin", "http://"+host), 403, "only to localhost")
		r.expect(r.get("/metrics", "Host", host), 403, "only to localhost")
	}
	for _, host := range []string{"localhost:1", "LOCALHOST", "[::1]:9", "films.localhost", r.Address()} {
		r.expect(r.post(text("a"), "Host", host, "Origin", "http://"+host), 200, `"a"`)
	}
	proxied := newRig(t, 1, func(o *Options, _ *backend) { o.Anonymous = true })
	proxied.expect(proxied.post(text("a"), "Host", "films.example"), 200, `"a"`)
	proxied.expect(proxied.post(text("a"), "Origin", "http://other.example"), 403, "another origin")
}

// Nothing here listens: the address is judged first.
func TestAnAddressBeyondLoopbackNeedsAToken(t *testing.T) {
	for _, host := range []string{"0.0.0.0", "::", "[::]", "192.0.2.1", "127.0.0.1", "::1"} {
		for _, o := range []Options{{}, {Token: "t"}, {Anonymous: true}} {
			allowed := o != Options{} || host == "127.0.0.1" || host == "::1"
			o.Host = host
			if _, err := o.address(); (err == nil) != allowed {
				t.Errorf("%+v: %v", o, err)
			}
		}
	}
	if _, err := (&Options{Token: "t"}).address(); err == nil {
		t.Error("an empty host would mean every interface")
	}
}

func TestMetricsParseAndTheirLabelsAreBounded(t *testing.T) {
	r := newRig(t, 3, func(_ *Options, b *backend) {
		b.workers[1].name = "cuda:0"
		b.workers[0].status = func() (monitor.Status, error) {
			return monitor.Status{Utilization: new(0.5), MemoryUsed: new(int64(1024)), SMClock: new(1980.0), ThrottleReasons: []string{"power cap"}}, nil
		}
		b.workers[2].status = func() (monitor.Status, error) { return monitor.Status{}, errLost }
	})
	series := func(round int) int {
		for i := range 5 {
			r.post(fmt.Sprintf(`{"text": "%d-%d", "user": "u%d-%d"}`, round, i, round, i))
			r.get(fmt.Sprintf("/%d-%d", round, i))
			r.send(t.Context(), fmt.Sprintf("VERB%d%d", round, i), "/metrics", nil)
		}
		r.scrape()
		return strings.Count(r.get("/metrics").body, "\ngogpu_")
	}
	if first, second := series(1), series(2); first != second {
		t.Errorf("%d series grew to %d", first, second)
	}
	r.expectMetrics(map[string]float64{
		"gogpu_requests_total 200 recommend": 10, "gogpu_requests_total 404 other": 10, "gogpu_requests_total 405 metrics": 10,
		"gogpu_stage_seconds default queue": 10, "gogpu_stage_seconds default encode": 10, "gogpu_stage_seconds default total": 10,
		"gogpu_gpu_utilization_ratio cuda:0": 0.5, "gogpu_gpu_memory_used_bytes cuda:0": 1024, "gogpu_gpu_sm_clock_hertz cuda:0": 1.98e9,
		"gogpu_gpu_throttled cuda:0": 1, "gogpu_device_pool_bytes cuda:2": 7, "gogpu_device_up cuda:2": 1,
	})
	body := r.get("/metrics").body
	if problems, err := promlint.New(strings.NewReader(body)).Lint(); err != nil || len(problems) > 0 || strings.Contains(body, "gogpu_gpu_power") {
		t.Error(problems, err)
	}
}
