package serve

import (
	"net"
	"net/http"
	"sync"
)

// limitedListener bounds the open connections, and so their memory. netutil's would hide their CloseWrite, without
// which a client that is refused in mid-request gets a reset in place of the reason.
type limitedListener struct {
	net.Listener
	open    chan struct{}
	closed  chan struct{}
	closing sync.Once
}

func limit(l net.Listener, connections int) *limitedListener {
	return &limitedListener{Listener: l, open: make(chan struct{}, connections), closed: make(chan struct{})}
}

func (l *limitedListener) Accept() (net.Conn, error) {
	select {
	case l.open <- struct{}{}:
	case <-l.closed:
		return nil, net.ErrClosed
	}
	conn, err := l.Listener.Accept()
	if err != nil {
		<-l.open
	}
	return conn, err
}

func (l *limitedListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return l.Listener.Close()
}

// follow is the server's ConnState.
func (l *limitedListener) follow(_ net.Conn, state http.ConnState) {
	if state == http.StateClosed {
		<-l.open
	}
}
