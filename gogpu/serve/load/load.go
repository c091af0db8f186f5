// Package load sends a bounded number of requests to a server on loopback, and times the answers.
package load

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"gogpu/gogpu/fault"
)

const (
	mostRequests, mostConnections = 10_000_000, 4096
	// A request that is later than this has failed, and is not sent. That bounds a run against a server that cannot keep up.
	patience = time.Second
	// How long a request that was sent may take.
	timeout = 10 * time.Second
)

// Plan is a run.
type Plan struct {
	Bodies   []string // taken in turn, and from the start again
	Token    string
	Requests int
	// Rate is the mean number of arrivals a second. They come at random times, whether or not earlier ones have been
	// answered, and each is timed from when it was due. So a stall counts for every request that it delays.
	// At 0, each connection sends a request when its last has been answered.
	Rate    float64
	Results int // that a good answer holds
}

// Result describes a run. A failed request counts as infinitely slow.
type Result struct {
	Seconds             float64 // until the last answer
	Answered, Failed    int
	FirstFailure        string
	P50Ms, P95Ms, P99Ms float64
	PartsP95Ms          []float64 // of each of 12 consecutive parts of the run
}

// Client holds open connections.
type Client struct {
	address     netip.AddrPort
	connections []*connection
}

type connection struct {
	net.Conn
	reader *bufio.Reader
	buffer bytes.Buffer
}

// Connect opens the connections, each of which carries one request at a time.
func Connect(ctx context.Context, address string, connections int) (*Client, error) {
	to, err := netip.ParseAddrPort(address)
	if err != nil || !to.Addr().IsLoopback() || connections < 1 || connections > mostConnections {
		return nil, fault.Value.Errorf("load: expected 1 to %d connections to a loopback address, got %d to %q", mostConnections, connections, address)
	}
	c := &Client{address: to}
	for range connections {
		conn := &connection{reader: bufio.NewReaderSize(nil, 16<<10)}
		c.connections = append(c.connections, conn)
		if err := conn.open(ctx, to); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// Close closes them.
func (c *Client) Close() {
	for _, conn := range c.connections {
		conn.close()
	}
}

func (c *connection) open(ctx context.Context, to netip.AddrPort) (err error) {
	c.Conn, err = (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", to.String())
	c.reader.Reset(c.Conn)
	return err
}

func (c *connection) close() {
	if c.Conn != nil {
		_ = c.Close()
		c.Conn = nil
	}
}

// exchange bypasses http.Client, whose two goroutines a connection would take the server's cores.
func (c *connection) exchange(ctx context.Context, to netip.AddrPort, token, body string) (status int, err error) {
	if c.Conn == nil {
		if err := c.open(ctx, to); err != nil {
			return 0, err
		}
	}
	c.buffer.Reset()
	_, _ = fmt.Fprintf(&c.buffer, "POST /recommend HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n"+
		"Content-Length: %d\r\n\r\n%s", to, token, len(body), body)
	_ = c.SetDeadline(time.Now().Add(timeout))
	if _, err := c.buffer.WriteTo(c.Conn); err != nil {
		return 0, err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return 0, err
	}
	if _, err = io.Copy(&c.buffer, response.Body); response.Close {
		c.close()
	}
	return response.StatusCode, err
}

func (c *connection) ask(ctx context.Context, to netip.AddrPort, p *Plan, number int) error {
	switch status, err := c.exchange(ctx, to, p.Token, p.Bodies[number%len(p.Bodies)]); {
	case err != nil:
		c.close()
		return err
	case status != http.StatusOK || bytes.Count(c.buffer.Bytes(), []byte(`"score":`)) != p.Results:
		return fmt.Errorf("expected %d results, got status %d and %.200q", p.Results, status, c.buffer.Bytes())
	}
	return nil
}

type arrival struct {
	number int
	due    time.Time
}

// schedule releases each request when it is due. Go's timers can be a millisecond late, which would count as latency.
func schedule(ctx context.Context, p Plan, arrivals chan<- arrival) (start time.Time) {
	defer close(arrivals)
	random, times := rand.New(rand.NewPCG(1, 2)), make([]float64, p.Requests)
	for i := range times {
		times[i] = random.Float64() // sorted, these are a Poisson process with this many arrivals
	}
	slices.Sort(times)
	start = time.Now()
	for i, share := range times {
		var due time.Time
		if p.Rate > 0 {
			due = start.Add(time.Duration(share * float64(p.Requests) / p.Rate * float64(time.Second)))
		}
		for wait := time.Until(due); wait > 0 && ctx.Err() == nil; wait = time.Until(due) {
			_ = unix.Nanosleep(&unix.Timespec{Nsec: int64(min(wait, 50*time.Millisecond))}, nil)
		}
		arrivals <- arrival{i, due}
	}
	return start
}

// Run carries out a plan.
func (c *Client) Run(ctx context.Context, p Plan) (Result, error) {
	if p.Requests < 1 || p.Requests > mostRequests || len(p.Bodies) == 0 || !(p.Rate >= 0) {
		return Result{}, fault.Value.Errorf("load: expected bodies, 1 to %d requests and a rate of 0 or more", mostRequests)
	}
	latencies, failures := make([]float64, p.Requests), make([]error, p.Requests)
	arrivals := make(chan arrival, p.Requests)
	var senders errgroup.Group
	for _, conn := range c.connections {
		senders.Go(func() (err error) {
			defer fault.Recover(&err)
			for a := range arrivals {
				if err := ctx.Err(); err != nil {
					return err
				}
				if a.due.IsZero() {
					a.due = time.Now()
				}
				failures[a.number] = errLate
				if time.Since(a.due) < patience {
					failures[a.number] = conn.ask(ctx, c.address, &p, a.number)
				}
				latencies[a.number] = time.Since(a.due).Seconds() * 1e3
			}
			return nil
		})
	}
	start := schedule(ctx, p, arrivals)
	err := senders.Wait()
	return summarize(time.Since(start), latencies, failures), err
}

var errLate = fmt.Errorf("no connection was free within %v", patience)

func summarize(took time.Duration, latencies []float64, failures []error) Result {
	r := Result{Seconds: took.Seconds(), Answered: len(latencies)}
	for i, err := range slices.Backward(failures) {
		if err != nil {
			latencies[i], r.FirstFailure = math.Inf(1), err.Error()
			r.Answered--
			r.Failed++
		}
	}
	rank := func(times []float64, q float64) float64 {
		slices.Sort(times)
		return times[int(math.Ceil(q*float64(len(times))))-1]
	}
	for part := range slices.Chunk(latencies, (len(latencies)+11)/12) {
		r.PartsP95Ms = append(r.PartsP95Ms, rank(part, 0.95))
	}
	r.P50Ms, r.P95Ms, r.P99Ms = rank(latencies, 0.5), rank(latencies, 0.95), rank(latencies, 0.99)
	return r
}
