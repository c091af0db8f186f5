package serve

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"

	"gogpu/gogpu/fault"
)

const (
	// smallBody is how much of a body takes no room, so that large requests never crowd out ordinary ones.
	smallBody = 16 << 10
	leastRoom = 256 << 20
)

// bodyRoom bounds the bytes of the requests that are being read or answered. The queue cannot, since a request takes
// its place there only once it has arrived.
type bodyRoom struct {
	size int64
	used atomic.Int64
}

var errNoRoom = errors.New("no room for the body")

// body takes room as its bytes arrive, so that a client which only announces a large one holds none.
type body struct {
	source      io.Reader
	room        *bodyRoom
	read, taken int64
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	b.read += int64(n)
	if more := b.read - smallBody - b.taken; more > 0 {
		if b.taken += more; b.room.used.Add(more) > b.room.size {
			return n, errNoRoom
		}
	}
	return n, err
}

func (b *body) release() {
	if b.taken > 0 {
		b.room.used.Add(-b.taken)
		b.taken = 0
	}
}

func (s *Server) readBody(r *http.Request, b *body) (data []byte, err error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, refusef(http.StatusUnsupportedMediaType, "expected plain JSON, got the encoding %.40q", encoding)
	}
	if r.ContentLength <= s.options.MaxBody {
		data, err = io.ReadAll(io.LimitReader(b, s.options.MaxBody+1))
	}
	switch {
	case max(b.read, r.ContentLength) > s.options.MaxBody:
		b.discard(r)
		return nil, refusef(http.StatusRequestEntityTooLarge, "expected a body of at most %s", fault.Bytes(s.options.MaxBody))
	case errors.Is(err, errNoRoom):
		b.discard(r)
		return nil, refusef(http.StatusTooManyRequests, "large requests fill the %s that they may take: try again shortly", fault.Bytes(b.room.size))
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, refusef(http.StatusRequestTimeout, "the body did not arrive within %v", s.patience)
	case err != nil:
		return nil, refusef(http.StatusBadRequest, "the body could not be read: %w", err)
	}
	return data, nil
}

// discard drops the rest, since most clients read no answer until they have sent it all. One that waits for
// "100 Continue" has sent nothing before the first read.
func (b *body) discard(r *http.Request) {
	b.release()
	if b.read > 0 || r.Header.Get("Expect") == "" {
		_, _ = io.CopyN(io.Discard, b.source, mostDiscarded)
	}
}
