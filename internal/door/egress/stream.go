package egress

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"
)

// stream is a connection whose next bytes can be looked at before they are read. Under TLS, which
// moves one record of 16 KiB at a time, it makes one system call do for many records.
type stream struct {
	net.Conn
	quick   io.ReadWriter
	pending []byte
	ahead   *bulk // what pending lies in, after reading ahead
	filled  bool  // the last read of a socket got all that it had room for
	// beforeRead runs each time that nothing is pending, when reading may block.
	beforeRead func() error

	writing sync.Mutex
	batches bool
	batch   []byte // written, but not sent yet

	forget func() bool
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

func (s *stream) Read(p []byte) (n int, err error) {
	if len(s.pending) == 0 {
		if s.beforeRead != nil {
			if err := s.beforeRead(); err != nil {
				return 0, err
			}
		}
		if !s.filled {
			n, err = s.quick.Read(p)
			_, isSocket := s.Conn.(*net.TCPConn)
			s.filled = isSocket && n == len(p)
			return n, err
		}
		s.ahead = bulks.Get().(*bulk)
		n, err = s.quick.Read(s.ahead[:]) // a socket gives bytes or an error, never both
		s.pending, s.filled = s.ahead[:n], n == len(s.ahead)
	}
	n = copy(p, s.pending)
	if s.pending = s.pending[n:]; len(s.pending) == 0 && s.ahead != nil {
		bulks.Put(s.ahead)
		s.pending, s.ahead = nil, nil
	}
	return n, err
}

func (s *stream) Write(p []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if len(s.batch)+len(p) > len(bulk{}) {
		if err := s.send(); err != nil {
			return 0, err
		}
	}
	if !s.batches || len(p) > len(bulk{}) {
		return s.quick.Write(p)
	}
	if s.batch == nil {
		s.batch = bulks.Get().(*bulk)[:0]
	}
	s.batch = append(s.batch, p...)
	return len(p), nil
}

// setBatching sends what has been written, and says whether further writes wait to leave together.
func (s *stream) setBatching(on bool) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.batches = on
	return s.send()
}

// flush sends what has been written.
func (s *stream) flush() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.send()
}

func (s *stream) send() error {
	if s.batch == nil {
		return nil
	}
	_, err := s.quick.Write(s.batch)
	bulks.Put((*bulk)(s.batch[:cap(s.batch)]))
	s.batch = nil
	return err
}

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
			err = pourBulk(to.Conn, from.Conn)
		}
		if errors.Is(err, io.EOF) {
			return closeWrite(to)
		} else if err != nil {
			return err
		}
	}
}

// pourBulk copies until an error or the end. Waking for each packet would cost more than the copy,
// so after each piece it lets bytes gather, for a moment: they may be the last for a while.
func pourBulk(dst, src net.Conn) error {
	const piece, moment = 4 << 20, 4 * time.Millisecond
	hurry := time.AfterFunc(moment, func() { wakeAt(src, 1) })
	defer hurry.Stop()
	for {
		if _, err := io.CopyN(dst, src, piece); err != nil {
			return err
		}
		wakeAt(src, len(bulk{}))
		hurry.Reset(moment)
	}
}

func closeWrite(conn net.Conn) error {
	if half, ok := asStream(conn).Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// lowest returns the stream that lies under any TLS. Every connection of the proxy has one.
func lowest(conn net.Conn) (found *stream) {
	for {
		switch layer := conn.(type) {
		case *stream:
			found, conn = layer, layer.Conn
		case *tls.Conn:
			conn = layer.NetConn()
		default:
			return found
		}
	}
}

// socket returns the connection that lies under all layers.
func socket(conn net.Conn) net.Conn { return lowest(conn).Conn }

// reset makes closing conn an error for its peer, so that a broken stream never looks whole.
func reset(conn net.Conn) {
	if tcp, ok := socket(conn).(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
		_ = tcp.Close()
	}
}

// A bulk is taken only once bytes come in bulk, so that idle connections stay small.
type (
	buffer [32 << 10]byte
	bulk   [256 << 10]byte
)

var (
	buffers = sync.Pool{New: func() any { return new(buffer) }}
	bulks   = sync.Pool{New: func() any { return new(bulk) }}
)
