//go:build linux

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// runHost is a repository under the coding preset, with network rules and the audit on.
func runHost(b *testing.B) *lidtest.Host {
	h := lidtest.NewHost(b)
	h.Write(map[string]string{".env": "KEY=1"})
	h.Policy("extends: [coding]\nnetwork: {allowed_endpoints: [api.test, GET other.test/v1/**]}")
	h.Shell(`git init -q; $lidgate run true`).Want(0)
	return h
}

func runTimed(b *testing.B, h *lidtest.Host, argv ...string) float64 {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = h.Work, h.Env
	time.Sleep(10 * time.Millisecond) // the kernel frees the last sandbox after its exit, which would slow this one
	began := time.Now()
	if err := cmd.Run(); err != nil {
		b.Fatal(argv, err)
	}
	return float64(time.Since(began).Microseconds()) / 1000
}

func runMedian(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

func runStart(b *testing.B, h *lidtest.Host) {
	bwrap := lidtest.Need(b, "bwrap")
	var ours, theirs, furnished []float64
	for b.Loop() {
		ours = append(ours, runTimed(b, h, lidtest.Binary(b), "run", "--", "true"))
		theirs = append(theirs, runTimed(b, h, bwrap, "--unshare-all", "--ro-bind", "/", "/", "true"))
		// The least that an agent could work in.
		furnished = append(furnished, runTimed(b, h, bwrap, "--unshare-all", "--ro-bind", "/", "/",
			"--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--bind", h.Work, h.Work, "true"))
	}
	b.ReportMetric(runMedian(ours), "ms")
	b.ReportMetric(runMedian(ours)/runMedian(theirs), "x-bwrap")
	b.ReportMetric(runMedian(ours)/runMedian(furnished), "x-bwrap-with-dev-and-proc")
}

func BenchmarkRunStart(b *testing.B) { runStart(b, runHost(b)) }

// BenchmarkRunStartLargeTree shows what searching 50,000 files in 5,000 folders adds, at start and exit.
func BenchmarkRunStartLargeTree(b *testing.B) {
	h := runHost(b)
	h.Shell(`mkdir -p p{1..50}/d{1..100}; for p in p*/; do touch ${p}d{1..100}/f{1..10}.js; done; sleep 2`).Want(0)
	first := runTimed(b, h, lidtest.Binary(b), "run", "--", "true")
	runStart(b, h)
	b.ReportMetric(first, "first-ms")
}

// BenchmarkRunPythonJob reads and rewrites 1,000 files. The job times itself, so start-up is left out.
func BenchmarkRunPythonJob(b *testing.B) {
	lidtest.Need(b, "python3")
	h := runHost(b)
	files := map[string]string{"job.py": `import pathlib, time
time.sleep(0.1)  # until the supervisor is watching, as it is for all of a real job
times = []
for _ in range(10):
    began = time.perf_counter()
    for file in pathlib.Path("src").rglob("*.txt"):
        with file.open("r+") as f:  # in place: after a truncation the disk's flush would hide any cost
            text = f.read()
            f.seek(0)
            f.write(text.swapcase())
    times.append(time.perf_counter() - began)
print(min(times))
`}
	for i := range 1000 {
		files[fmt.Sprintf("src/d%d/f%d.txt", i%20, i)] = strings.Repeat("A line of a source file.\n", 160)
	}
	h.Write(files)
	seconds := func(o lidtest.Outcome) float64 {
		took, err := strconv.ParseFloat(strings.TrimSpace(o.Want(0).Output), 64)
		if err != nil {
			b.Fatal(err)
		}
		return took
	}
	var ratios []float64
	for b.Loop() {
		for range 9 {
			ratios = append(ratios, seconds(h.Inside("python3 job.py"))/seconds(h.Shell("python3 job.py")))
		}
	}
	b.ReportMetric(runMedian(ratios), "x-unconfined")
}

// BenchmarkRunIdleMemory reads the supervisor's resident memory, which the sandbox's init shares.
func BenchmarkRunIdleMemory(b *testing.B) {
	h := runHost(b)
	for b.Loop() {
		running := h.StartInside(`sleep 3; echo idle; read || true`)
		running.Await("idle")
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", running.Process.Pid))
		if err != nil {
			b.Fatal(err)
		}
		for field, unit := range map[string]string{"VmRSS:": "MiB-resident", "RssAnon:": "MiB-private"} {
			var kib float64
			_, rest, _ := strings.Cut(string(status), field)
			if _, err := fmt.Sscan(rest, &kib); err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(kib/1024, unit)
		}
		running.Wait().Want(0)
	}
}
