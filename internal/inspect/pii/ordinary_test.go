package pii

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func assertRarelyChanged(t *testing.T, name, text string) {
	t.Helper()
	lines, changed := 0, 0
	for line := range strings.Lines(text) {
		if lines++; Text(line) != line {
			changed++
		}
	}
	t.Logf("%s: %d of %d lines changed", name, changed, lines)
	if changed*200 >= lines {
		t.Errorf("%s: that is not under 0.5%%", name)
	}
}

func TestSourceCodeIsLeftAlone(t *testing.T) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, pkg := range []string{"net/http", "database/sql", "go/parser", "math", "time", "crypto/tls"} {
		files, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(root)), "src", pkg, "*.go"))
		var text strings.Builder
		for _, file := range files {
			data, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			if !strings.HasSuffix(file, "_test.go") { // those hold real keys and addresses
				text.Write(data)
			}
		}
		assertRarelyChanged(t, pkg, text.String())
	}
}

func TestLogsAreLeftAlone(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	when := func() time.Time { return time.Unix(1e9+r.Int64N(1e9), r.Int64N(1e9)).UTC() }
	for name, line := range map[string]func() string{
		"UUIDs": func() string {
			return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", r.Uint32(), r.IntN(1<<16), r.IntN(1<<16), r.IntN(1<<16), r.Int64N(1<<48))
		},
		"hashes": func() string { return fmt.Sprintf("%016x %016x%016x", r.Uint64(), r.Uint64(), r.Uint64()) },
		"timestamps": func() string {
			at := when()
			return fmt.Sprint(at.Unix(), at.UnixMilli(), at.UnixMicro(), at.UnixNano(), " ", at.Format(time.RFC3339Nano+" 20060102150405 20060102-150405 01-02-2006 15:04"))
		},
		"access log": func() string {
			return fmt.Sprintf(`10.%d.%d.%d - - [%s] "GET /orders/%d HTTP/1.1" 200 %d %d %f`, r.IntN(256), r.IntN(256), r.IntN(256),
				when().Format("02/Jan/2006:15:04:05 -0700"), r.IntN(1e10), r.IntN(1e5), r.IntN(1e4), r.Float64())
		},
	} {
		var text strings.Builder
		for range 20_000 {
			text.WriteString(line() + "\n")
		}
		assertRarelyChanged(t, name, text.String())
	}
}
