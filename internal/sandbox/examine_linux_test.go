package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func TestExamine(t *testing.T) {
	onEachKernel(t, func(t *testing.T) {
		t.Setenv("TMPDIR", socketFolder(t))
		passed := map[string]string{}
		for _, c := range Examine(act("probe")) {
			if c.OK {
				passed[c.Name] = c.Detail
			} else if c.Required || c.Fix == "" {
				t.Errorf("%+v", c)
			}
		}
		if passed["command rules"] == "" || strings.HasPrefix(passed["network rules"], "ptrace") == must(probeKernel()).notifies {
			t.Errorf("%q", passed)
		}
	})
	t.Setenv(withoutVariable, "landlock")
	if checks := Examine(act("probe")); len(checks) != 2 || !checks[0].OK || checks[1].OK || checks[1].Fix == "" {
		t.Errorf("%+v", checks)
	}
}

func TestProbeNoticesAMissingProtection(t *testing.T) {
	dir := workspace(t, map[string]string{"hidden": "", "kept": "", "plain": ""})
	output, exit := start(t, system(act("probe", "files"), Mount{Kind: Writable, Path: "/trial", Source: dir})).finish()
	if exit.Status == 0 || strings.Count(output, "was not refused") != 2 {
		t.Errorf("status %d: %s", exit.Status, output)
	}
}

func TestForbiddenNamespacesNameAFix(t *testing.T) {
	_, out := supervisor(t, append([]string{lidtest.Need(t, "bwrap"), "--unshare-user", "--disable-userns", "--dev-bind", "/", "/"}, act("supervise", "plain", "true")...))
	expect(t, out, "cannot create a user namespace")
	expect(t, out, "hint: ")
}

func TestAppArmorProfile(t *testing.T) {
	_, text, err := appArmorProfile(packagedProgram)
	if packaged := string(must(os.ReadFile(filepath.Join(lidtest.Root(), "packaging/apparmor/lidgate")))); err != nil || text != packaged {
		t.Errorf("the package's profile differs from\n%s%v", text, err)
	}
	for _, program := range []string{"/opt/*", "/a\" {", "/a\nb", "/@{HOME}", "relative"} {
		if _, _, err := appArmorProfile(program); err == nil {
			t.Errorf("%q was accepted", program)
		}
	}
	dir := t.TempDir()
	if _, err := installProfile("/tmp/my lidgate", dir, "/bin/false"); err == nil || len(must(os.ReadDir(dir))) > 0 {
		t.Errorf("a profile that did not load was kept: %v", err)
	}
	done := must(installProfile("/tmp/my lidgate", dir, "/bin/true"))
	written := must(os.ReadFile(must(filepath.Glob(dir + "/lidgate-*"))[0]))
	if !strings.Contains(string(written), `"/tmp/my lidgate"`) || !strings.Contains(done, "whoever can replace") {
		t.Errorf("%s\n%s", done, written)
	}
}
