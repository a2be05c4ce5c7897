package egress

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/url"
	"slices"
	"sync"
)

// stream is a connection whose next bytes can be looked at before they are read.
type stream struct {
	net.Conn
	quick   io.ReadWriter
	pending []byte
	forget  func() bool
	// parent is set on a connection to the host's proxy that takes requests with whole URLs.
	parent *url.URL
}

func asStream(conn net.Conn) *stream {
	if s, ok := conn.(*stream); ok {
		return s
	}
	return &stream{Conn: conn, quick: quick(conn)}
}

// withBuffered returns conn with the bytes put back that in has read ahead.
func withBuffered(conn net.Conn, in *bufio.Reader) *stream {
	s := asStream(conn)
	ahead, _ := in.Peek(in.Buffered())
	s.pending = slices.Concat(ahead, s.pending)
	return s
}

func (s *stream) Read(p []byte) (int, error) {
	if len(s.pending) == 0 {
		return s.quick.Read(p)
	}
	n := copy(p, s.pending)
	s.pending = s.pending[n:]
	return n, nil
}

func (s *stream) Write(p []byte) (int, error) { return s.quick.Write(p) }

func (s *stream) Close() error {
	if s.forget != nil {
		s.forget()
	}
	return s.Conn.Close()
}

// peek waits until at least n bytes are pending.
func (s *stream) peek(n int) error {
	for len(s.pending) < n {
		s.pending = slices.Grow(s.pending, 4096)
		got, err := s.Conn.Read(s.pending[len(s.pending):cap(s.pending)])
		if s.pending = s.pending[:len(s.pending)+got]; err != nil && len(s.pending) < n {
			return err
		}
	}
	return nil
}

// pour copies src to dst and passes its end on. A conversation is fastest through a buffer. Once
// the bytes come in bulk, the kernel moves them between TCP sockets by itself.
func pour(dst net.Conn, src io.Reader) error {
	to, buf := asStream(dst), buffers.Get().(*buffer)
	defer buffers.Put(buf)
	from, _ := src.(*stream)
	for {
		n, err := src.Read(buf[:])
		if n > 0 {
			if _, err := to.Write(buf[:n]); err != nil {
				return err
			}
		}
		if err == nil && n == len(buf) && from != nil && len(from.pending) == 0 {
			if _, err = io.Copy(to.Conn, from.Conn); err == nil {
				err = io.EOF
			}
		}
		if errors.Is(err, io.EOF) {
			return closeWrite(to)
		} else if err != nil {
			return err
		}
	}
}

func closeWrite(conn net.Conn) error {
	if half, ok := asStream(conn).Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// socket returns the connection that lies under any TLS and look-ahead.
func socket(conn net.Conn) net.Conn {
	for {
		switch layer := conn.(type) {
		case *stream:
			conn = layer.Conn
		case interface{ NetConn() net.Conn }:
			conn = layer.NetConn()
		default:
			return conn
		}
	}
}

// reset makes closing conn an error for its peer, so that a broken stream never looks whole.
func reset(conn net.Conn) {
	if tcp, ok := socket(conn).(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
		_ = tcp.Close()
	}
}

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
	// beforeRead runs each time that the buffer is used up, when reading may block.
	beforeRead func() error
}

func (s *source) Read(p []byte) (int, error) {
	if s.beforeRead != nil {
		if err := s.beforeRead(); err != nil {
			return 0, err
		}
	}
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

type buffer [32 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}
