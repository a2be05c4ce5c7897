package egress

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
)

// idleSession is how long a session's proxy, and its secrets, outlast its last connection.
const idleSession = 5 * time.Minute

// Sidecar is the proxy for agents that run elsewhere and name it in HTTPS_PROXY. Each CONNECT and
// each request with a whole URL carries a token, as a bearer token or as the Basic password.
type Sidecar struct {
	Gate action.Gate
	// Authenticate returns the identity that a token fixes.
	Authenticate func(ctx context.Context, token string) (action.Identity, error)
	// Arrive, if set, hears of each client, and may close it. Its context is the one that Authenticate gets.
	Arrive func(context.Context, net.Conn) (_ context.Context, leave func())
	// Authority signs for inspected hosts. Agents must trust it.
	Authority *Authority
	// Getenv is as in Config.
	Getenv func(string) string

	mu       sync.Mutex
	sessions map[[2]string]*session
}

// session is the proxy that one token's connections share.
type session struct {
	open  func() (*Proxy, error)
	end   context.CancelFunc
	users int
	idle  *time.Timer
}

// Serve accepts clients until ctx ends, and then closes l and every connection.
func (s *Sidecar) Serve(ctx context.Context, l net.Listener) error {
	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = l.Close() })
	for {
		conn, err := l.Accept()
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		case err != nil: // out of descriptors, most likely
			slog.Warn("the proxy could not accept a client", "error", err)
			time.Sleep(100 * time.Millisecond)
		default:
			ctx, leave := ctx, func() {}
			if s.Arrive != nil {
				ctx, leave = s.Arrive(ctx, conn)
			}
			clients.Go(func() {
				defer leave()
				s.serveClient(ctx, asStream(conn))
			})
		}
	}
}

func (s *Sidecar) serveClient(ctx context.Context, client *stream) {
	defer func() { _ = client.Close() }()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	in := newWire(client)
	_ = client.SetReadDeadline(time.Now().Add(headTimeout))
	r, err := readHead(in, maxFirstHead, http.ReadRequest)
	if err != nil {
		writeLast(client, failing(http.StatusBadRequest, "this is Lidgate's HTTP proxy, and that was no HTTP request: "+action.Clip(err.Error(), 200))(&http.Request{}))
		return
	}
	_ = client.SetReadDeadline(time.Time{})
	for r != nil {
		r = s.serveRequest(ctx, client, in, r)
	}
}

// serveRequest serves r and what follows it, up to a request for another server or identity.
func (s *Sidecar) serveRequest(ctx context.Context, client *stream, in *wire, r *http.Request) (next *http.Request) {
	own := r.Method != http.MethodConnect && r.URL.Host == ""
	credentials, challenge, status := r.Header.Get("Proxy-Authorization"), "Proxy-Authenticate", http.StatusProxyAuthRequired
	if own {
		credentials, challenge, status = r.Header.Get("Authorization"), "Www-Authenticate", http.StatusUnauthorized
	}
	who, err := s.identify(ctx, credentials)
	if err != nil {
		response := failing(cmp.Or(api.Busy(err), status), err.Error())(r)
		if response.StatusCode == status {
			response.Header.Set(challenge, `Basic realm="Lidgate"`)
		}
		writeLast(client, response)
		return nil
	}
	p, leave, err := s.join(ctx, who)
	defer leave()
	if err != nil {
		writeLast(client, refusing(action.Denial(err))(r))
		return nil
	}
	if own {
		writeLast(client, p.describe(r))
		return nil
	}
	to, err := destination(r)
	if err != nil {
		writeLast(client, failing(http.StatusBadRequest, err.Error())(r))
		return nil
	}
	c := p.connection(client, to.host, to.port)
	c.to, c.connecting = to, r.Method == http.MethodConnect
	c.run(func() bool {
		if c.connecting {
			withBuffered(client, in.Reader)
			c.carry()
			return false
		}
		h, host, scheme := newHTTP1(c, client, in), r.URL.Host, r.URL.Scheme
		h.owns = func(r *http.Request) bool {
			return r.URL.Host == host && r.URL.Scheme == scheme && r.Header.Get("Proxy-Authorization") == credentials
		}
		next = h.serve(r)
		return next != nil
	})
	return next
}

func (s *Sidecar) identify(ctx context.Context, credentials string) (action.Identity, error) {
	scheme, token, _ := strings.Cut(credentials, " ")
	if token = strings.TrimSpace(token); strings.EqualFold(scheme, "basic") {
		pair, _ := base64.StdEncoding.DecodeString(token)
		user, password, _ := strings.Cut(string(pair), ":")
		if token = password; token == "" {
			token = user
		}
	} else if !strings.EqualFold(scheme, "bearer") {
		token = ""
	}
	if token == "" {
		return action.Identity{}, errors.New("the proxy needs a token: set HTTPS_PROXY=http://agent:TOKEN@HOST:PORT")
	}
	return s.Authenticate(ctx, token)
}

func destination(r *http.Request) (to server, err error) {
	if r.Method == http.MethodConnect {
		to.host, to.port, err = action.ParseAddress(r.RequestURI)
		return to, err
	}
	u, err := action.ParseURL(r.URL.Scheme + "://" + r.URL.Host)
	return server{host: u.Host, port: u.Port, tls: u.Scheme == "https", plain: u.Scheme == "http"}, err
}

// describe serves what an agent's environment needs: the certificates, and the placeholders.
func (p *Proxy) describe(r *http.Request) *http.Response {
	var text []byte
	switch r.URL.Path {
	case "/ca.pem":
		var err error
		if text, err = p.Certificates(); err != nil {
			return failing(http.StatusInternalServerError, err.Error())(r)
		}
	case "/env":
		placeholders := p.Placeholders()
		for _, name := range slices.Sorted(maps.Keys(placeholders)) {
			text = fmt.Appendf(text, "%s=%s\n", name, placeholders[name])
		}
	default:
		return failing(http.StatusNotFound, "this is Lidgate's proxy: name it in HTTPS_PROXY, or get /ca.pem or /env")(r)
	}
	return fixedResponse(http.StatusOK, http.Header{"Content-Type": {"text/plain; charset=utf-8"}}, text)
}

// join returns the proxy of an identity's session. The caller must call leave, even after an error.
func (s *Sidecar) join(ctx context.Context, who action.Identity) (p *Proxy, leave func(), err error) {
	identity, _ := action.Encode(who) // it came from JSON
	key := [2]string{who.Token, string(identity) + who.Expires.String()}
	s.mu.Lock()
	se := s.sessions[key]
	if se == nil {
		se = s.start(ctx, key, who)
	}
	se.users++
	s.mu.Unlock()
	if p, err = se.open(); err != nil {
		se.end()
	}
	return p, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		se.users--
		se.idle.Reset(idleSession)
	}, err
}

// start lists a new session. The caller holds s.mu.
func (s *Sidecar) start(ctx context.Context, key [2]string, who action.Identity) *session {
	ctx, cancel := context.WithCancel(ctx)
	se := new(session)
	forget := func() {
		if s.sessions[key] == se {
			delete(s.sessions, key)
		}
		cancel()
	}
	se.end = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		forget()
	}
	se.idle = time.AfterFunc(idleSession, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if se.users == 0 {
			forget()
		}
	})
	se.open = sync.OnceValues(func() (*Proxy, error) { return s.open(ctx, who, se.end) })
	if s.sessions == nil {
		s.sessions = map[[2]string]*session{}
	}
	s.sessions[key] = se
	return se
}

// open makes a session's proxy, and calls end when the session is killed or its token expires.
func (s *Sidecar) open(ctx context.Context, who action.Identity, end func()) (*Proxy, error) {
	opening := action.Opening{Door: "proxy"}
	plan, err := s.Gate.Open(ctx, who, opening)
	if err != nil {
		return nil, err
	}
	who.Session = plan.Identity.Session
	events, err := s.Gate.Watch(ctx, who)
	if err != nil {
		return nil, err
	}
	p, err := New(ctx, Config{Gate: s.Gate, Identity: who, Network: plan.Network, Getenv: s.Getenv})
	if err != nil {
		return nil, err
	}
	p.ca = s.Authority
	p.trusted.Store(true)
	go func() {
		defer end()
		if !who.Expires.IsZero() {
			defer time.AfterFunc(time.Until(who.Expires), end).Stop()
		}
		for event := range events {
			if event.Stop {
				return
			}
			if plan, err := s.Gate.Open(ctx, who, opening); err != nil || p.Recheck(plan.Network) != nil {
				return // the next connection opens the session again, and hears why it cannot
			}
		}
	}()
	return p, nil
}
