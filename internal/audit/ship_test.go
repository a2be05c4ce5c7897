package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/lidtest"
	"github.com/lidgate/lidgate/internal/store"
)

// received is what a collector has taken, by sequence number.
type received struct {
	mu      sync.Mutex
	records map[int64]action.Record
}

func (r *received) take(line []byte) {
	var got struct {
		action.Record
		Seq int64
	}
	if json.Unmarshal(line, &got) != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.records == nil {
		r.records = map[int64]action.Record{}
	}
	r.records[got.Seq] = got.Record
}

func (r *received) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.records)
}

func (r *received) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(io.LimitReader(request.Body, 100<<10))
	if err != nil || len(body) == 100<<10 {
		_, _ = io.Copy(io.Discard, request.Body)
		w.WriteHeader(http.StatusRequestEntityTooLarge)
		return
	}
	for line := range bytes.Lines(body) {
		r.take(line)
	}
}

func shipTo(collectors ...action.Collector) Config {
	return Config{Audit: action.AuditConfig{Ship: collectors}}
}

func TestEveryRecordArrivesAfterAnOutage(t *testing.T) {
	lidtest.EachStore(t, func(t *testing.T, url func(testing.TB) string) {
		var got received
		var up atomic.Bool
		var failures, warnings atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case up.Load():
				got.ServeHTTP(w, r)
			case failures.Add(1)%2 == 0:
				w.WriteHeader(http.StatusServiceUnavailable)
			default:
				panic(http.ErrAbortHandler)
			}
		}))
		defer server.Close()
		const processes, writers, each = 3, 8, 150
		shared := url(t)
		var wg sync.WaitGroup
		for range processes {
			s := open(t, shared)
			defer Start(s, func() Config { return shipTo(action.Collector{HTTP: server.URL}) }, func(error) { warnings.Add(1) })()
			for range writers {
				wg.Go(func() {
					for range each {
						if err := s.Commit(t.Context(), func(tx *store.Tx) error { return tx.Record(&action.Record{ID: action.NewID()}) }); err != nil {
							t.Error(err)
						}
					}
				})
			}
		}
		wg.Wait() // no writer waits for the collector
		eventually(t, "the outage is noticed", func() bool { return warnings.Load() > 0 })
		up.Store(true)
		eventually(t, "every record has arrived", func() bool { return got.count() == processes*writers*each })
	})
}

func TestFileResumesFromItsCursor(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "later", "audit.jsonl")
	s, c := open(t, store.Memory, action.Record{ID: "a"}), shipTo(action.Collector{File: path})
	same(t, Once(t.Context(), s, c) != nil, true)
	lidtest.WriteFiles(t, dir, map[string]string{"later/audit.jsonl": `{"id":"torn`})
	check(t, Once(t.Context(), s, c))
	add(t, s, action.Record{ID: "b"})
	Start(s, func() Config { return c }, func(err error) { t.Error(err) })() // as brief as a hook
	lines := strings.Split(string(must(os.ReadFile(path))), "\n")
	same(t, len(lines), 4)
	same(t, lines[1][:9]+lines[2][:9], `{"id":"a"{"id":"b"`)
}

func TestHTTPCollector(t *testing.T) {
	var got received
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/sign-in":
		case r.Header.Get("Authorization") != "Bearer right":
			_, _ = io.Copy(io.Discard, r.Body)
			http.Redirect(w, r, "/sign-in", http.StatusFound)
		default:
			got.ServeHTTP(w, r)
		}
	}))
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	c := shipTo(action.Collector{HTTP: server.URL + "/?key=hunter2", CAFile: ca, Headers: map[string]string{"Authorization": "Bearer ${KEY}"}})
	s := open(t, store.Memory, action.Record{ID: "a"}, action.Record{ID: "huge", Args: must(action.Encode(strings.Repeat("x", 200<<10)))}, action.Record{ID: "c"})
	for key, want := range map[string]string{"": "KEY is not set", "wrong": "302"} {
		t.Setenv("KEY", key)
		if text := fmt.Sprint(Once(t.Context(), s, c)); !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("got %q, want %q and no secret", text, want)
		}
	}
	t.Setenv("KEY", "right")
	check(t, Once(t.Context(), s, c))
	same(t, fmt.Sprintf("%d %s", got.count(), got.records[2].Detail), `3 {"truncated":true}`)
}

func TestOTLPCollector(t *testing.T) {
	var got received
	answer := `{"partialSuccess":{"rejectedLogRecords":"1","errorMessage":"too old"}}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var export struct {
			ResourceLogs []struct {
				ScopeLogs []struct {
					LogRecords []struct {
						TimeUnixNano   string
						SeverityNumber int
						Body           struct{ StringValue string }
					}
				}
			}
		}
		if err := json.NewDecoder(r.Body).Decode(&export); err != nil || r.URL.Path != "/v1/logs" {
			t.Errorf("%s: %v", r.URL.Path, err)
		}
		for _, record := range export.ResourceLogs[0].ScopeLogs[0].LogRecords {
			if record.TimeUnixNano == fmt.Sprint(t0.UnixNano()) && record.SeverityNumber == 13 {
				got.take([]byte(record.Body.StringValue))
			}
		}
		_, _ = io.WriteString(w, answer)
	}))
	defer server.Close()
	s, c := open(t, store.Memory, action.Record{Verdict: action.Deny}), shipTo(action.Collector{OTLP: server.URL})
	same(t, strings.Contains(fmt.Sprint(Once(t.Context(), s, c)), "rejected 1 records"), true)
	answer = `{"partialSuccess":{}}`
	add(t, s, action.Record{Verdict: action.Deny})
	check(t, Once(t.Context(), s, c))
	same(t, got.count(), 2)
}

func TestSyslogKeepsWhatAServerDropped(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	var got received
	go func() {
		for first := true; ; first = false {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if first {
				_, _ = conn.Read(make([]byte, 1)) // then dies with the rest unread
			}
			for in, size := bufio.NewReader(conn), 0; !first; {
				digits, err := in.ReadString(' ')
				if _, bad := fmt.Sscan(digits, &size); err != nil || bad != nil {
					break
				}
				message := must(io.ReadAll(io.LimitReader(in, int64(size))))
				if head, line, _ := bytes.Cut(message, []byte(" lidgate - audit - ")); bytes.HasPrefix(head, []byte("<110>1 2027-01-01T12:00:00.000000Z ")) {
					got.take(line)
				}
			}
			_ = conn.Close()
		}
	}()
	s := open(t, store.Memory, action.Record{Target: "two\nlines"}, action.Record{Target: "中文"})
	c := shipTo(action.Collector{Syslog: "tcp://" + listener.Addr().String()})
	same(t, Once(t.Context(), s, c) != nil, true)
	check(t, Once(t.Context(), s, c))
	same(t, got.count(), 2)
}

func TestRetentionWaitsForTheCollector(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "later")
	old := time.Now().Add(-48 * time.Hour)
	s := open(t, store.Memory, action.Record{Time: old}, action.Record{Time: old}, action.Record{Time: time.Now()})
	c := shipTo(action.Collector{File: filepath.Join(dir, "audit.jsonl")})
	c.Audit.Retention = 24 * time.Hour
	same(t, Once(t.Context(), s, c) != nil, true)
	same(t, must(s.Verify(t.Context(), store.Link{})).Pruned.Seq, 0)
	check(t, os.Mkdir(dir, 0o700))
	check(t, Once(t.Context(), s, c))
	same(t, must(s.Verify(t.Context(), store.Link{})).Pruned.Seq, 2)
}

func TestBadSettingsAreRefused(t *testing.T) {
	for want, settings := range map[string]interface{ Validate() error }{
		"exactly one":   action.Collector{File: "/a", HTTP: "https://example.com"},
		"absolute":      action.Collector{File: "audit.jsonl"},
		"UDP":           action.Collector{Syslog: "udp://example.com:514"},
		"https://":      action.Collector{OTLP: "example.com:4317"},
		"least is 24h":  action.AuditConfig{Retention: 6 * time.Minute},
		"between 0":     action.AlertConfig{Budget: 80},
		"be turned off": action.AlertConfig{Off: []string{action.AlertRisk}},
	} {
		if got := fmt.Sprint(settings.Validate()); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
