// Package remote is the gate behind `lidgate serve` or a sandbox's socket, as a client.
// Whatever goes wrong on the way, its verdict denies.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
)

// Gate is a client of one server. It implements action.Gate.
type Gate struct {
	server, base, token string
	transport           *http.Transport
	place               action.Place
	policy              atomic.Value // the version last heard of
	// patience is how long the server may be silent before it is asked whether it is alive.
	patience time.Duration
}

// New returns a client of server: a URL, host:port, or unix:PATH. It does not connect yet.
func New(server, token string) (*Gate, error) {
	g := &Gate{server: server, token: strings.TrimSpace(token), patience: 2 * api.Heartbeat}
	dialer := &net.Dialer{Timeout: 5 * time.Second}
	g.transport = &http.Transport{
		DialContext: dialer.DialContext, TLSHandshakeTimeout: 10 * time.Second, DisableCompression: true,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute,
	}
	g.place.Workspace, _ = os.Getwd() // with none, the gate's own place holds
	g.place.Home, _ = os.UserHomeDir()
	if socket, ok := strings.CutPrefix(server, "unix:"); ok {
		g.base = "http://lidgate"
		g.transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", strings.TrimPrefix(socket, "//"))
		}
		return g, nil
	}
	if !strings.Contains(server, "://") {
		server = "http://" + server
	}
	u, err := url.Parse(server)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the server's address must be http(s)://HOST[:PORT] or unix:PATH")
	}
	if g.token == "" {
		return nil, errors.New("a server needs a token\n  hint: set LIDGATE_TOKEN to one from `lidgate token issue`")
	}
	if u.Scheme == "https" { // a proxy would see the token of a plain request
		g.transport.Proxy = http.ProxyFromEnvironment
	}
	g.base = strings.TrimSuffix(u.String(), "/")
	return g, nil
}

// Close drops the idle connections.
func (g *Gate) Close() error {
	g.transport.CloseIdleConnections()
	return nil
}

type callerKey struct{}

// WithCaller makes the calls under ctx act for the agent whose token is given: each action must
// then be allowed for both.
func WithCaller(ctx context.Context, token string) context.Context {
	return context.WithValue(ctx, callerKey{}, token)
}

// Call sends in to any route of the API and reads the answer into out. Either may be nil.
// The server's refusal is an *api.Error.
func (g *Gate) Call(ctx context.Context, method, path string, in, out any) error {
	return g.call(ctx, method, path, nil, in, out)
}

func (g *Gate) call(ctx context.Context, method, path string, header http.Header, in, out any) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// A held action may take any time, so only a server that stops answering ends the wait.
	silence := time.AfterFunc(g.patience, func() { cancel(g.whileAlive(ctx)) })
	defer silence.Stop()
	body, err := g.send(ctx, method, path, header, in)
	if err != nil {
		return err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, 4*action.MaxMessage))
	if v, ok := out.(*action.Verdict); ok && err == nil { // it may hold a large result, which this reads faster
		err = jsonv2.Unmarshal(data, v, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	} else if err == nil && out != nil {
		err = json.Unmarshal(data, out)
	}
	if err != nil {
		return fmt.Errorf("the Lidgate server at %s gave a broken answer: %w", g.server, err)
	}
	return nil
}

// whileAlive returns once ctx ends or the server fails to answer a probe.
func (g *Gate) whileAlive(ctx context.Context) error {
	for ctx.Err() == nil {
		probe, cancel := context.WithTimeout(ctx, g.patience)
		body, err := g.send(probe, http.MethodGet, "/healthz", nil, nil)
		if err == nil {
			_, _ = io.Copy(io.Discard, body) // only so that the connection is kept
			_ = body.Close()
			<-probe.Done()
		}
		cancel()
		if err != nil {
			break
		}
	}
	return errors.New("it has stopped answering")
}

// send returns the body of a successful answer. It follows no redirect.
func (g *Gate) send(ctx context.Context, method, path string, header http.Header, in any) (io.ReadCloser, error) {
	var data []byte
	if in != nil {
		var err error
		if data, err = action.Encode(in); err != nil {
			return nil, fmt.Errorf("bad JSON: %w", cmp.Or(errors.Unwrap(err), err))
		}
	}
	r, err := http.NewRequestWithContext(ctx, method, g.base+path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if header != nil {
		r.Header = header
	}
	r.Header.Set("Content-Type", "application/json")
	if g.token != "" {
		r.Header.Set("Authorization", "Bearer "+g.token)
	}
	if caller, ok := ctx.Value(callerKey{}).(string); ok {
		r.Header.Set(api.CallerHeader, caller)
	}
	answer, err := g.transport.RoundTrip(r)
	if err != nil {
		return nil, fmt.Errorf("the Lidgate server at %s cannot be reached: %w", g.server, cmp.Or(context.Cause(ctx), err))
	}
	if answer.StatusCode/100 == 2 {
		return answer.Body, nil
	}
	defer answer.Body.Close()
	var refusal api.Refusal
	if json.NewDecoder(io.LimitReader(answer.Body, 1<<16)).Decode(&refusal) != nil || refusal.Error == "" {
		return nil, fmt.Errorf("the server at %s answered %q, not as Lidgate does", g.server, answer.Status)
	}
	return nil, &api.Error{Status: answer.StatusCode, Text: refusal.Error}
}
