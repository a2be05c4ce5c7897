// Package egress is the door for network traffic. It asks the gate about each connection and each
// inspected request, carries what is allowed, and answers the rest in the client's own protocol.
package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/lidgate/lidgate/internal/action"
)

// maxConnections bounds the connections that one session holds open.
const maxConnections = 4096

// Config is what a proxy is made from.
type Config struct {
	Gate     action.Gate
	Identity action.Identity
	Network  action.Network
	// Refused, if set, hears of each refusal. It is called from many goroutines.
	Refused func(action.Action, action.Verdict)
	// Getenv reads the host's environment. The default is os.Getenv.
	Getenv func(string) string
}

// Proxy carries one session's traffic.
type Proxy struct {
	cfg     Config
	ctx     context.Context
	cancel  context.CancelFunc
	names   names
	ca      *Authority
	trusted atomic.Bool // clients have been given the CA's certificate
	secrets atomic.Pointer[secrets]
	dialer  atomic.Pointer[dialer]
	// buffered counts the bytes of request bodies in memory.
	buffered *semaphore.Weighted

	mu      sync.Mutex
	open    map[*connection]struct{}
	serving sync.WaitGroup
}

// New makes a proxy and fetches its secrets. The proxy closes its connections when ctx ends.
func New(ctx context.Context, cfg Config) (*Proxy, error) {
	if cfg.Getenv == nil {
		cfg.Getenv = os.Getenv
	}
	p := &Proxy{cfg: cfg, ca: new(Authority), buffered: semaphore.NewWeighted(maxBuffered), open: map[*connection]struct{}{}}
	d, err := newDialer(cfg.Network, cfg.Getenv)
	if err != nil {
		return nil, err
	}
	p.dialer.Store(d)
	s, err := fetchSecrets(ctx, cfg.Network.Secrets, cfg.Getenv)
	if err != nil {
		return nil, err
	}
	p.secrets.Store(s)
	p.ctx, p.cancel = context.WithCancel(ctx)
	return p, nil
}

// Certificates returns, as PEM, what clients must trust beside the system's roots: the proxy's CA
// and the policy's ca_files. Until it is called, a refused TLS connection only gets an alert.
func (p *Proxy) Certificates() ([]byte, error) {
	own, err := p.ca.certificate()
	if err != nil {
		return nil, err
	}
	p.trusted.Store(true)
	return slices.Concat(own, p.dialer.Load().extraRoots), nil
}

// Placeholders returns what stands for each secret, by the name of its variable.
func (p *Proxy) Placeholders() map[string]string {
	env := map[string]string{}
	for _, s := range p.secrets.Load().all {
		env[s.name] = s.placeholder
	}
	return env
}

// Caught is a connection that a program in the sandbox made.
type Caught struct {
	Conn net.Conn
	// To is the address that the program asked for.
	To      netip.AddrPort
	Program string
	Process *action.Process
}

// Serve carries or refuses one connection, and closes it.
func (p *Proxy) Serve(caught Caught) {
	address := caught.To.Addr().Unmap().WithZone("")
	host, known := p.names.host(address)
	c := p.connection(caught.Conn, host, caught.To.Port())
	c.program, c.process = caught.Program, caught.Process
	c.run(func() bool {
		if known {
			c.carry()
		} else {
			c.turnAway(refusing(c.refuse(c.connect(), "no name was given the address "+host+" in this run: look the name up again")))
		}
		return false
	})
}

// Recheck takes a new policy's network, and closes the connections that the policy forbids. With
// an error, the old hosts and ca_files stay, or no secret is put in any more.
func (p *Proxy) Recheck(network action.Network) error {
	var err error
	if !reflect.DeepEqual(network, p.dialer.Load().network) {
		var d *dialer
		if d, err = newDialer(network, p.cfg.Getenv); err == nil {
			p.dialer.Store(d)
		}
	}
	for _, c := range p.connections() {
		c.recheck()
	}
	if old := p.secrets.Load(); !reflect.DeepEqual(network.Secrets, old.wanted) {
		p.secrets.Store(new(secrets).remembering(old)) // a name may now stand for another secret
		fresh, unfetched := fetchSecrets(p.ctx, network.Secrets, p.cfg.Getenv)
		if err = errors.Join(err, unfetched); unfetched == nil {
			p.secrets.Store(fresh.remembering(old))
		}
	}
	return err
}

// Close closes every connection, and waits until the model calls among them are settled.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	p.serving.Wait()
}

func (p *Proxy) connections() []*connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := make([]*connection, 0, len(p.open))
	for c := range p.open {
		all = append(all, c)
	}
	return all
}

// admit counts c among the open connections, unless the proxy is closed or full.
func (p *Proxy) admit(c *connection) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil || len(p.open) >= maxConnections {
		return false
	}
	p.open[c] = struct{}{}
	p.serving.Add(1)
	return true
}

func (p *Proxy) release(c *connection) {
	p.mu.Lock()
	delete(p.open, c)
	p.mu.Unlock()
	p.serving.Done()
}

// accept serves each connection to l until l or the proxy closes.
func (p *Proxy) accept(l net.Listener, serve func(net.Conn)) {
	defer context.AfterFunc(p.ctx, func() { _ = l.Close() })()
	slots := make(chan struct{}, 256)
	for {
		slots <- struct{}{}
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = conn.Close(); <-slots }()
			defer context.AfterFunc(p.ctx, func() { _ = conn.Close() })()
			serve(conn)
		}()
	}
}
