package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
)

// endpoint is a server that speaks streamable HTTP.
type endpoint struct {
	conn   *connection
	client *http.Client
	url    string
	// following starts the session's own stream.
	following sync.Once

	mu sync.Mutex
	// header holds the operator's headers, then also the session and revision that initialize settled.
	header http.Header
}

func httpDialer(config action.Server) (func(*connection) (link, error), error) {
	address, err := policy.Expand(config.URL)
	if err != nil {
		return nil, err
	}
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("its url must start with http:// or https:// and a host")
	}
	header := http.Header{"Accept": {"application/json, " + eventStream}}
	for name, value := range config.Headers {
		if value, err = policy.Expand(value); err != nil {
			return nil, err
		}
		header.Set(name, value)
	}
	return func(conn *connection) (link, error) {
		e := &endpoint{conn: conn, url: address, header: header.Clone()}
		e.client = &http.Client{
			Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute},
			// A redirect would take the operator's headers to a place that the policy does not name.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
		conn.onEnd(e.close)
		return e, nil
	}, nil
}

func (e *endpoint) close() {
	if e.get(headerSession) != "" {
		ctx, cancel := context.WithTimeout(context.Background(), 2*exitWait)
		defer cancel()
		if resp, err := e.do(ctx, http.MethodDelete, nil, nil); err == nil {
			_ = resp.Body.Close()
		}
	}
	e.client.CloseIdleConnections()
}

func (e *endpoint) get(name string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.header.Get(name)
}

func (e *endpoint) set(name, value string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if value != "" {
		e.header.Set(name, value)
	}
}

func (e *endpoint) do(ctx context.Context, method string, header http.Header, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, e.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	e.mu.Lock()
	req.Header = e.header.Clone()
	e.mu.Unlock()
	maps.Copy(req.Header, header)
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := e.client.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // the URL may hold a key
	}
	return resp, err
}

// hangUpWait lets a stream end by itself after its answer, so that its connection can be used again.
const hangUpWait = 100 * time.Millisecond

func (e *endpoint) send(wanted context.Context, m *message, c *call) error {
	if c == nil {
		return e.post(m)
	}
	ctx, hangUp := context.WithCancel(e.conn.ctx)
	go func() {
		defer hangUp()
		defer context.AfterFunc(wanted, func() { time.AfterFunc(hangUpWait, hangUp) })()
		e.conn.fail(c, cmp.Or(e.request(ctx, m, c), errors.New("it closed the stream without an answer; the call may have run")))
	}()
	return nil
}

// post sends a notification or a response.
func (e *endpoint) post(m *message) error {
	if m.method == "notifications/cancelled" && e.get(headerVersion) == "" {
		return nil // with no handshake, hanging up is how to cancel
	}
	resp, err := e.do(e.conn.ctx, http.MethodPost, nil, m.encode())
	if err != nil {
		return err
	}
	if m.method == "notifications/initialized" {
		e.following.Do(func() { go e.follow(e.conn.ctx, &events{retry: time.Second}, nil) })
	}
	return resp.Body.Close()
}

func (e *endpoint) request(ctx context.Context, m *message, c *call) error {
	resp, err := e.do(ctx, http.MethodPost, mirror(m, c.header), m.encode())
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound && e.get(headerSession) != "" {
		return errForgotten
	}
	if c.method == "initialize" {
		e.set(headerSession, resp.Header.Get(headerSession))
	}
	if isEventStream(resp) {
		stream := &events{retry: time.Second}
		stream.read(resp.Body, func(f frame) { e.receive(f, c) })
		if stream.lastID != "" {
			e.follow(ctx, stream, c)
		}
		return nil
	}
	f, err := readBody(resp.Body)
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK && !f.messages[0].failed() {
		err = fmt.Errorf("it answered HTTP %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
		if c.method != "server/discover" || resp.StatusCode >= 500 {
			return err
		}
		f = frame{messages: []*message{failure(codeInvalidRequest, "%v", err)}} // so the client tries initialize
	}
	e.receive(f, c)
	return nil
}

func (e *endpoint) receive(f frame, c *call) {
	if c != nil && c.method == "initialize" {
		e.set(headerVersion, f.messages[0].result.text("protocolVersion"))
	}
	e.conn.receive(f, c)
}

// follow keeps a GET stream open: the rest of the call's, or with no call the session's own.
func (e *endpoint) follow(ctx context.Context, stream *events, c *call) {
	for first := c == nil; c == nil || e.conn.waitsFor(c); first = false {
		if !first {
			select {
			case <-ctx.Done():
				return
			case <-time.After(stream.retry):
			}
		}
		header := http.Header{"Accept": {eventStream}}
		if stream.lastID != "" {
			header.Set("Last-Event-ID", stream.lastID)
		}
		resp, err := e.do(ctx, http.MethodGet, header, nil)
		if err != nil && c != nil {
			return
		} else if err != nil { // the session outlasts a broken network
			stream.retry = max(stream.retry, time.Second)
			continue
		}
		if isEventStream(resp) {
			stream.read(resp.Body, func(f frame) { e.receive(f, c) })
		}
		if _ = resp.Body.Close(); !isEventStream(resp) {
			return
		}
	}
}
