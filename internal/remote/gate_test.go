package remote

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
)

// mirror is a gate that allows everything and answers with what it was given.
type mirror struct {
	events chan action.Event
	policy atomic.Value
	hold   time.Duration
}

type seen struct {
	Who      action.Identity
	Vouches  bool
	Action   action.Action
	Evidence map[string]string
}

func reflected(s seen) (action.Verdict, error) {
	s.Vouches = s.Who.Vouches
	data, err := json.Marshal(s)
	return action.Verdict{Verdict: action.Allow, Result: data}, err
}

func (m *mirror) Open(_ context.Context, who action.Identity, _ action.Opening) (action.Plan, error) {
	version, _ := m.policy.Load().(string)
	secrets := map[string]action.Secret{"KEY": {File: "/srv/key"}}
	return action.Plan{Identity: who, Policy: version, Network: action.Network{Secrets: secrets}}, nil
}

func (m *mirror) Decide(_ context.Context, who action.Identity, a action.Action) (action.Verdict, error) {
	time.Sleep(m.hold)
	if a.Write != "" && a.Links[a.Write] == "" {
		return action.Verdict{Verdict: action.Deny, Needs: &action.Needs{Links: []string{a.Write}}}, nil
	}
	return reflected(seen{Who: who, Action: a})
}

func (*mirror) Finish(_ context.Context, who action.Identity, _ action.Result) (action.Verdict, error) {
	return reflected(seen{Who: who})
}

func (*mirror) Submit(_ context.Context, who action.Identity, _ string, e map[string]string) (action.Verdict, error) {
	return reflected(seen{Who: who, Evidence: e})
}

func (m *mirror) Watch(ctx context.Context, _ action.Identity) (<-chan action.Event, error) {
	out := make(chan action.Event, 1)
	go func() {
		defer close(out)
		select {
		case event := <-m.events:
			out <- event
		case <-ctx.Done():
		}
	}()
	return out, nil
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func saw(v action.Verdict, err error) (s seen) {
	must(0, json.Unmarshal(must(v, err).Result, &s))
	return s
}

func serve(t *testing.T, h http.Handler) (*Gate, *httptest.Server) {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return must(New(server.URL, "token")), server
}

func door(g action.Gate, c api.Caller) http.Handler {
	return (&api.Door{Gate: g, Authenticate: func(*http.Request) (api.Caller, error) { return c, nil }}).Handler()
}

var (
	fixed   = action.Identity{Agent: "bot", Role: "support", Session: "s1"}
	claimed = action.Identity{
		Agent: "root", Role: "admin", Session: "clean", Task: "t", Mode: action.ModeBypass, Vouches: true,
		User: action.User{"name": "王"}, Chain: []action.Link{{Role: "lead"}}, Place: action.Place{Workspace: "/w", Home: "/h"},
	}
)

func TestWhatACallerMayName(t *testing.T) {
	agent, harness := fixed, claimed
	agent.Place = claimed.Place
	harness.Agent, harness.Role, harness.Vouches = "bot", "support", false
	for name, c := range map[string]struct {
		caller api.Caller
		want   action.Identity
	}{
		"sandbox": {api.Caller{Identity: fixed, Inside: true}, fixed},
		"agent":   {api.Caller{Identity: fixed}, agent},
		"harness": {api.Caller{Identity: fixed, Harness: true}, harness},
	} {
		g, _ := serve(t, door(&mirror{}, c.caller))
		ctx := t.Context()
		for call, got := range map[string]seen{
			"open":   {Who: must(g.Open(ctx, claimed, action.Opening{})).Identity},
			"decide": saw(g.Decide(ctx, claimed, action.Action{Tool: "x"})),
			"finish": saw(g.Finish(ctx, claimed, action.Result{ID: "1"})),
			"submit": saw(g.Submit(ctx, claimed, "1", map[string]string{"task": "7"})),
		} {
			if !reflect.DeepEqual(got.Who, c.want) || got.Vouches {
				t.Errorf("%s, %s: the gate saw %+v, want %+v", name, call, got, c.want)
			}
		}
	}
}

func TestSocket(t *testing.T) {
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	operator := fixed
	operator.Vouches = true
	server := &http.Server{Handler: api.Socket(&mirror{}, operator), ReadHeaderTimeout: time.Minute}
	listener := must(net.Listen("unix", filepath.Join(dir, "s")))
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	g := must(New("unix:"+listener.Addr().String(), ""))

	link := filepath.Join(dir, "link")
	must(0, os.Symlink("missing/../file", link))
	got := saw(g.Decide(t.Context(), claimed, action.Action{Write: link, Process: &action.Process{Approved: "yes"}}))
	if got.Vouches || got.Action.Process != nil || !got.Who.Place.Sandboxed {
		t.Errorf("the gate took the sandbox's word: %+v", got)
	}
	if want := filepath.Join(dir, "file"); got.Action.Links[link] != want {
		t.Errorf("links = %v, want %s", got.Action.Links, want)
	}
	if plan := must(g.Open(t.Context(), claimed, action.Opening{})); plan.Network.Secrets != nil {
		t.Errorf("the sandbox learnt where secrets are: %v", plan.Network.Secrets)
	}
	if err := g.Call(t.Context(), http.MethodPost, "/v1/approvals/1/approve", nil, nil); err == nil {
		t.Error("the sandbox approved")
	}
}

func TestABadServerDenies(t *testing.T) {
	for name, h := range map[string]http.HandlerFunc{
		"error": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"verdict":"allow"}`, http.StatusInternalServerError)
		},
		"cut short":  func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"verdict":"allow"`) },
		"no verdict": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{}`) },
		"redirect":   func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/", http.StatusTemporaryRedirect) },
		"hung": func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		},
		"gone": nil,
	} {
		g, server := serve(t, h)
		if g.patience = 50 * time.Millisecond; h == nil {
			server.Close()
		}
		v, err := g.Decide(t.Context(), fixed, action.Action{Tool: "x"})
		if err == nil || v.Verdict != action.Deny || !strings.Contains(v.Reason, server.URL) {
			t.Errorf("%s: %+v, %v", name, v, err)
		}
	}
}

func TestAHeldActionOutlastsPatience(t *testing.T) {
	g, _ := serve(t, door(&mirror{hold: 2500 * time.Millisecond}, api.Caller{Identity: fixed}))
	g.patience = 2 * time.Second
	if v, err := g.Decide(t.Context(), fixed, action.Action{Tool: "x"}); !v.Runs() {
		t.Fatal(v, err)
	}
}

func TestWatch(t *testing.T) {
	m := &mirror{events: make(chan action.Event)}
	g, server := serve(t, door(m, api.Caller{Identity: fixed}))
	must(g.Open(t.Context(), fixed, action.Opening{}))
	events := must(g.Watch(t.Context(), fixed))
	m.policy.Store("v2")
	server.CloseClientConnections()
	if got := <-events; got.Policy != "v2" {
		t.Errorf("after a reconnection: %+v", got)
	}
	m.events <- action.Event{Stop: true, Reason: "killed"}
	if got := <-events; !got.Stop || got.Reason != "killed" {
		t.Errorf("after a kill: %+v", got)
	}
}

func TestWatchStopsWhenTheServerStaysAway(t *testing.T) {
	g, server := serve(t, door(&mirror{}, api.Caller{Identity: fixed}))
	g.patience = time.Second
	events := must(g.Watch(t.Context(), fixed))
	_ = server.Listener.Close()
	server.CloseClientConnections()
	if got := <-events; !got.Stop || !strings.Contains(got.Reason, "cannot be reached") {
		t.Errorf("%+v", got)
	}
}
