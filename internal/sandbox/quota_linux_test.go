package sandbox

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

func bounded(quota action.Quota, argv []string) Spec {
	spec := system(argv)
	spec.Quota = quota
	return spec
}

// enforced runs a command under a quota, with cgroups and without. Where the host has no means of
// enforcing it, the start must fail and name the fix.
func enforced(t *testing.T, quota action.Quota, argv []string, holds func(t *testing.T, output string, exit Exit)) {
	for _, without := range []string{"", "cgroups"} {
		t.Run("without="+without, func(t *testing.T) {
			t.Setenv(withoutVariable, os.Getenv(withoutVariable)+","+without)
			r, err := tryStart(t, bounded(quota, argv))
			if err != nil {
				if !strings.Contains(err.Error(), "cannot enforce") || !strings.Contains(err.Error(), "hint: ") || hasCgroups() {
					t.Fatal(err)
				}
				return
			}
			made := r.quota.cgroups.made
			output, exit := r.finish()
			holds(t, output, exit)
			check(t, r.Close())
			for _, group := range made {
				if _, err := os.Stat(group.dir); err == nil {
					t.Errorf("%s was left", group.dir)
				}
			}
		})
	}
}

// hasCgroups says that this run certainly could use cgroups, so that a refusal would be a fault.
func hasCgroups() bool {
	return hostRoot() && must(probeKernel()).cgroups && !thisHost().container()
}

func TestProcessQuota(t *testing.T) {
	script := sh("for i in $(seq 30); do sleep 600 & echo -n .; done")
	prints(t, system(script), strings.Repeat(".", 30))
	enforced(t, action.Quota{Processes: 10}, script, func(t *testing.T, output string, _ Exit) {
		if !strings.HasPrefix(output, strings.Repeat(".", 9)+"/bin/sh") {
			t.Errorf("the shell and nine more should fit: %q", output)
		}
	})
}

func TestMemoryQuota(t *testing.T) {
	succeeds(t, system(act("allocate", "200")))
	enforced(t, action.Quota{Memory: 100 << 20}, sh(self+" act allocate 20 && echo fits && exec "+self+" act allocate 200"), func(t *testing.T, output string, exit Exit) {
		if output != "fits\n" || exit.Quota != "memory" || exit.Status != 137 {
			t.Errorf("%q, %+v", output, exit)
		}
	})
}

func TestCPUQuota(t *testing.T) {
	enforced(t, action.Quota{CPU: 1}, sh("taskset -c 0-1023 nproc 2>/dev/null || nproc; grep -c lidgate- /proc/self/cgroup"), func(t *testing.T, output string, _ Exit) {
		if output != "1\n0\n" && !strings.HasSuffix(output, "\n1\n") {
			t.Errorf("neither one core nor a cgroup: %q", output)
		}
	})
	// A busy machine can only make this take longer.
	began := time.Now()
	enforced(t, action.Quota{CPU: 0.1, CPUTime: 100 * time.Millisecond}, sh("while :; do :; done & while :; do :; done"), func(t *testing.T, _ string, exit Exit) {
		if exit.Quota != "cpu_time" || exit.Status != 137 || time.Since(began) < 400*time.Millisecond {
			t.Errorf("%+v after %v", exit, time.Since(began))
		}
	})
}

func TestDurationQuota(t *testing.T) {
	succeeds(t, bounded(action.Quota{Duration: time.Hour}, sh("true")))
	for _, limit := range []time.Duration{time.Nanosecond, 100 * time.Millisecond} {
		if _, exit := start(t, bounded(action.Quota{Duration: limit}, sh("trap '' TERM; sleep 600"))).finish(); exit.Quota != "duration" || exit.Status != 137 {
			t.Errorf("%v: %+v", limit, exit)
		}
	}
}

func TestTempSpaceQuota(t *testing.T) {
	quota := action.Quota{TempSpace: 1 << 20}
	succeeds(t, bounded(quota, sh("head -c 1048576 /dev/zero >/tmp/a")))
	for _, script := range []string{
		"head -c 600000 /dev/zero >/tmp/a && head -c 600000 /dev/zero >/dev/shm/b",
		"cd /tmp && seq 3000 | xargs touch 2>/dev/null",
	} {
		succeeds(t, system(sh(script)))
		if output, exit := start(t, bounded(quota, sh(script))).finish(); exit.Status == 0 {
			t.Errorf("%s fitted: %s", script, output)
		}
	}
}

func TestOwnCgroup(t *testing.T) {
	const hybrid = "4:memory:/a:b\n2:cpu,cpuacct:/c\n0::/d\n"
	for _, c := range []struct {
		membership, controller, dir string
		legacy                      bool
	}{
		{hybrid, "memory", "/memory/a:b", true},
		{hybrid, "cpu", "/cpu,cpuacct/c", true},
		{"0::/user.slice/x.scope\n", "pids", "/user.slice/x.scope", false},
	} {
		if dir, legacy := ownCgroup(c.membership, c.controller); dir != cgroupMounts+c.dir || legacy != c.legacy {
			t.Errorf("%s: %s, %v", c.controller, dir, legacy)
		}
	}
}
