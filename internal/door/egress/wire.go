package egress

import (
	"bufio"
	"errors"
	"net"
	"os"
)

// maxHead bounds the line and headers of a request or response.
const maxHead = 1 << 20

var errHeadTooLong = errors.New("the headers are longer than 1 MiB")

// wire is the reading side of an HTTP/1 connection.
type wire struct {
	*bufio.Reader
	source source
}

type source struct {
	conn   net.Conn
	inHead bool
	head   int
}

func (s *source) Read(p []byte) (int, error) {
	if s.inHead && s.head > maxHead {
		return 0, errHeadTooLong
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

// readHead runs a parser of headers within maxHead.
func readHead[T any](w *wire, parse func(*bufio.Reader) (T, error)) (T, error) {
	w.source.inHead, w.source.head = true, 0
	defer func() { w.source.inHead = false }()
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
