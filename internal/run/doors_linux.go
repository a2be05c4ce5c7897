package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/checkpoint"
	"github.com/lidgate/lidgate/internal/door/api"
	"github.com/lidgate/lidgate/internal/door/egress"
	"github.com/lidgate/lidgate/internal/door/mcp"
	"github.com/lidgate/lidgate/internal/sandbox"
)

const (
	socketVariable = "LIDGATE_SOCKET"
	dnsAddress     = "127.0.0.53"
	// maxClients bounds the connections open at once to the session's socket, and to a published port.
	maxClients = 1024
)

// openDoors starts all that listens inside, and the published ports.
func (s *supervisor) openDoors(f *furniture) error {
	packets, err := s.box.ListenPacket("udp", dnsAddress+":53")
	if err != nil {
		return err
	}
	go s.proxy.ServeDNS(packets)
	if err := s.listen("tcp", dnsAddress+":53", s.proxy.ServeDNSStream); err != nil {
		return err
	}
	f.env[socketVariable] = ownFolder + "/gate.sock"
	if err := s.listen("unix", f.env[socketVariable], s.serveSocket); err != nil {
		return err
	}
	if s.proxy.RelaysSSH() {
		f.env["SSH_AUTH_SOCK"] = ownFolder + "/ssh-agent.sock"
		f.file("/etc/ssh/ssh_known_hosts", string(s.proxy.KnownHosts()))
		if err := s.listen("unix", f.env["SSH_AUTH_SOCK"], s.proxy.ServeSSHAgent); err != nil {
			return err
		}
	}
	for _, port := range s.Publish {
		l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(int(port.Host)))
		if err != nil {
			return fmt.Errorf("cannot publish port %d: %w\n\thint: choose another port on the host, as in --publish HOSTPORT:%[1]d", port.Inside, err)
		}
		context.AfterFunc(s.ctx, func() { _ = l.Close() })
		go s.publish(l, strconv.Itoa(int(port.Inside)))
	}
	return nil
}

func (s *supervisor) listen(network, address string, serve func(net.Listener)) error {
	l, err := s.box.Listen(network, address)
	if err == nil {
		go serve(l)
	}
	return err
}

// connect hands a connection to the proxy.
func (s *supervisor) connect(c sandbox.Connection) {
	caught := egress.Caught{Conn: c.Conn, To: c.To, Process: &action.Process{}}
	if c.Process != nil {
		caught.Program, caught.Process = c.Process.Program, s.programs.describe(c.Process)
	}
	s.proxy.Serve(caught)
}

// serveSocket answers `lidgate` inside.
func (s *supervisor) serveSocket(l net.Listener) {
	// Most runs never call, so the routes are built on first use.
	routes := sync.OnceValue(func() http.Handler {
		gate := &sessionGate{Gate: s.gate, run: s}
		mux := http.NewServeMux()
		mux.Handle("/", api.Socket(gate, s.who))
		// The gateway runs out here and sees results for itself, so they may vouch.
		gateway := s.who
		gateway.Vouches = s.Identity.Vouches
		mux.Handle("GET /v1/mcp", (&mcp.Gateway{Gate: gate, Version: s.Version, Stderr: s.Stderr}).UpgradeHandler(gateway))
		return mux
	})
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if s.serving.enter() {
				defer s.serving.leave()
				routes().ServeHTTP(w, r)
			}
		}),
		BaseContext:       func(net.Listener) context.Context { return s.ctx },
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	context.AfterFunc(s.ctx, func() { _ = server.Close() })
	_ = server.Serve(netutil.LimitListener(l, maxClients))
}

// sessionGate is the gate as the session's socket reaches it.
type sessionGate struct {
	action.Gate
	run *supervisor
}

// Decide takes a checkpoint at each prompt, and notes refusals for the summary.
func (g *sessionGate) Decide(ctx context.Context, who action.Identity, a action.Action) (action.Verdict, error) {
	v, err := g.Gate.Decide(ctx, who, a)
	switch {
	case a.Dry || v.Needs != nil:
	case !v.Runs() && v.Verdict != action.Ask:
		g.run.report.refused(a, v)
	case a.Prompt != "":
		if err := g.run.checkpoint(checkpoint.Prompt); err != nil {
			return action.Denial(err), err
		}
	}
	return v, err
}

var errOver = errors.New("lidgate: the run is over")

// calls counts work that must end before the gate closes.
type calls struct{ open sync.RWMutex }

func (c *calls) enter() bool { return c.open.TryRLock() }
func (c *calls) leave()      { c.open.RUnlock() }

// close waits for the calls under way, and lets no more in.
func (c *calls) close() { c.open.Lock() }

// publish carries the host's connections to a server inside.
func (s *supervisor) publish(l net.Listener, port string) {
	<-s.started
	for slots := make(chan struct{}, maxClients); ; {
		slots <- struct{}{}
		outside, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = outside.Close(); <-slots }()
			inside, err := s.box.Dial(s.ctx, "tcp", "127.0.0.1:"+port)
			if err != nil {
				inside, err = s.box.Dial(s.ctx, "tcp", "[::1]:"+port)
			}
			if err != nil {
				return
			}
			defer inside.Close()
			var both sync.WaitGroup
			both.Go(func() { pour(inside, outside) })
			pour(outside, inside)
			both.Wait()
		}()
	}
}

func pour(to, from net.Conn) {
	if _, err := io.Copy(to, from); err != nil {
		_ = to.Close()
	}
	_ = to.(*net.TCPConn).CloseWrite()
}
