// Package serve answers requests for recommendations over HTTP.
//
// A request's own goroutine parses, prepares and ranks it, so that a costly one delays no other. Only the encoder's
// pass and the search are batched.
package serve

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/logs"
	"gogpu/gogpu/serve/ab"
	"gogpu/gogpu/serve/batch"
)

// Server is a running server.
type Server struct {
	options  Options
	backend  *backend
	pool     *batch.Pool[query]
	ledger   *ab.Ledger // nil without a test
	metrics  *metrics
	log      *zap.Logger
	http     *http.Server
	address  net.Addr
	patience time.Duration
	accepted atomic.Int64 // requests that hold a place in the queue
	room     bodyRoom

	stopping sync.Once
	drained  chan struct{}
	failure  atomic.Pointer[error]
}

// Start serves a source's catalogue. The port is taken first, so that a busy one is found before a long load.
func Start(ctx context.Context, source Source, o Options) (*Server, error) {
	return start(o, func() (*backend, error) { return open(ctx, source, o) })
}

func start(o Options, open func() (*backend, error)) (*Server, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	address, err := o.address()
	if err != nil {
		return nil, err
	}
	network := "tcp"
	if address.IP.To4() != nil {
		network = "tcp4" // or 0.0.0.0 would open IPv6 too
	}
	listener, err := net.ListenTCP(network, address)
	if err != nil {
		if call, ok := errors.AsType[*os.SyscallError](err); ok {
			err = call.Err
		}
		return nil, fault.Other.Errorf("cannot listen on %s: %w", address, err)
	}
	b, err := open()
	if err != nil {
		_ = listener.Close()
		return nil, err
	}
	s, limited := newServer(o, b, listener.Addr()), limit(listener, o.Queue+spareConnections)
	s.http.ConnState = limited.follow
	go func() {
		err := s.http.Serve(limited)
		if !errors.Is(err, http.ErrServerClosed) {
			s.failure.Store(&err)
			s.Close()
		}
	}()
	s.log.Info("listening", zap.Stringer("address", s.address), zap.Bool("token", o.Token != ""))
	return s, nil
}

func newServer(o Options, b *backend, address net.Addr) *Server {
	s := &Server{options: o, backend: b, address: address, patience: cmp.Or(o.patience, patience), drained: make(chan struct{})}
	s.room.size = cmp.Or(o.room, max(leastRoom, 4*o.MaxBody))
	// A fault under load would otherwise write thousands of lines a second.
	s.log = logs.Warnings().Named("serve").WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, time.Second, 10, 0)
	}))
	if o.Test != nil {
		s.ledger = ab.NewLedger(o.Test)
	}
	s.metrics = newMetrics(s)
	var most []int
	for _, w := range b.workers {
		most = append(most, min(o.Batch, cmp.Or(w.most, o.Batch)))
	}
	s.pool = batch.Start(most, lanes, s.retrieve)
	s.http = &http.Server{
		Handler: s.routes(), ErrorLog: zap.NewStdLog(s.log), MaxHeaderBytes: maxHeader, DisableGeneralOptionsHandler: true,
		ReadTimeout: s.patience, WriteTimeout: 2*s.patience + o.Timeout, IdleTimeout: idleTimeout,
	}
	return s
}

// Address is the host and port that the server listens on.
func (s *Server) Address() string { return s.address.String() }

// Report compares the test's configurations. It is nil without a test.
func (s *Server) Report() *ab.Report {
	if s.ledger == nil {
		return nil
	}
	return new(s.ledger.Report())
}

// Close closes the port, and lets the requests that were accepted finish. It does not wait for them.
func (s *Server) Close() {
	s.stopping.Do(func() {
		go func() {
			var err error
			defer close(s.drained)
			defer fault.Recover(&err)
			s.drain()
		}()
	})
}

func (s *Server) drain() {
	s.log.Info("stopping", zap.Int64("requests", s.accepted.Load()))
	ctx, cancel := context.WithTimeout(context.Background(), s.http.WriteTimeout)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
	// A batch that is stuck on a GPU still uses the catalogue, and must not keep the process from ending.
	freed := make(chan struct{})
	go func() {
		var err error
		defer close(freed)
		defer fault.Recover(&err)
		s.pool.Close()
		s.backend.close()
	}()
	select {
	case <-freed:
	case <-time.After(s.patience):
		s.log.Warn("a batch is still running")
	}
}

// Wait returns once the server has stopped and its requests are answered. Its error is what stopped it, if Close did not.
func (s *Server) Wait(ctx context.Context) error {
	select {
	case <-s.drained:
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := s.failure.Load(); err != nil {
		return fault.Other.Errorf("the server stopped: %w", *err)
	}
	return nil
}
