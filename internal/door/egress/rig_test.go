package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/gate"
	"github.com/lidgate/lidgate/internal/lidtest"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

const patience = 30 * time.Second

// rig is a proxy on the real gate, with a client that reaches it as the sandbox would.
type rig struct {
	*Proxy
	t      *testing.T
	gate   *spy
	port   uint16
	roots  *x509.CertPool
	client *http.Client
}

// spy notes what the proxy tells the gate.
type spy struct {
	action.Gate
	use      func(policy string)
	kill     func(session string)
	mu       sync.Mutex
	refusals []string
	results  []action.Result
}

func (s *spy) Decide(ctx context.Context, who action.Identity, a action.Action) (action.Verdict, error) {
	v, err := s.Gate.Decide(ctx, who, a)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !v.Runs() && v.Needs == nil && !a.Dry {
		s.refusals = append(s.refusals, v.Reason)
	}
	return v, err
}

func (s *spy) Finish(ctx context.Context, who action.Identity, r action.Result) (action.Verdict, error) {
	v, err := s.Gate.Finish(ctx, who, r)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.results = append(s.results, r)
	return v, err
}

func openGate(t *testing.T, text string) *spy {
	t.Helper()
	dir := t.TempDir()
	lidtest.WriteFiles(t, dir, map[string]string{"site.pem": lidtest.SiteCA()})
	s, err := store.Open(filepath.Join(dir, "store.db"))
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	parse := func(text string) *policy.Policy {
		p, err := policy.Parse(filepath.Join(dir, "lidgate.yaml"), []byte(text))
		must(t, err)
		return p
	}
	g, err := gate.New(parse(text), s, gate.Options{})
	must(t, err)
	return &spy{
		Gate: g,
		use:  func(text string) { must(t, g.SetPolicy(t.Context(), parse(text))) },
		kill: func(session string) {
			_, err := s.Kill(t.Context(), store.Kill{Session: session}, time.Now(), &action.Record{ID: action.NewID(), Time: time.Now()})
			must(t, err)
		},
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// network returns a policy whose names all lead to loopback. It ends inside its network section.
func network(port uint16, rest string) string {
	return strings.ReplaceAll(`network:
  hosts: {api.test: 127.0.0.1, other.test: 127.0.0.1, a.wild.test: 127.0.0.1}
  ca_files: [site.pem]
`+rest+"\n", "PORT", strconv.Itoa(int(port)))
}

func getenv(pairs ...string) func(string) string {
	return func(name string) string {
		for _, pair := range pairs {
			if value, ok := strings.CutPrefix(pair, name+"="); ok {
				return value
			}
		}
		return ""
	}
}

func newRig(t *testing.T, port uint16, rest string, env ...string) *rig {
	t.Helper()
	r := &rig{t: t, gate: openGate(t, network(port, rest)), port: port, roots: x509.NewCertPool()}
	plan, err := r.gate.Open(t.Context(), action.Identity{Agent: "test"}, action.Opening{Door: "run"})
	if err == nil {
		r.Proxy, err = New(t.Context(), Config{Gate: r.gate, Identity: plan.Identity, Network: plan.Network, Getenv: getenv(env...)})
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	certificates, _ := r.Certificates()
	r.roots.AppendCertsFromPEM(certificates)
	r.client = r.speaking("HTTP/1.1")
	return r
}

// apply puts a new policy in force.
func (r *rig) apply(rest string) {
	r.gate.use(network(r.port, rest))
	plan, err := r.gate.Open(r.t.Context(), r.cfg.Identity, action.Opening{Door: "run"})
	if err != nil || r.Recheck(plan.Network) != nil {
		r.t.Fatal("the new policy failed: ", err)
	}
}

// dial connects to a name and the rig's port.
func (r *rig) dial(host string) *net.TCPConn {
	address, _ := r.names.address(host)
	port := lidtest.Listen(r.t, func(conn *net.TCPConn) { r.Serve(Caught{Conn: conn, To: netip.AddrPortFrom(address, r.port)}) })
	conn, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
	if err != nil {
		panic(err)
	}
	r.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return conn
}

func (r *rig) dialTLS(host, name string, protocols ...string) *tls.Conn {
	return tls.Client(r.dial(host), &tls.Config{ServerName: name, RootCAs: r.roots, NextProtos: protocols})
}

// speaking returns a client of "HTTP/1.1", "HTTP/2.0" or "either".
func (r *rig) speaking(version string) *http.Client {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(version != "HTTP/2.0")
	protocols.SetHTTP2(version != "HTTP/1.1")
	protocols.SetUnencryptedHTTP2(version == "HTTP/2.0")
	return &http.Client{Timeout: patience, Transport: &http.Transport{
		Protocols: protocols, TLSClientConfig: &tls.Config{RootCAs: r.roots}, ExpectContinueTimeout: patience, DisableCompression: true,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			host, _, _ := net.SplitHostPort(address)
			return r.dial(host), nil
		},
	}}
}

// start sends "METHOD URL", with the rig's port put in, and headers as "Name: value".
func (r *rig) start(line string, body io.Reader, headers ...string) *http.Response {
	r.t.Helper()
	method, target, _ := strings.Cut(strings.Replace(line, ".test", fmt.Sprint(".test:", r.port), 1), " ")
	request, _ := http.NewRequestWithContext(r.t.Context(), method, target, body)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	response, err := r.client.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// expect sends a request, and checks its status and that its body holds text.
func (r *rig) expect(status int, text, line, body string, headers ...string) *http.Response {
	r.t.Helper()
	response := r.start(line, strings.NewReader(body), headers...)
	got, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status || !strings.Contains(string(got), text) {
		r.t.Errorf("%s: %d %.400q, %v; want %d and %q", line, response.StatusCode, got, err, status, text)
	}
	return response
}

// say writes raw text, and checks that all that comes back holds each want.
func (r *rig) say(conn net.Conn, text string, wants ...string) string {
	r.t.Helper()
	_, _ = io.WriteString(conn, strings.ReplaceAll(text, "PORT", strconv.Itoa(int(r.port))))
	got, err := io.ReadAll(conn)
	for _, want := range wants {
		if !strings.Contains(string(got), want) {
			r.t.Errorf("%.200q got %.400q, %v; want %q", text, got, err, want)
		}
	}
	return string(got)
}

func (r *rig) recorded(reason string) {
	r.t.Helper()
	eventually(r.t, "a record of "+reason, func() bool {
		r.gate.mu.Lock()
		defer r.gate.mu.Unlock()
		return strings.Contains(strings.Join(r.gate.refusals, "\n"), reason)
	})
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for " + what)
		}
	}
}

// mirror answers with the request as it arrived.
var mirror = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s %s %s\nlength %d\nbody %.100s\n", r.Proto, r.Method, r.RequestURI, len(body), body)
	_ = r.Header.Write(w)
})

func echo(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }

func hear(t *testing.T, from io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(from, got); err != nil || string(got) != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func talk(t *testing.T, conn io.ReadWriter) {
	t.Helper()
	_, _ = conn.Write([]byte("\x00ping"))
	hear(t, conn, "\x00ping")
}

func closed(t *testing.T, from io.Reader) {
	t.Helper()
	if _, err := io.Copy(io.Discard, from); err != nil && strings.Contains(strings.ToLower(err.Error()), "timeout") {
		t.Fatal("the connection stayed open")
	}
}

var versions = []string{"HTTP/1.1", "HTTP/2.0"}

// unfix makes a name resolve to loopback by DNS, not by the policy's hosts.
func (r *rig) unfix(host string) {
	d := *r.dialer.Load() // a copy, as open connections still read the old one
	defer r.dialer.Store(&d)
	address := d.hosts[host]
	d.hosts = maps.Clone(d.hosts)
	delete(d.hosts, host)
	d.lookup = func(context.Context, string, string) ([]netip.Addr, error) { return []netip.Addr{address}, nil }
}
