package bench

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const (
	serviceRules   = 100
	serviceClients = 32
	serviceRounds  = 3
	// serviceCalls, for each client and round, makes the one batch of records that ends after a turn count for little.
	serviceCalls = 1500
)

// BenchmarkService loads `lidgate serve` and `opa run --server` in turn with the same allowed call,
// under the same rules. Lidgate checks a token and audits each call. OPA does neither, and logs
// only errors.
func BenchmarkService(b *testing.B) {
	dir := b.TempDir()
	lidtest.WriteFiles(b, dir, servicePolicies())
	ours, theirs := startLidgateService(b, dir), startOPAService(b, dir)
	for _, c := range []struct {
		name    string
		clients int
	}{{"busy", serviceClients}, {"one-client", 1}} {
		b.Run(c.name, func(b *testing.B) {
			lidgate, opa := compareLoads(b, ours, theirs, c.clients)
			b.ReportMetric(lidgate, "lidgate-req/s")
			b.ReportMetric(opa, "opa-req/s")
			b.ReportMetric(lidgate/opa, "x-opa")
		})
	}
}

// BenchmarkServiceWhileHeld compares a service that holds 1,000 calls for approval with one that holds none.
func BenchmarkServiceWhileHeld(b *testing.B) {
	var services [2]*loadTarget
	var dir string
	for i := range services {
		dir = b.TempDir()
		lidtest.WriteFiles(b, dir, servicePolicies())
		services[i] = startLidgateService(b, dir)
	}
	const held = 1000
	head, _, _ := bytes.Cut(services[1].requests[0], []byte("Content-Length"))
	for i := range held {
		conn, err := net.Dial("tcp", services[1].address)
		if err != nil {
			b.Fatal(err)
		}
		defer conn.Close()
		body := fmt.Sprintf(`{"tool":"refund","args":{"order":%d}}`, i)
		_, _ = fmt.Fprintf(conn, "%sContent-Length: %d\r\n\r\n%s", head, len(body), body)
	}
	for limit := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Millisecond) {
		if list, _ := lidgateIn(b, dir, "approvals", "--json").Output(); bytes.Count(list, []byte("\n")) == held {
			break
		} else if time.Now().After(limit) {
			b.Fatal("the calls were not all held")
		}
	}
	b.Run("busy", func(b *testing.B) {
		none, thousand := compareLoads(b, services[0], services[1], serviceClients)
		b.ReportMetric(thousand/none, "x-none-held")
	})
}

// compareLoads returns the requests a second of two servers that are loaded in turn.
func compareLoads(b *testing.B, one, other *loadTarget, clients int) (float64, float64) {
	var took [2]time.Duration
	each, rounds := max(clients, 4)*serviceCalls, serviceRounds*b.N
	for range rounds {
		took[0] += one.load(b, clients, each)
		took[1] += other.load(b, clients, each)
	}
	n := float64(each * rounds)
	return n / took[0].Seconds(), n / took[1].Seconds()
}

func servicePolicies() map[string]string {
	ours, theirs := "tools:\n  \"tool*\": {effect: read}\nrules:\n", "package agents\n\ndefault allow := false\n"
	for i := range serviceRules {
		ours += fmt.Sprintf("  - {role: role%d, tools: [{name: tool%d, action: allow, when: args.amount < 100}]}\n", i%10, i)
		theirs += fmt.Sprintf("allow if {\n\tinput.role == \"role%d\"\n\tinput.tool == \"tool%d\"\n\tinput.args.amount < 100\n}\n", i%10, i)
	}
	ours += "  - tools: [{name: refund, action: ask}]\napprovals: {wait: 1h, max_pending: 1000}\n"
	return map[string]string{"policy.yaml": ours, "policy.rego": theirs}
}

func lidgateIn(b *testing.B, dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(lidtest.Binary(b), args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "LIDGATE_HOME="+filepath.Join(dir, "state"))
	return cmd
}

func startLidgateService(b *testing.B, dir string) *loadTarget {
	token, err := lidgateIn(b, dir, "token", "issue", "--agent", "bench", "--role", "role7").Output()
	if err != nil {
		b.Fatal(err)
	}
	t := startTarget(b, func(address string) *exec.Cmd {
		return lidgateIn(b, dir, "serve", "--policy", "policy.yaml", "--listen", address)
	})
	t.prepare(b, "/v1/decide", "Authorization: Bearer "+strings.TrimSpace(string(token))+"\r\n",
		`{"tool":"tool57","args":{"amount":%d}}`, `"verdict":"allow"`)
	return t
}

func startOPAService(b *testing.B, dir string) *loadTarget {
	opa, err := exec.Command("go", "tool", "-n", "opa").Output()
	if err != nil {
		b.Fatalf("building opa: %v", err)
	}
	t := startTarget(b, func(address string) *exec.Cmd {
		return exec.Command(strings.TrimSpace(string(opa)), "run", "--server", "--skip-version-check", "--log-level", "error",
			"--addr", address, filepath.Join(dir, "policy.rego"))
	})
	t.prepare(b, "/v1/data/agents/allow", "", `{"input":{"role":"role7","tool":"tool57","args":{"amount":%d}}}`, `"result":true`)
	return t
}

// loadTarget is a server, and the requests that it must allow.
type loadTarget struct {
	address  string
	requests [][]byte
	allowed  []byte
}

func startTarget(b *testing.B, command func(address string) *exec.Cmd) *loadTarget {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	t := &loadTarget{address: l.Addr().String()}
	_ = l.Close()
	cmd := command(t.address)
	var said bytes.Buffer
	cmd.Stderr = &said
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for limit := time.Now().Add(time.Minute); time.Now().Before(limit); time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", t.address); err == nil {
			_ = conn.Close()
			return t
		}
	}
	_, _ = cmd.Process.Kill(), cmd.Wait()
	b.Fatalf("%s did not start: %s", cmd.Path, &said)
	return nil
}

// prepare also checks that the server refuses an amount over the limit.
func (t *loadTarget) prepare(b *testing.B, path, headers, body, allowed string) {
	t.allowed = []byte(allowed)
	for amount := range 101 {
		text := fmt.Sprintf(body, amount)
		t.requests = append(t.requests, fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\n%sContent-Length: %d\r\n\r\n%s",
			path, t.address, headers, len(text), text))
	}
	var left atomic.Int64
	left.Store(1)
	if over := (loadTarget{t.address, t.requests[100:], t.allowed}); over.client(&left) == nil {
		b.Fatalf("%s allowed an amount over the limit", path)
	}
	t.requests = t.requests[:100]
	t.load(b, serviceClients, 2000)
}

func (t *loadTarget) load(b *testing.B, clients, n int) time.Duration {
	var left atomic.Int64
	left.Store(int64(n))
	var all sync.WaitGroup
	start := time.Now()
	for range clients {
		all.Go(func() {
			if err := t.client(&left); err != nil {
				b.Error(err)
			}
		})
	}
	all.Wait()
	took := time.Since(start)
	time.Sleep(150 * time.Millisecond) // a server's last writes must not fall in the other's turn
	return took
}

// client speaks bare HTTP/1.1, as it shares the machine with the server that it measures.
func (t *loadTarget) client(left *atomic.Int64) error {
	conn, err := net.Dial("tcp", t.address)
	if err != nil {
		return err
	}
	defer conn.Close()
	in := bufio.NewReader(conn)
	var body []byte
	for n := left.Add(-1); n >= 0; n = left.Add(-1) {
		if _, err := conn.Write(t.requests[int(n)%len(t.requests)]); err != nil {
			return err
		}
		size := 0
		for line := []byte(nil); len(line) != len("\r\n"); {
			if line, err = in.ReadSlice('\n'); err != nil {
				return err
			}
			if digits, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
				size, _ = strconv.Atoi(string(bytes.TrimSpace(digits)))
			}
		}
		body = slices.Grow(body[:0], size)[:size]
		if _, err := io.ReadFull(in, body); err != nil || !bytes.Contains(body, t.allowed) {
			return errors.Join(fmt.Errorf("the answer was %q", body), err)
		}
	}
	return nil
}
