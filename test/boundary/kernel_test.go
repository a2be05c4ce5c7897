//go:build linux

package boundary_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// TestWithoutEachKernelFeature runs all other tests here again, as on hosts that offer less.
// Features that have nothing to do with each other share a round.
func TestWithoutEachKernelFeature(t *testing.T) {
	for _, without := range []string{"seccomp-listener,proc", "landlock-sockets,inotify,cgroups", "landlock-scopes,landlock-truncate,thread-pidfds"} {
		t.Run(without, func(t *testing.T) {
			suite := exec.CommandContext(t.Context(), os.Args[0], "-test.skip=^TestWithout")
			suite.Env = append(os.Environ(), lidtest.KernelWithout+"="+without, "LIDGATE_TEST_BINARY="+lidtest.Binary(t))
			if output, err := suite.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}

func TestWithoutLandlockNothingRuns(t *testing.T) {
	for _, without := range []string{"landlock", "landlock-renames"} {
		h := fixture(t)
		h.Env = append(h.Env, lidtest.KernelWithout+"="+without)
		h.Inside(`echo began`).Want(125, "lacks Landlock", "hint: ").Without("began")
	}
}
