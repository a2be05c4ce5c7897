package limits

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// service is `lidgate serve` under the cap on memory.
type service struct {
	t          *testing.T
	host       *lidtest.Host
	URL, Proxy string
}

func newService(t *testing.T) *service {
	s := &service{t: t, host: newHost(t, "")}
	serve := capped(t, s.host, "serve --json --listen 127.0.0.1:0 --proxy 127.0.0.1:0")
	serve.Stderr = t.Output()
	out, _ := serve.StdoutPipe()
	if err := serve.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = serve.Wait() })
	if err := json.NewDecoder(out).Decode(s); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *service) token() string {
	return strings.TrimSpace(s.host.Shell("$lidgate token issue --agent a --role r 2>$TOP/said").Want(0).Output)
}

// post returns the status and the ends of the answer. Each call has a connection of its own.
func (s *service) post(token, url string, body io.Reader) string {
	request, _ := http.NewRequestWithContext(s.t.Context(), http.MethodPost, url, body)
	request.Header, request.Close = http.Header{"Authorization": {"Bearer " + token}}, true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	var answer ends
	_, _ = io.Copy(&answer, response.Body) // what is cut short fails the caller's check
	return fmt.Sprintf("%d %s", response.StatusCode, answer.text)
}

func (s *service) wantServed(token string) {
	s.t.Helper()
	began := time.Now()
	if got := s.post(token, s.URL+"/v1/decide", strings.NewReader(note+"1}}")); !strings.Contains(got, allowed) {
		s.t.Fatalf("a good token got: %s", got)
	}
	s.t.Logf("a good token was served in %s", time.Since(began).Round(time.Millisecond))
}

// open sends the start of a request, and leaves its connection open.
func (s *service) open(url, text string) net.Conn {
	s.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	_, _ = io.WriteString(conn, text) // the service may have closed it already
	return conn
}

func head(token string, length int) string {
	return fmt.Sprintf("POST /v1/decide HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n", token, length)
}

func call(token string) string { return head(token, len(note)+3) + "\r\n" + note + "1}}" }

// status reads one answer, and returns 0 if the connection has ended.
func status(conn net.Conn) int {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0
	}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusUnauthorized {
		_ = response.Body.Close()
	}
	return response.StatusCode
}

func TestAPIBodies(t *testing.T) {
	s := newService(t)
	token := s.token()
	for _, c := range []struct {
		name, path string
		body       io.Reader
		status     int
		want       string
	}{
		{"10 MiB", "/v1/decide", padded(note+`"`, "a", 10*mib, `"}}`), 200, allowed},
		{"a long action", "/v1/decide", padded(note+`"`, "a", 64*mib, `"}}`), 413, "larger than 64 MiB"},
		{"a long result", "/v1/results", padded(`{"result":"`, "a", 64*mib, `"}`), 413, "larger than 64 MiB"},
		{"a long form", "/v1/tokens", padded(`{"agent":"`, "a", 64<<10, `"}`), 413, "64 KiB"},
		{"deep", "/v1/decide", nested(note, "[", "", "]", 129, "}}"), 200, "deeper than 128 levels"},
		{"very deep", "/v1/decide", nested(note, "[", "", "]", mib, "}}"), 400, "bad JSON"},
		{"too many values", "/v1/decide", padded(note+"[", "1,", 30*mib, "1]}}"), 200, "more than 4000000 values"},
		{"many evaluations", "/access/v1/evaluations", padded(`{"evaluations":[`, "{},", 1000, "{}]}"), 400, "1000"},
		{"long evaluations", "/access/v1/evaluations", padded(`{"evaluations":[`, "{},", 4*mib/3, "{}]}"), 413, "4096 KiB"},
		{"long defaults", "/access/v1/evaluations", padded(`{"context":{"a":"`+strings.Repeat("a", mib)+`"},"evaluations":[`, "{},", 64, "{}]}"), 413, "defaults"},
	} {
		t.Run(c.name, func(t *testing.T) {
			began := time.Now()
			got := s.post(token, s.URL+c.path, c.body)
			t.Logf("answered in %s", time.Since(began).Round(time.Millisecond))
			if !strings.HasPrefix(got, fmt.Sprint(c.status)) || !strings.Contains(got, c.want) {
				t.Errorf("want %d and %q:\n%.700s", c.status, c.want, got)
			}
		})
	}
	s.wantServed(token)
}

func TestStrangersLockNobodyOut(t *testing.T) {
	s := newService(t)
	token, unused := s.token(), s.token()
	known := s.open(s.URL, call(token))
	if got := status(known); got != http.StatusOK {
		t.Fatal(got)
	}
	// Each of these is answered, and would then be kept for two minutes.
	const limit, past = 2048, 200
	var idle []net.Conn
	for i := range limit + past {
		idle = append(idle, s.open(s.URL, call(fmt.Sprint("lgt_", i))))
		if got := status(idle[i]); got != http.StatusUnauthorized {
			t.Fatalf("wrong token %d got %d", i, got)
		}
	}
	_ = idle[2*past-1].SetDeadline(time.Now().Add(time.Minute)) // sooner than it would close by itself
	for range past {
		s.open(s.Proxy, "CONNECT ") // the proxy's clients are of the same crowd
	}
	for i, conn := range slices.Backward(idle[:2*past]) {
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Fatalf("connection %d, past the limit: %v", i, err)
		}
	}

	stop := make(chan struct{})
	var guessers sync.WaitGroup
	for _, conn := range idle[len(idle)-64:] {
		guessers.Go(func() {
			for i := 0; ; i++ {
				select {
				case <-stop:
					return
				default:
				}
				if _, _ = io.WriteString(conn, call(fmt.Sprint("lgt_x", i))); status(conn) != http.StatusUnauthorized {
					t.Error("a wrong token was not refused")
					return
				}
			}
		})
	}
	defer guessers.Wait()
	defer close(stop)
	if _, _ = io.WriteString(known, call(token)); status(known) != http.StatusOK {
		t.Error("a connection with a good token was lost")
	}
	s.wantServed(unused)
	s.host.Lidgate("log", "--denied").Want(0).Without("deny")
}

func TestOneTokenCannotFillTheService(t *testing.T) {
	s := newService(t)
	greedy, other := s.token(), s.token()
	// The service says "continue" once it has made room for the body.
	upload := func(token string) (net.Conn, int) {
		conn := s.open(s.URL, head(token, 60*mib)+"Expect: 100-continue\r\n\r\n")
		return conn, status(conn)
	}
	first, began := upload(greedy)
	_, second := upload(greedy)
	_, others := upload(other)
	if began != http.StatusContinue || second != http.StatusTooManyRequests || others != http.StatusContinue {
		t.Fatalf("two uploads of one token got %d and %d, and another's %d", began, second, others)
	}
	if got := s.post(greedy, s.URL+"/v1/decide", padded(note+`"`, "a", 40*mib, `"}}`)); strings.Contains(got, allowed) {
		t.Errorf("a body of unknown length was not counted: %.100s", got)
	}
	s.wantServed(greedy)
	_ = first.Close()
	for deadline := time.Now().Add(patience); second != http.StatusContinue; time.Sleep(50 * time.Millisecond) {
		if _, second = upload(greedy); time.Now().After(deadline) {
			t.Fatal("a client that hung up still takes room")
		}
	}

	const limit = 4096
	greedy = s.token()
	for i := range limit + 1 {
		if got := status(s.open(s.URL, call(greedy))); (got == http.StatusTooManyRequests) != (i == limit) {
			t.Fatalf("connection %d got %d", i+1, got)
		}
	}
	s.wantServed(other)
}

func TestRefusalsCannotFillTheStore(t *testing.T) {
	s := newService(t)
	token := s.token()
	// 256 MiB of them are recorded, and 64 KiB more with each second.
	for n := 0; ; n++ {
		got := s.post(token, s.URL+"/v1/decide", padded(`{"http":"GET http://example.test/`, "a", mib, `"}`))
		if strings.Contains(got, "too much has been refused") && n >= 255 {
			break
		}
		if !strings.Contains(got, "64 KiB") || n > 280 {
			t.Fatalf("refusal %d: %.300s", n+1, got)
		}
	}
	s.wantServed(s.token())
}
