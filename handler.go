package lidgate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
)

// CallerHeader carries the token of the agent that a service acts for.
const CallerHeader = api.CallerHeader

// Handler returns a handler that passes to next only the requests that the policy's endpoint rules
// allow. origin, such as "https://billing.example.com", is the service's name in those rules; the
// Host header is the client's word, and is ignored.
//
// session says whose request it is. If the request has a Lidgate-Caller, the session acts for that
// caller too. A refusal is 401, 403, or 429 with Retry-After, with the verdict as the body. Where
// the policy masks output, the response is buffered.
func Handler(origin string, session func(*http.Request) (*Session, error), next http.Handler) (http.Handler, error) {
	base, err := action.ParseURL(origin)
	if err != nil {
		return nil, err
	}
	if base.RequestURI() != "/" {
		return nil, fmt.Errorf("the origin %q may hold only a scheme, a host and a port", origin)
	}
	return &handler{base.Scheme + "://" + base.Authority(), session, next}, nil
}

// RequireCaller is a session function for Handler. It refuses a request that names no caller, so
// that no agent gets the service's own rights by leaving its token out.
func (s *Session) RequireCaller(r *http.Request) (*Session, error) {
	if r.Header.Get(CallerHeader) == "" {
		return nil, errors.New("send your agent token in the header " + CallerHeader)
	}
	return s, nil
}

type sessionKey struct{}

// SessionFrom returns the session of a request that Handler let through, or nil.
func SessionFrom(ctx context.Context) *Session {
	s, _ := ctx.Value(sessionKey{}).(*Session)
	return s
}

type handler struct {
	origin  string
	session func(*http.Request) (*Session, error)
	next    http.Handler
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s, err := h.identify(r)
	if err != nil {
		refuse(w, http.StatusUnauthorized, action.Denial(err))
		return
	}
	r = r.Clone(context.WithValue(r.Context(), sessionKey{}, s))
	a, err := h.normalise(w, r)
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		refuse(w, http.StatusRequestEntityTooLarge, action.Denial(fmt.Errorf("the body is larger than %d MiB", action.MaxBody>>20)))
		return
	} else if err != nil {
		refuse(w, http.StatusBadRequest, action.Denial(err))
		return
	}
	v := s.Decide(r.Context(), a)
	if !v.Runs() {
		refuse(w, http.StatusForbidden, v)
		return
	}
	if v.Route != nil && v.Route.Body != nil {
		r.Header.Del("Content-Encoding")
		setBody(r, v.Route.Body)
	}
	if !v.Finish && (v.Route == nil || !v.Route.Masks) {
		h.next.ServeHTTP(w, r)
		return
	}
	r.Header.Del("Accept-Encoding") // neither a compressed body nor a slice of one can be masked
	r.Header.Del("Range")
	held := &heldResponse{header: http.Header{}, status: http.StatusOK}
	h.next.ServeHTTP(held, r)
	held.release(r.Context(), w, s, v)
}

func (h *handler) identify(r *http.Request) (*Session, error) {
	s, err := h.session(r)
	if err == nil && s == nil {
		err = errors.New("the request has no session")
	}
	if token := r.Header.Get(CallerHeader); err == nil && token != "" {
		return s.For(r.Context(), token)
	}
	return s, err
}

// normalise returns r as an action, and makes r say just what the action does.
func (h *handler) normalise(w http.ResponseWriter, r *http.Request) (Action, error) {
	for _, name := range [...]string{CallerHeader, "X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url"} {
		r.Header.Del(name)
	}
	path, err := action.CanonicalPath(r.URL.EscapedPath())
	if err != nil {
		return Action{}, err
	}
	if r.URL.Path, err = url.PathUnescape(path); err != nil {
		return Action{}, err
	}
	r.URL.RawPath, r.URL.Opaque = path, ""
	r.RequestURI = r.URL.RequestURI()
	a := Action{HTTP: r.Method + " " + h.origin + r.RequestURI}
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, action.MaxBody))
	setBody(r, data)
	if upgrade := r.Header.Get("Upgrade") != ""; len(data) > 0 || upgrade {
		a.Body = &action.Body{Type: r.Header.Get("Content-Type"), Encoding: r.Header.Get("Content-Encoding"), Data: data, Stream: upgrade}
	}
	return a, err
}

func setBody(r *http.Request, data []byte) {
	r.Header.Del("Content-Length")
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
}

func refuse(w http.ResponseWriter, status int, v Verdict) {
	if v.RetryAfter > 0 {
		status = http.StatusTooManyRequests
		w.Header().Set("Retry-After", strconv.Itoa(v.RetryAfter))
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v) // fails only if the client has gone
}

// heldResponse keeps a response back until the gate has seen it.
type heldResponse struct {
	header http.Header
	status int
	body   []byte
	err    error
}

func (h *heldResponse) Header() http.Header { return h.header }

func (h *heldResponse) WriteHeader(status int) {
	if h.status == http.StatusOK && h.body == nil && status >= http.StatusOK {
		h.status = status
	}
}

func (h *heldResponse) Write(data []byte) (int, error) {
	if len(h.body)+len(data) > action.MaxBody {
		h.err = fmt.Errorf("the response is larger than the %d MiB that can be checked", action.MaxBody>>20)
		return 0, h.err
	}
	h.body = append(h.body, data...)
	return len(data), nil
}

func (h *heldResponse) release(ctx context.Context, w http.ResponseWriter, s *Session, v Verdict) {
	result := action.Result{ID: v.ID, Failed: h.status >= http.StatusBadRequest}
	isText := utf8.Valid(h.body)
	kind, parameters, _ := mime.ParseMediaType(cmp.Or(h.header.Get("Content-Type"), http.DetectContentType(h.body)))
	saysText := strings.HasPrefix(kind, "text/") || strings.Contains(kind, "json") || strings.HasSuffix(kind, "xml") || parameters["charset"] != ""
	if isText {
		result.Result = quote(string(h.body)) // the gate finds the JSON in text
	} else if h.header.Get("Content-Encoding") != "" || saysText {
		h.err = errors.New("the response is compressed, or is text that is not UTF-8, so it cannot be masked")
	}
	released := s.finish(ctx, result)
	if h.err != nil {
		released = action.Denial(h.err)
	}
	if !released.Runs() {
		refuse(w, http.StatusForbidden, released)
		return
	}
	if isText {
		h.body = []byte(text(released.Result))
	}
	maps.Copy(w.Header(), h.header)
	w.Header().Del("Content-Length")
	if released.Warning != "" {
		w.Header().Set("Lidgate-Warning", released.Warning)
	}
	w.WriteHeader(h.status)
	_, _ = w.Write(h.body) // fails only if the client has gone
}
