package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

const (
	dialTimeout = 30 * time.Second
	// nextAddress is how long one address of a name is tried alone.
	nextAddress = 250 * time.Millisecond
)

// server is where traffic goes.
type server struct {
	host  string
	port  uint16
	named bool // as action.Route.Named
	tls   bool
	plain bool // it carries unencrypted HTTP, which HTTP_PROXY is for
	// wholeURL says that the host's proxy may be sent requests. Most tunnel to port 443 only.
	wholeURL bool
}

func (s server) String() string { return action.JoinAddress(s.host, s.port) }

// refusedError is a refusal that the proxy makes itself, where the gate cannot see the cause.
type refusedError string

func (e refusedError) Error() string { return string(e) }

// dialer reaches servers as one version of the policy says.
type dialer struct {
	hosts      map[string]netip.Addr
	network    action.Network
	extraRoots []byte // PEM
	lookup     func(ctx context.Context, network, host string) ([]netip.Addr, error)
	parent     func(*url.URL) (*url.URL, error) // the host's own proxy
	tlsConfig  func() *tls.Config
}

func newDialer(network action.Network, getenv func(string) string) (*dialer, error) {
	d := &dialer{hosts: map[string]netip.Addr{}, network: network, lookup: net.DefaultResolver.LookupNetIP}
	for name, fixed := range network.Hosts {
		host, err := action.CanonicalHost(name)
		if err == nil {
			d.hosts[host], err = netip.ParseAddr(fixed)
		}
		if err != nil {
			return nil, fmt.Errorf("network.hosts: %w", err)
		}
	}
	for _, file := range network.CAFiles {
		roots, err := readRoots(file)
		if err != nil {
			return nil, fmt.Errorf("network.ca_files: %w", err)
		}
		d.extraRoots = append(d.extraRoots, roots...)
	}
	d.parent = hostProxy(getenv)
	d.tlsConfig = sync.OnceValue(func() *tls.Config {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM(d.extraRoots)
		return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	})
	return d, nil
}

// readRoots returns a file's certificates and nothing else: a key beside them must stay outside.
func readRoots(file string) (roots []byte, err error) {
	text, err := readText(file)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			roots = append(roots, pem.EncodeToMemory(block)...)
		}
	}
	if roots == nil {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return roots, nil
}

func readText(file string) ([]byte, error) {
	text, err := os.ReadFile(file)
	if len(text) >= 3 && string(text[:3]) == "\uFEFF" {
		text = text[3:]
	}
	return text, err
}

// dial opens a TCP connection to s, at an address that has passed the guard.
func (d *dialer) dial(ctx context.Context, s server) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	parent, err := d.parentOf(s)
	if err != nil {
		return nil, err
	}
	if parent != nil && s.named {
		return d.dialThrough(ctx, parent, s)
	}
	lookup := ctx
	if parent != nil {
		lookup, cancel = context.WithTimeout(ctx, probeTimeout)
		defer cancel()
	}
	addresses, err := d.resolve(lookup, s)
	// Behind a proxy, outside names often resolve only there.
	if _, unresolved := errors.AsType[*net.DNSError](err); parent != nil && (err == nil || unresolved) {
		return d.dialThrough(ctx, parent, s)
	}
	if err != nil {
		return nil, err
	}
	return dialFirst(ctx, addresses, s.port)
}

// isLoopback reports whether traffic to host stays on this machine, whatever DNS says.
func (d *dialer) isLoopback(host string) bool {
	address, fixed := d.hosts[host]
	if !fixed {
		address, _ = netip.ParseAddr(host)
	}
	return address.IsLoopback() || !fixed && host == "localhost"
}

// resolve returns the addresses of s. Unless a rule names s outright, all must be public.
func (d *dialer) resolve(ctx context.Context, s server) (addresses []netip.Addr, err error) {
	if fixed, ok := d.hosts[s.host]; ok {
		addresses = []netip.Addr{fixed}
	} else if s.host == "localhost" {
		addresses = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	} else if addresses, err = d.lookup(ctx, "ip", s.host); err != nil {
		return nil, err
	}
	for _, address := range addresses {
		if class := classOf(address); class != "" && !s.named {
			return nil, refusedError(fmt.Sprintf("%s has a %s address, which only a rule that names %s outright may reach", s.host, class, s))
		}
	}
	return addresses, nil
}

// dialFirst tries the addresses in order, with overlap, and keeps the first that answers.
func dialFirst(ctx context.Context, addresses []netip.Addr, port uint16) (net.Conn, error) {
	type attempt struct {
		conn net.Conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done, over := make(chan attempt), make(chan struct{})
	defer close(over)
	try := func(address netip.Addr) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", netip.AddrPortFrom(address.Unmap(), port).String())
		select {
		case done <- attempt{conn, err}:
		case <-over:
			if err == nil {
				_ = conn.Close()
			}
		}
	}
	failure := errors.New("the name has no address")
	for started, failed := 0, 0; failed < len(addresses); {
		var next <-chan time.Time
		if started < len(addresses) {
			go try(addresses[started])
			started, next = started+1, time.After(nextAddress)
		}
		select {
		case <-next:
		case a := <-done:
			if a.err == nil {
				return a.conn, nil
			}
			if failed++; failed == 1 {
				failure = a.err
			}
		}
	}
	return nil, failure
}

// secure starts TLS on conn and verifies that it reaches host. It closes conn if it fails.
func (d *dialer) secure(ctx context.Context, conn net.Conn, host string, protocols ...string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	config := d.tlsConfig().Clone()
	config.ServerName, config.NextProtos = host, protocols
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secured, nil
}
