package author_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// A real build and test: make runs the C compiler, then the program, which reads a file outside
// the workspace, and curl, which talks to a server.
func TestALearnedPolicyPassesTheSameRunAndNoMore(t *testing.T) {
	for _, program := range []string{"make", "cc", "curl"} {
		lidtest.Need(t, program)
	}
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	site := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "served") })
	used, other := lidtest.Site(t, site), lidtest.Site(t, site)
	lidtest.WriteFiles(t, top, map[string]string{
		"data/expected [1].txt": "42\n", "data/unused.txt": "unused\n", "home/.ssh/id_ed25519": "key\n", "work/.env": "KEY=1\n",
		"home/go/pkg/mod/m/a": "module\n", "home/.cache/tool/old": "", "lib/__pycache__/old": "",
		"work/sum.c": "#include <stdio.h>\nint main(void) { printf(\"%d\\n\", 40 + 2); return 0; }\n",
		// Even monitoring reaches a private address only when some rule names its host.
		"work/old.yaml": fmt.Sprintf("extends: [toolchains]\nnetwork: {hosts: {api.test: 127.0.0.1, other.test: 127.0.0.1}, allowed_endpoints: [idle.test, 'GET api.test:%d/health']}\n", used),
		"work/Makefile": fmt.Sprintf("test:\n\tmkdir -p build\n\tcc -o build/sum sum.c\n\t./build/sum | cmp - '%s/data/expected [1].txt'\n"+
			"\tcmp ~/go/pkg/mod/m/a ~/go/pkg/mod/m/a\n\tmkdir -p ~/.cache/tool && echo > ~/.cache/tool/new\n\t-echo > ../lib/__pycache__/new\n"+
			"\t-cmp ~/.ssh/id_ed25519 sum.c\n\tcurl -fsS http://api.test:%d/builds/17/status\n", top, used),
	})
	lidgate := func(args ...string) (stdout, stderr string, err error) {
		var out, diagnostics bytes.Buffer
		cmd := exec.Command(lidtest.Binary(t), args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = top+"/work", &out, &diagnostics
		cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + top + "/home", "LIDGATE_HOME=" + top + "/state"}
		err = cmd.Run()
		return out.String(), diagnostics.String(), err
	}
	must := func(args ...string) string {
		t.Helper()
		stdout, stderr, err := lidgate(args...)
		if err != nil {
			t.Fatalf("lidgate %q: %v\n%s%s", args, err, stdout, stderr)
		}
		return stdout
	}
	must("run", "--policy", "old.yaml", "--monitor", "--", "make", "test")
	learned, addition := must("learn", "--policy", "old.yaml"), must("learn", "--policy", "old.yaml", "--add")
	t.Log(learned)
	if regexp.MustCompile(`- [^#\n]*(\.ssh|\.cache|__pycache__)`).MatchString(learned) || !strings.Contains(learned, "# endpoint idle.test (old.yaml:2)") {
		t.Error("want no credentials or caches, and the idle grant listed")
	}
	for name, text := range map[string]string{"learned.yaml": learned, "addition.yaml": addition} {
		lidtest.WriteFiles(t, top+"/work", map[string]string{name: text})
		if err := os.RemoveAll(top + "/work/build"); err != nil {
			t.Fatal(err)
		}
		if out := must("run", "--policy", name, "--", "make", "test"); !strings.Contains(out, "served") {
			t.Errorf("%s: the run printed %q", name, out)
		}
		for want, argv := range map[string][]string{
			"No such file":   {"cmp", top + "/data/unused.txt", top + "/data/unused.txt"},
			".env":           {"cmp", ".env", "sum.c"},
			"id_ed25519":     {"cmp", top + "/home/.ssh/id_ed25519", "sum.c"},
			"other.test":     {"curl", "-fsS", fmt.Sprintf("http://other.test:%d/builds/17/status", other)},
			"403":            {"curl", "-fsS", "-XDELETE", fmt.Sprintf("http://api.test:%d/builds/17/status", used)},
			"no rule allows": {"id"},
		} {
			if _, stderr, err := lidgate(append([]string{"run", "--policy", name, "--"}, argv...)...); err == nil || !strings.Contains(stderr, want) {
				t.Errorf("%s: %q: %v, %s; want a refusal with %q", name, argv, err, stderr, want)
			}
		}
	}
}
