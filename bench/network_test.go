//go:build linux

package bench

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const (
	tunnelled = "network: {ca_files: [site.pem], allowed_endpoints: ['HOST']}"
	inspected = "network: {ca_files: [site.pem], allowed_endpoints: ['GET,POST HOST/*']}"
	scrubbed  = inspected + "\nsecrets: {BENCH_KEY: {endpoints: ['HOST']}}"
	metered   = tunnelled + "\nmodels: {m: {usd_per_million: {input: 1, output: 1}}}\nlimits: {cost_usd: 100000}"
)

// traffic is what one round of webclient does.
type traffic struct {
	protocol, path, flag string
	round                int
}

var (
	keepAlive  = traffic{"http/1.1", "/small", "--", 200}
	connection = traffic{"http/1.1", "/small", "-fresh", 20}
	download   = traffic{"http/1.1", "/large", "--", 1}
)

func (t traffic) overHTTP2() traffic {
	t.protocol = "h2"
	return t
}

// BenchmarkNetwork has one client time the same requests directly and through `lidgate run`, in
// alternating rounds, with the audit on. The times are medians; Lidgate's CPU time is a mean.
func BenchmarkNetwork(b *testing.B) {
	call := func(turns int) traffic {
		turn := `{"role":"user","content":[{"type":"text","text":"` + strings.Repeat(`if err != nil {\n\treturn \"a line of code\"\n}\n`, 20) + `"}]}`
		body := `{"model":"m","stream":true,"max_tokens":100,"messages":[` + turn + strings.Repeat(","+turn, turns-1) + "]}"
		return traffic{"http/1.1", "/v1/chat/completions", "-post=" + body, 50}
	}
	upload := traffic{"http/1.1", "/large", "-upload=128", 1}
	parallel := traffic{"http/1.1", "/small", "-parallel=100", 10}
	events := traffic{"http/1.1", "/events", "--", 2}
	for _, c := range []struct {
		name, policy string
		traffic
	}{
		{"tunnelled-keep-alive", tunnelled, keepAlive},
		{"inspected-keep-alive", inspected, keepAlive},
		{"inspected-keep-alive-h2", inspected, keepAlive.overHTTP2()},
		{"scrubbed-keep-alive", scrubbed, keepAlive},
		{"tunnelled-connection", tunnelled, connection},
		{"inspected-connection", inspected, connection},
		{"inspected-100-at-once", inspected, parallel},
		{"inspected-100-at-once-h2", inspected, parallel.overHTTP2()},
		{"inspected-events", inspected, events},
		{"inspected-events-h2", inspected, events.overHTTP2()},
		{"inspected-websocket", inspected, traffic{"http/1.1", "/echo", "-echo", 200}},
		{"tunnelled-download", tunnelled, download},
		{"inspected-download", inspected, download},
		{"inspected-download-h2", inspected, download.overHTTP2()},
		{"scrubbed-download", scrubbed, download},
		{"tunnelled-upload", tunnelled, upload},
		{"inspected-upload", inspected, upload},
		{"inspected-upload-h2", inspected, upload.overHTTP2()},
		{"model-first-byte", metered, call(1)},
		{"model-first-byte-100-KiB", metered, call(100)},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := newScene(b, c.traffic)
			direct, inside := s.start(nil), s.lidgate(c.policy)
			before := inside.cpu()
			for b.Loop() {
				direct.round()
				inside.round()
			}
			b.ReportMetric(runMedian(direct.times)/1e3, "direct-µs")
			b.ReportMetric(runMedian(inside.times)/1e3, "lidgate-µs")
			b.ReportMetric((inside.cpu()-before)/1e3/float64(len(inside.times)*c.round), "CPU-µs")
			s.compare(inside, direct, "x-direct")
		})
	}
}

// scene is a site on loopback, and a folder from which webclient calls it.
type scene struct {
	*lidtest.Host
	traffic
	b        *testing.B
	site     string
	policies int
}

func newScene(b *testing.B, t traffic) *scene {
	s := &scene{lidtest.NewHost(b), t, b, fmt.Sprint("localhost:", lidtest.Site(b, http.HandlerFunc(networkSite), t.protocol)), 0}
	s.Env = append(s.Env, "BENCH_KEY=sk-proj-0nlyF0rTheBenchmark0123456789abcdefghij")
	s.Write(map[string]string{"site.pem": lidtest.SiteCA()})
	if webClientProgram == nil {
		build := exec.Command("go", "build", "-o", s.Dir, "./webclient")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, out)
		}
		webClientProgram, _ = os.ReadFile(s.Dir + "/webclient")
	}
	if err := os.WriteFile(s.Work+"/webclient", webClientProgram, 0o755); err != nil {
		b.Fatal(err)
	}
	return s
}

var webClientProgram []byte

func (s *scene) lidgate(policy string) *webClient {
	s.policies++ // a file of its own, as a run follows changes to its policy
	file := fmt.Sprint("policy", s.policies, ".yaml")
	s.Write(map[string]string{file: "filesystem: {read_only: [.]}\nexecution: {allowed_commands: ['*']}\n" + strings.ReplaceAll(policy, "HOST", s.site)})
	return s.start([]string{lidtest.Binary(s.b), "run", "--policy", file, "--"})
}

// compare reports one client's time as a multiple of another's, or for bulk its speed.
func (s *scene) compare(one, other *webClient, unit string) {
	ratio := runMedian(one.times) / runMedian(other.times)
	if s.path == "/large" {
		ratio, unit = 1/ratio, strings.Replace(unit, "direct", "direct-speed", 1)
	}
	s.b.ReportMetric(ratio, unit)
	s.b.ReportMetric(0, "ns/op")
}

type webClient struct {
	pid   int
	round func()
	times []float64
}

// start runs webclient under a sandbox's command, if any.
func (s *scene) start(sandbox []string, flags ...string) *webClient {
	argv := slices.Concat(sandbox, []string{"./webclient"}, flags, []string{s.flag})
	cmd := exec.Command(argv[0], argv[1:]...)
	var complaints strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = s.Work, s.Env, &complaints
	in, _ := cmd.StdinPipe()
	pipe, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		s.b.Fatal(err)
	}
	s.b.Cleanup(func() {
		_ = in.Close()
		_ = cmd.Wait()
	})
	c, out := &webClient{pid: cmd.Process.Pid}, bufio.NewReader(pipe)
	c.round = func() {
		var took float64
		fmt.Fprintf(in, "%d https://%s%s\n", s.round, s.site, s.path)
		if _, err := fmt.Fscan(out, &took); err != nil {
			_ = in.Close()
			s.b.Fatal(argv[0], cmd.Wait(), "\n", complaints.String())
		}
		c.times = append(c.times, took)
	}
	c.round() // connects, and warms up
	c.times = nil
	return c
}

// cpu returns the nanoseconds that the threads of the sandbox's own process have run.
func (c *webClient) cpu() (total float64) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", c.pid))
	for _, file := range threads {
		var ran float64
		text, _ := os.ReadFile(file)
		_, _ = fmt.Sscan(string(text), &ran)
		total += ran
	}
	return total
}

// noise stands for an archive. Zeros would flatter the search for secrets.
var noise = sync.OnceValue(func() []byte {
	data := make([]byte, 256<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
})

func networkSite(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	stream := func(events ...string) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range events {
			fmt.Fprintf(w, "data: %s\n\n", event)
			_ = control.Flush()
		}
	}
	const delta = `{"choices":[{"delta":{"content":"hi"}}]}`
	_, _ = io.Copy(io.Discard, r.Body)
	switch path := r.URL.Path; {
	case path == "/v1/chat/completions":
		stream(delta, `{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":1}}`, "[DONE]")
	case path == "/events":
		for range 1000 {
			stream(delta)
		}
	case path == "/echo":
		conn, _, _ := control.Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, conn)
		_ = conn.Close()
	case path == "/large" && r.Method == http.MethodGet:
		const size = 128 << 20
		w.Header().Set("Content-Length", fmt.Sprint(size))
		for range size / len(noise()) {
			_, _ = w.Write(noise())
		}
	default:
		_, _ = io.WriteString(w, `{"ok":true}`)
	}
}
