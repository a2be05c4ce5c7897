package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
)

// The limits on sessions over HTTP. Each may hold a process for every server.
const (
	maxSessionsEach = 32 // for one identity
	maxSessions     = 4096
	idleLimit       = 30 * time.Minute
)

var errTooManySessions = fmt.Errorf("too many MCP sessions: the limit is %d for one identity and %d in all", maxSessionsEach, maxSessions)

// Handler serves streamable HTTP. The query `?server=NAME` limits a client to some of the servers.
type Handler struct {
	gateway      *Gateway
	authenticate func(*http.Request) (action.Identity, error)
	ctx          context.Context
	stop         context.CancelCauseFunc
	closing      sync.WaitGroup

	mu       sync.Mutex
	sessions map[sessionKey]*httpSession
}

// sessionKey binds a session to whoever opened it, so its id is of no use to anyone else.
type sessionKey struct {
	owner string
	// id is the Mcp-Session-Id. Requests with none share one session for each owner and servers.
	id, servers string
}

type httpSession struct {
	*session
	// outbox holds the messages for the GET stream.
	outbox chan *message
	// Guarded by the handler.
	users    int
	lastUsed time.Time
	idle     *time.Timer
}

// Handler returns a handler that acts as whoever authenticate finds. The caller must close it.
func (g *Gateway) Handler(authenticate func(*http.Request) (action.Identity, error)) *Handler {
	h := &Handler{gateway: g, authenticate: authenticate, sessions: map[sessionKey]*httpSession{}}
	h.ctx, h.stop = context.WithCancelCause(context.Background())
	return h
}

// Close ends every session and its streams, and returns once the servers have stopped.
func (h *Handler) Close() {
	h.mu.Lock()
	h.stop(errClosed)
	h.mu.Unlock()
	h.closing.Wait()
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if origin := r.Header.Get("Origin"); origin != "" {
		if !isLoopback(origin) && !slices.Contains(h.gateway.Origins, origin) {
			reject(w, http.StatusForbidden, "pages from %q may not call this gateway", action.Clip(origin, 200))
			return
		}
		if allowPage(w, r); r.Method == http.MethodOptions { // a browser's preflight, which has no token
			w.WriteHeader(http.StatusNoContent)
			return
		}
	}
	who, err := h.authenticate(r)
	if status := api.Busy(err); status != 0 { // a challenge would have the client drop a good token
		reject(w, status, "%v", err)
		return
	} else if err != nil {
		w.Header().Set("WWW-Authenticate", `Bearer realm="lidgate"`)
		reject(w, http.StatusUnauthorized, "%v", err)
		return
	}
	key := sessionKey{owner: who.Token + string(encode(who)), id: r.Header.Get(headerSession)}
	switch {
	case r.Method == http.MethodPost:
		h.post(w, r, who, key)
	case key.id == "" || r.Method != http.MethodGet && r.Method != http.MethodDelete:
		w.Header().Set("Allow", http.MethodPost)
		reject(w, http.StatusMethodNotAllowed, "use POST, or GET or DELETE with an Mcp-Session-Id")
	default:
		h.getOrDelete(w, r, key)
	}
}

// allowPage lets a browser make the request and read its answer. It sends no cookie with it.
func allowPage(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
	header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	header.Set("Access-Control-Expose-Headers", headerSession)
	header.Add("Vary", "Origin")
}

func isLoopback(origin string) bool {
	u, err := url.Parse(origin)
	if err != nil {
		return false
	}
	address, _ := netip.ParseAddr(u.Hostname())
	return address.IsLoopback() || u.Hostname() == "localhost"
}

func reject(w http.ResponseWriter, status int, format string, args ...any) {
	writeJSON(w, status, failure(codeInvalidRequest, format, args...).to(nil).encode())
}

const unknownSession = "the session is over or unknown: send initialize again"

func (h *Handler) getOrDelete(w http.ResponseWriter, r *http.Request, key sessionKey) {
	s := h.use(key)
	if s == nil {
		reject(w, http.StatusNotFound, unknownSession)
		return
	}
	defer h.done(s)
	if r.Method == http.MethodDelete {
		s.stop(errClosed)
		w.WriteHeader(http.StatusNoContent)
		return
	}
	out := newResponse(w, r, func(*message) {})
	defer out.end()
	out.keepAlive()
	for {
		select {
		case m := <-s.outbox:
			out.notify(m)
		case <-s.ctx.Done():
			return
		case <-r.Context().Done():
			return
		}
	}
}

func (h *Handler) post(w http.ResponseWriter, r *http.Request, who action.Identity, key sessionKey) {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		reject(w, http.StatusUnsupportedMediaType, "the Content-Type must be application/json")
		return
	}
	f, err := readBody(r.Body)
	if err != nil {
		status := http.StatusBadRequest
		if refused, ok := errors.AsType[*api.Error](err); ok {
			status = refused.Status
		}
		reject(w, status, "reading the request: %v", err)
		return
	}
	first := f.messages[0]
	isStateless := r.Header.Get(headerVersion) >= stateless || first.params.child("_meta").has(metaVersion)
	greets := first.method == "initialize" && !isStateless
	if greets {
		key.id = rand.Text()
	} else if isStateless || key.id == "" {
		key.id, key.servers = "", r.URL.RawQuery
	}
	s := h.use(key)
	if s == nil && key.id != "" && !greets {
		reject(w, http.StatusNotFound, unknownSession)
		return
	}
	if s == nil {
		if s, err = h.open(who, key, r.URL.Query()["server"]); err != nil {
			writeJSON(w, http.StatusServiceUnavailable, failure(codeInternal, "%v", err).to(first.id).encode())
			return
		}
	}
	defer h.done(s)
	if greets {
		w.Header().Set(headerSession, key.id)
	}
	s.answer(w, r, f, key.id == "", isStateless)
	if greets && !s.initialized.Load() {
		s.stop(errClosed)
	}
}

func (s *httpSession) answer(w http.ResponseWriter, r *http.Request, f frame, shared, isStateless bool) {
	// Streams cannot be resumed, so a client that hangs up has cancelled, whatever its revision.
	ctx, cancel := context.WithCancelCause(s.ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.Context(), func() { cancel(errCancelled) })()
	out := newResponse(w, r, s.notify)
	defer out.end()
	var answers []*message
	if work := s.accept(f, &client{ctx: ctx, notify: out.notify, header: r.Header, shared: shared}); work != nil {
		answers = work()
	}
	if len(answers) == 0 {
		out.accepted(f.messages[0].isRequest())
		return
	}
	out.answer(statusOf(f, answers[0], isStateless), f.encodeAnswers(answers))
}

// use returns a live session, which does not count as idle until done is called.
func (h *Handler) use(key sessionKey) *httpSession {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.useLocked(key)
}

func (h *Handler) useLocked(key sessionKey) *httpSession {
	s := h.sessions[key]
	if s == nil || s.ctx.Err() != nil {
		return nil
	}
	s.users++
	s.idle.Stop()
	return s
}

func (h *Handler) done(s *httpSession) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s.users--; s.users == 0 && s.ctx.Err() == nil {
		s.lastUsed = time.Now()
		s.idle.Reset(idleLimit)
	}
}

func (h *Handler) open(who action.Identity, key sessionKey, names []string) (*httpSession, error) {
	s := &httpSession{}
	if key.id != "" { // no other session has a GET stream
		s.outbox = make(chan *message, 256)
	}
	var err error
	s.session, err = h.gateway.open(h.ctx, who, names, func(m *message) {
		select {
		case s.outbox <- m:
		default: // the client keeps no stream open for these
		}
	})
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if other := h.useLocked(key); other != nil { // another request got here first
		s.close()
		return other, nil
	}
	if err := h.makeRoom(key.owner); err != nil {
		s.close()
		return nil, err
	}
	s.users, s.idle = 1, time.AfterFunc(idleLimit, func() { s.stop(errClosed) })
	s.idle.Stop()
	h.sessions[key] = s
	h.closing.Go(func() {
		<-s.ctx.Done()
		h.mu.Lock()
		if s.idle.Stop(); h.sessions[key] == s {
			delete(h.sessions, key)
		}
		h.mu.Unlock()
		s.close()
	})
	return s, nil
}

// makeRoom ends the owner's longest idle session if need be, since few clients end their own.
func (h *Handler) makeRoom(owner string) error {
	if h.ctx.Err() != nil {
		return errClosed
	}
	var idlest *httpSession
	count := 0
	for key, s := range h.sessions {
		if key.owner != owner || s.ctx.Err() != nil {
			continue
		}
		if count++; s.users == 0 && (idlest == nil || s.lastUsed.Before(idlest.lastUsed)) {
			idlest = s
		}
	}
	switch {
	case count < maxSessionsEach && len(h.sessions) < maxSessions:
	case idlest == nil:
		return errTooManySessions
	default:
		idlest.stop(errClosed)
	}
	return nil
}
