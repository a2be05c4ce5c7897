package mcp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
)

func TestWhatIsInFlightIsBounded(t *testing.T) {
	s := newSession(t.Context(), &Gateway{}, action.Identity{}, nil)
	from := &client{ctx: t.Context()}
	large := &message{id: []byte("1"), method: "ping", params: object{{"a", make([]byte, maxInFlightBytes*2/3)}}}
	first, _ := s.begin(large, from)
	if _, refusal := s.begin(large, from); refusal == nil || !strings.Contains(refusal.err.text("message"), "256 MiB") {
		t.Fatalf("the second got %v", refusal)
	}
	s.run(first)
	if _, refusal := s.begin(large, from); refusal != nil {
		t.Errorf("with the first answered: %s", refusal.encode())
	}
}

func TestAnswersThatNobodyReadsStopTheReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &workers{idle: make(chan func()), room: make(chan struct{}, 2)}
		var started atomic.Int32
		read := make(chan struct{})
		go func() {
			for range 5 {
				w.run(func() { started.Add(1); <-read })
			}
			w.wait()
		}()
		synctest.Wait()
		before := started.Load()
		close(read)
		if synctest.Wait(); before != 2 || started.Load() != 5 {
			t.Errorf("%d jobs started, and then %d", before, started.Load())
		}
	})
}

func TestAnAskThatNobodyAnswersEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSession(t.Context(), &Gateway{}, action.Identity{}, nil)
		var sent []string
		_, err := s.askClient(t.Context(), &message{method: listRoots}, func(m *message) { sent = append(sent, m.method) })
		if err == nil || len(s.asks) > 0 || fmt.Sprint(sent) != "[roots/list notifications/cancelled]" {
			t.Errorf("%v, after %q", err, sent)
		}
	})
}

// idleGate opens any session, and has no news.
type idleGate struct{ action.Gate }

func (idleGate) Open(_ context.Context, who action.Identity, _ action.Opening) (action.Plan, error) {
	return action.Plan{Identity: who}, nil
}

func (idleGate) Watch(ctx context.Context, _ action.Identity) (<-chan action.Event, error) {
	events := make(chan action.Event)
	context.AfterFunc(ctx, func() { close(events) })
	return events, nil
}

func TestASessionLeavesNoGoroutineBehind(t *testing.T) {
	var streams atomic.Int32
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			streams.Add(1)
			<-r.Context().Done()
		}
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2025-11-25"}}`)
	}))
	defer upstream.Close()
	h := (&Gateway{Gate: idleGate{}, Servers: map[string]action.Server{"one": {URL: upstream.URL}}}).
		Handler(func(*http.Request) (action.Identity, error) { return action.Identity{}, nil })
	defer h.Close()
	send := func(method, session, body string) string {
		r, w := httptest.NewRequest(method, "/", strings.NewReader(`{"jsonrpc":"2.0",`+body+`}`)), httptest.NewRecorder()
		r.Header = http.Header{"Content-Type": {"application/json"}, headerSession: {session}}
		h.ServeHTTP(w, r)
		return w.Header().Get(headerSession)
	}
	const sessions = 10
	for i := range int32(sessions) {
		id := send(http.MethodPost, "", `"id":1,"method":"initialize"`)
		for range 3 {
			send(http.MethodPost, id, `"method":"notifications/initialized"`)
		}
		eventually(t, "the session's stream opens", func() bool { return streams.Load() > i })
		send(http.MethodDelete, id, "")
	}
	eventually(t, "no goroutine is left", func() bool {
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
		return !strings.Contains(stacks.String(), "door/mcp.(") && !strings.Contains(stacks.String(), "persistConn")
	})
	if streams.Load() != sessions {
		t.Errorf("%d sessions opened %d streams", sessions, streams.Load())
	}
}

func TestOnlyABadTokenIsChallenged(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		h := (&Gateway{}).Handler(func(*http.Request) (action.Identity, error) { return action.Identity{}, api.Errorf(status, "no") })
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", nil))
		if h.Close(); w.Code != status || (w.Header().Get("WWW-Authenticate") != "") != (status == http.StatusUnauthorized) {
			t.Errorf("%d became %d, with %v", status, w.Code, w.Header())
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
