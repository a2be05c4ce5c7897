package egress

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
)

const (
	// maxHead bounds the line and headers of a request or response.
	maxHead = 1 << 20
	// maxFirstHead does so at the sidecar, before a token is known.
	maxFirstHead = 128 << 10
)

// wire is the reading side of an HTTP/1 connection.
type wire struct {
	*bufio.Reader
	source source
}

type source struct {
	conn  net.Conn
	head  int
	limit int // on head, while one is read
}

func (s *source) Read(p []byte) (int, error) {
	if s.limit > 0 && s.head > s.limit {
		return 0, fmt.Errorf("the headers are longer than %d KiB", s.limit>>10)
	}
	n, err := s.conn.Read(p)
	s.head += n
	return n, err
}

func newWire(conn net.Conn) *wire {
	w := &wire{source: source{conn: conn}}
	w.Reader = bufio.NewReaderSize(&w.source, 8<<10)
	return w
}

// readHead runs a parser of headers within a limit.
func readHead[T any](w *wire, limit int, parse func(*bufio.Reader) (T, error)) (T, error) {
	w.source.limit, w.source.head = limit, 0
	defer func() { w.source.limit = 0 }()
	return parse(w.Reader)
}

// stale reports whether a server has closed, or written to, a connection that should be idle. Its
// bytes may lie in any layer's buffer, so this reads through them all and stops at the socket.
func (w *wire) stale() bool {
	s := lowest(w.source.conn)
	defer func(was func() error) { s.beforeRead = was }(s.beforeRead)
	s.beforeRead = func() error { return os.ErrDeadlineExceeded } // the one error that TLS outlives
	_, err := w.Peek(1)
	return !errors.Is(err, os.ErrDeadlineExceeded) || readable(s)
}
