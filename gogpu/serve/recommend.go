package serve

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend"
	"gogpu/gogpu/serve/ab"
)

// request is the body of POST /recommend.
type request struct {
	recommend.Request
	TimeoutMs *float64 `json:"timeout_ms"`
}

// call is a request on its way.
type call struct {
	request
	since         time.Time
	configuration int  // that it was assigned to
	inTest        bool // it has a user, and the server has a test
	fellBack      bool
	batch         int // the size of its last
	spent         times
	results       results
}

func (s *Server) recommend(w http.ResponseWriter, r *http.Request) {
	var c *call
	b := body{source: r.Body, room: &s.room}
	defer b.release()
	data, err := s.readBody(r, &b)
	if err == nil {
		c, err = s.admit(r.Context(), data)
	}
	if err != nil {
		refuse(w, err)
		return
	}
	out := buffers.Get().(*[]byte)
	*out = appendAnswer((*out)[:0], c.results, s.backend.configurations[c.configuration].name, c.fellBack, &c.spent)
	if send(w, http.StatusOK, jsonType, *out); cap(*out) <= 1<<16 {
		buffers.Put(out)
	}
}

// buffers hold answers, which would be a third of a request's garbage.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// admit holds a place in the queue while it answers. The body has been read and the answer is not yet sent, so a slow
// client holds none.
func (s *Server) admit(ctx context.Context, body []byte) (*call, error) {
	defer s.accepted.Add(-1)
	if s.accepted.Add(1) > int64(s.options.Queue) {
		return nil, refusef(http.StatusTooManyRequests, "the queue is full, with %d requests: try again shortly", s.options.Queue)
	}
	c := &call{since: time.Now()}
	limit, err := s.parse(c, body)
	if err != nil {
		return nil, err
	}
	err = s.answer(ctx, c, limit)
	c.spent[total] = time.Since(c.since)
	s.record(c, err)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, refusef(http.StatusGatewayTimeout, "there was no answer within the deadline of %v", limit)
	}
	return c, err
}

// parse returns the time that the request has.
func (s *Server) parse(c *call, body []byte) (time.Duration, error) {
	if err := recommend.DecodeRequest(body, &c.request); err != nil {
		return 0, err
	}
	if c.inTest = s.ledger != nil && c.User != nil; c.inTest {
		c.configuration = s.options.Test.Assign(string(*c.User))
	}
	if c.TimeoutMs == nil {
		return s.options.Timeout, nil
	}
	if *c.TimeoutMs <= 0 {
		return 0, fault.Value.Errorf("expected timeout_ms to be above 0, got %g", *c.TimeoutMs)
	}
	return time.Duration(min(*c.TimeoutMs*1e6, float64(s.options.Timeout))), nil
}

// answer gives a configuration half of the time, so that the baseline can still step in for one that hangs.
func (s *Server) answer(ctx context.Context, c *call, limit time.Duration) error {
	if c.configuration == ab.Baseline {
		return s.within(ctx, c, ab.Baseline, limit)
	}
	first := s.within(ctx, c, c.configuration, limit/2)
	if first == nil || ctx.Err() != nil {
		return first
	}
	err := s.within(ctx, c, ab.Baseline, limit)
	if c.fellBack = err == nil; c.fellBack {
		s.metrics.fallbacks[c.configuration].Inc()
		s.log.Warn("fell back to the baseline", zap.String("configuration", s.backend.configurations[c.configuration].name), zap.Error(first))
	}
	return err
}

// errRetry marks a failure that may be a batch-mate's fault, or that of a device which is now out of the pool.
type errRetry struct{ error }

func (e errRetry) Unwrap() error { return e.error }

func (s *Server) within(ctx context.Context, c *call, configuration int, limit time.Duration) error {
	ctx, cancel := context.WithDeadline(ctx, c.since.Add(limit))
	defer cancel()
	err := s.attempt(ctx, c, configuration, false)
	for range s.backend.workers {
		if _, again := errors.AsType[errRetry](err); !again || ctx.Err() != nil {
			break
		}
		s.metrics.retries.Inc()
		err = s.attempt(ctx, c, configuration, true)
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// attempt takes a request through its three steps. Configurations never share a batch, or each would take as long as
// the slowest.
func (s *Server) attempt(ctx context.Context, c *call, configuration int, alone bool) (err error) {
	defer fault.Recover(&err)
	if err := ctx.Err(); err != nil {
		return err
	}
	chosen, asked := s.backend.configurations[configuration], c.Request
	asked.Settings = asked.Over(chosen.settings)
	q, err := chosen.catalog.prepare(ctx, s.someWorker(), &asked)
	if err != nil {
		return err
	}
	ride, err := s.pool.Do(ctx, q, configuration, alone)
	c.spent[queue] += ride.Waited
	c.batch = ride.Size
	if ride.Size == 0 || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	if err == nil {
		err = q.err()
	}
	if err != nil {
		if s.probe(ride.Device) != nil || ride.Size > 1 {
			return errRetry{err}
		}
		return err
	}
	c.results, err = q.rank(ctx, &c.spent)
	return err
}

// retrieve runs a batch.
func (s *Server) retrieve(ctx context.Context, worker, configuration int, queries []query) {
	s.metrics.batches[worker].Observe(float64(len(queries)))
	s.backend.configurations[configuration].catalog.retrieve(ctx, worker, queries)
	// A dead GPU fails at once, and would take batch after batch until a handler came to look.
	if queries[0].err() != nil {
		_ = s.probe(worker)
	}
}

func (s *Server) record(c *call, err error) {
	status := http.StatusOK
	if err != nil {
		status = statusOf(err)
	}
	if status == http.StatusOK {
		s.metrics.observe(c.configuration, &c.spent)
	} else if status >= http.StatusInternalServerError {
		s.log.Warn("a request failed", zap.Int("status", status), zap.Error(err))
	}
	if c.inTest && status != http.StatusBadRequest && status != http.StatusNotFound {
		s.ledger.Record(c.configuration, ab.Outcome{
			TotalMs: ms(c.spent[total]), QueueMs: ms(c.spent[queue]), Batch: c.batch, FellBack: c.fellBack, Failed: err != nil,
		})
	}
}
