package serve

import (
	"net"
	"strconv"
	"strings"
	"time"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/serve/ab"
)

// Options configure a server. Test may be nil.
type Options struct {
	Host string
	Port int // 0 takes a free one
	// Token, unless empty, must come with every request for the catalogue or the figures.
	Token string
	// Anonymous allows a server without a token to answer other hosts.
	Anonymous bool
	Queue     int // requests that have been accepted and not yet answered
	Batch     int
	MaxBody   int64
	Timeout   time.Duration // from a request's last byte to its answer
	Test      *ab.Test

	// These replace the constants, in tests.
	patience time.Duration
	room     int64
}

const (
	// How long a client has to send its request, and to take its answer, and how long a batch may outlast its deadline.
	patience      = 10 * time.Second
	idleTimeout   = time.Minute
	maxHeader     = 16 << 10
	mostDiscarded = 64 << 20 // of a body that is refused
	// Beyond those that the queue can hold. More wait in the system's backlog.
	spareConnections = 4096
	// A second lane lets one batch's work on the host overlap another's on the GPU.
	lanes = 2
	// A larger batch is no faster there, and one of long texts could outlast the deadline of the short ones in it.
	mostOnCPU = 16
)

func (o *Options) check() error {
	for _, limit := range []struct {
		name               string
		value, least, most float64
	}{
		{"port", float64(o.Port), 0, 65535},
		{"queue", float64(o.Queue), 1, 1 << 16},
		{"max_batch", float64(o.Batch), 1, 4096},
		{"max_body", float64(o.MaxBody), 1, 1 << 28},
		{"timeout", o.Timeout.Seconds(), 0.001, 3600},
	} {
		if limit.value < limit.least || limit.value > limit.most {
			return fault.Value.Errorf("expected %s to be from %s to %s, got %s", limit.name, decimal(limit.least), decimal(limit.most), decimal(limit.value))
		}
	}
	if len(o.Token) > 4096 || strings.ContainsFunc(o.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fault.Value.Errorf("expected a token of at most 4096 ASCII letters, digits and signs, without spaces")
	}
	return nil
}

func decimal(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

// address judges what the host resolves to, since a name says nothing of who can reach it.
func (o *Options) address() (*net.TCPAddr, error) {
	host := strings.TrimSuffix(strings.TrimPrefix(o.Host, "["), "]")
	if host == "" {
		return nil, fault.Value.Errorf("expected a host such as 127.0.0.1, got none")
	}
	address, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(host, strconv.Itoa(o.Port)))
	if err != nil {
		return nil, fault.Value.Errorf("expected a host such as 127.0.0.1, got %q: %w", o.Host, err)
	}
	if !address.IP.IsLoopback() && o.Token == "" && !o.Anonymous {
		return nil, fault.Value.Errorf("other machines could reach %s, so it needs a token: set GOGPU_TOKEN, or allow anyone with the option anonymous", o.Host)
	}
	return address, nil
}
