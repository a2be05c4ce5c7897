package bench

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// BenchmarkNetwork has one client time the same requests directly and through `lidgate run`, in
// alternating rounds, with the audit on. The figures are medians.
func BenchmarkNetwork(b *testing.B) {
	const (
		tunnelled = "network: {ca_files: [site.pem], allowed_endpoints: ['HOST']}"
		inspected = "network: {ca_files: [site.pem], allowed_endpoints: ['GET HOST/*']}"
		metered   = tunnelled + "\nmodels: {m: {usd_per_million: {input: 1, output: 1}}}\nlimits: {cost_usd: 1000}"
		call      = `-post={"model":"m","stream":true,"max_tokens":100,"messages":[{"role":"user","content":"hello"}]}`
	)
	dir := b.TempDir()
	build := exec.Command("go", "build", "-o", dir, "./webclient")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	for _, c := range []struct {
		name, policy, protocol, path, flag string
		round                              int
	}{
		{"inspected-keep-alive", inspected, "http/1.1", "/small", "--", 200},
		{"inspected-keep-alive-h2", inspected, "h2", "/small", "--", 200},
		{"tunnelled-keep-alive", tunnelled, "http/1.1", "/small", "--", 200},
		{"inspected-connection", inspected, "http/1.1", "/small", "-fresh", 20},
		{"tunnelled-connection", tunnelled, "http/1.1", "/small", "-fresh", 20},
		{"inspected-download", inspected, "http/1.1", "/large", "--", 1},
		{"tunnelled-download", tunnelled, "http/1.1", "/large", "--", 1},
		{"model-first-byte", metered, "http/1.1", "/v1/chat/completions", call, 50},
	} {
		b.Run(c.name, func(b *testing.B) {
			host := fmt.Sprint("localhost:", lidtest.Site(b, http.HandlerFunc(networkSite), c.protocol))
			lidtest.WriteFiles(b, dir, map[string]string{
				"site.pem":    lidtest.SiteCA(),
				"policy.yaml": "filesystem: {read_only: [.]}\nexecution: {allowed_commands: ['*']}\n" + strings.ReplaceAll(c.policy, "HOST", host),
			})
			line := fmt.Sprintf("%d https://%s%s\n", c.round, host, c.path)
			direct := startWebClient(b, dir, line, "./webclient", c.flag)
			inside := startWebClient(b, dir, line, lidtest.Binary(b), "run", "--policy", "policy.yaml", "--", "./webclient", c.flag)
			which := 1
			if c.flag == call {
				which = 0
			}
			var without, with []float64
			for b.Loop() {
				without, with = append(without, direct()[which]), append(with, inside()[which])
			}
			slices.Sort(without)
			slices.Sort(with)
			base, ours := without[len(without)/2], with[len(with)/2]
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(base/1e3, "direct-µs")
			b.ReportMetric(ours/1e3, "lidgate-µs")
			if c.path == "/large" {
				b.ReportMetric(base/ours, "x-direct-speed")
			} else {
				b.ReportMetric(ours/base, "x-direct")
			}
		})
	}
}

// startWebClient returns a function that runs one round, and gives its times to the first and last byte.
func startWebClient(b *testing.B, dir, line, program string, args ...string) func() [2]float64 {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	cmd.Env = append(os.Environ(), "LIDGATE_HOME="+b.TempDir())
	if program == "./webclient" {
		cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+filepath.Join(dir, "site.pem"))
	}
	in, _ := cmd.StdinPipe()
	pipe, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		_ = in.Close()
		_ = cmd.Wait()
	})
	out := bufio.NewReader(pipe)
	round := func() (times [2]float64) {
		_, _ = io.WriteString(in, line)
		if _, err := fmt.Fscan(out, &times[0], &times[1]); err != nil {
			b.Fatal("the client failed: ", err)
		}
		return times
	}
	round() // connects, and warms up
	return round
}

func networkSite(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/small":
		_, _ = io.WriteString(w, `{"ok":true}`)
	case "/large":
		const size, piece = 128 << 20, 256 << 10
		w.Header().Set("Content-Length", fmt.Sprint(size))
		data := make([]byte, piece)
		for range size / piece {
			_, _ = w.Write(data)
		}
	default:
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range []string{`{"choices":[{"delta":{"content":"hi"}}]}`, `{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":1}}`, "[DONE]"} {
			fmt.Fprintf(w, "data: %s\n\n", event)
			w.(http.Flusher).Flush()
		}
	}
}
