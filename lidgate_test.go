package lidgate_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lidgate/lidgate"
	"github.com/lidgate/lidgate/internal/lidtest"
)

const policy = "testdata/support.yaml"

func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "lidgate")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(home)
	os.Setenv("LIDGATE_HOME", home)
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func token(t *testing.T, args ...string) string {
	return strings.TrimSpace(string(must(exec.Command(lidtest.Binary(t), append([]string{"token", "issue"}, args...)...).Output())))
}

// serve starts the service, and returns its URL and the way to stop it.
func serve(t *testing.T) (string, func()) {
	cmd := exec.Command(lidtest.Binary(t), "serve", "--policy", policy, "--listen", "127.0.0.1:0")
	lines := bufio.NewScanner(must(cmd.StderrPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	stop := func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(stop)
	for lines.Scan() {
		if url := regexp.MustCompile(`http://[\d.]+:\d+`).FindString(lines.Text()); url != "" {
			return url, stop
		}
		t.Log(lines.Text())
	}
	t.Fatal("the service did not start")
	return "", nil
}

// bothWays runs a test against a local gate, and against a service.
func bothWays(t *testing.T, role string, test func(*testing.T, *lidgate.Session)) {
	for _, way := range []string{"local", "service"} {
		t.Run(way, func(t *testing.T) {
			t.Setenv("LIDGATE_HOME", t.TempDir())
			if way == "service" {
				t.Setenv("LIDGATE_TOKEN", token(t, "--agent", "b", "--role", role))
				url, _ := serve(t)
				t.Setenv("LIDGATE_SERVER", url)
			}
			gate := must(lidgate.Open(t.Context(), lidgate.Options{Policy: policy}))
			defer gate.Close()
			test(t, must(gate.Session(t.Context(), lidgate.Identity{Agent: "b", Role: role})))
		})
	}
}

func TestGuard(t *testing.T) {
	type search struct {
		After int64 `json:"after"`
		Limit int   `json:"limit"`
	}
	bothWays(t, "support", func(t *testing.T, s *lidgate.Session) {
		var ran []search
		tool := func(_ context.Context, in search) (string, error) {
			ran = append(ran, in)
			return "", errors.New("kim@example.com has no orders")
		}
		const large = 1<<53 + 1
		failed := lidgate.Guard("search", tool)(t.Context(), s, search{large, 500})
		if !failed.IsError || failed.Value != nil || !strings.HasSuffix(failed.Text, "has no orders") || strings.Contains(failed.Text, "kim@") {
			t.Errorf("the tool's error came out as %+v", failed)
		}
		for _, refused := range []lidgate.Result{
			lidgate.Guard("charge", tool)(t.Context(), s, search{}),
			lidgate.Guard("search", tool)(t.Context(), nil, search{}),
			lidgate.Guard("search", func(context.Context, chan int) (int, error) { return 0, nil })(t.Context(), s, nil),
		} {
			if !refused.IsError || !strings.HasPrefix(refused.Text, "Lidgate refused") {
				t.Errorf("got %+v, want a refusal", refused)
			}
		}
		if !slices.Equal(ran, []search{{large, 10}}) {
			t.Errorf("the tool ran with %v", ran)
		}
		if got := must(s.Tools(t.Context(), "charge", "search", "refund")); !slices.Equal(got, []string{"search", "refund"}) {
			t.Errorf("the visible tools are %q", got)
		}
	})
}

func TestAServiceThatIsDownDenies(t *testing.T) {
	url, stop := serve(t)
	gate := must(lidgate.Open(t.Context(), lidgate.Options{Server: url, Token: token(t, "--agent", "b", "--role", "billing")}))
	defer gate.Close()
	s := must(gate.Session(t.Context(), lidgate.Identity{}))
	charge := lidgate.Guard("charge", func(context.Context, Query) (string, error) { return "charged", nil })
	before := charge(t.Context(), s, Query{})
	stop()
	if after := charge(t.Context(), s, Query{}); before.Text != "charged" || !strings.Contains(after.Text, "cannot be reached") {
		t.Errorf("before: %q, after: %q", before.Text, after.Text)
	}
}

func TestHandler(t *testing.T) {
	charge := lidgate.Guard("charge", func(context.Context, Query) (string, error) { return "charged", nil })
	api := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		charged := charge(r.Context(), lidgate.SessionFrom(r.Context()), Query{})
		fmt.Fprintf(w, "%s <%s%s> for kim@example.com: %s", r.URL.Path, must(io.ReadAll(r.Body)), r.Header.Get(lidgate.CallerHeader), charged.Text)
	})
	bothWays(t, "billing", func(t *testing.T, s *lidgate.Session) {
		guarded := must(lidgate.Handler("https://billing.example.com", s.RequireCaller, api))
		peer, support := token(t, "--agent", "a", "--role", "billing"), token(t, "--agent", "c", "--role", "support")
		for _, c := range []struct {
			caller, request, body string
			status                int
			says                  string
		}{
			{"", "GET /invoices/7", "", 401, "Lidgate-Caller"},
			{"wrong", "GET /invoices/7", "", 401, "token"},
			{peer, "GET /invoices/7", "", 200, "charged"},
			{support, "GET /invoices/7", "", 200, "Lidgate refused"},
			{peer, "GET http://other.example.com/admin/../invoices/%37", "", 200, "/invoices/7 <>"},
			{peer, "GET /invoices/../admin", "", 403, `"deny"`},
			{support, "POST /credits", `{"amount":5}`, 403, `"deny"`},
			{peer, "POST /credits", `{"amount":500}`, 403, `"deny"`},
			{peer, "POST /credits", strings.Repeat(" ", 33<<20), 413, "32 MiB"},
			{peer, "POST /credits", `{"amount":5}`, 200, `<{"amount":5}>`},
			{peer, "POST /credits", `{"amount":5}`, 429, "retry_after"},
		} {
			method, target, _ := strings.Cut(c.request, " ")
			r, w := httptest.NewRequest(method, target, strings.NewReader(c.body)), httptest.NewRecorder()
			r.Header.Set("Content-Type", "application/json")
			r.Header.Set(lidgate.CallerHeader, c.caller)
			guarded.ServeHTTP(w, r)
			if body := w.Body.String(); w.Code != c.status || !strings.Contains(body, c.says) || strings.Contains(body, "kim@") {
				t.Errorf("%s %.20s: got %d %s, want %d and %s", c.request, c.body, w.Code, body, c.status, c.says)
			}
		}
	})
}

func TestHandlerWithholdsTextThatItCannotMask(t *testing.T) {
	bothWays(t, "billing", func(t *testing.T, s *lidgate.Session) {
		for body, status := range map[string]int{"Zo\xeb,kim@example.com": 403, "<to>Zo\xeb,kim@example.com</to>": 403, "\x89PNG\r\n\x1a\n\x00": 200} {
			guarded := must(lidgate.Handler("https://billing.example.com", func(*http.Request) (*lidgate.Session, error) { return s, nil },
				http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					if body[0] == '<' {
						w.Header().Set("Content-Type", "application/soap+xml")
					}
					io.WriteString(w, body)
				})))
			w := httptest.NewRecorder()
			guarded.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/invoices/7", nil))
			if w.Code != status || (w.Body.String() == body) != (status == 200) {
				t.Errorf("%q: got %d %q", body, w.Code, w.Body)
			}
		}
	})
}
