package data

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func TestScripts(t *testing.T) { lidtest.Scripts(t, "testdata") }

func TestTheParsersTypesAreNotRegisteredAtStart(t *testing.T) {
	cmd := exec.Command(lidtest.Binary(t), "--version")
	cmd.Env = append(os.Environ(), "GODEBUG=inittrace=1")
	out, err := cmd.CombinedOutput()
	found := regexp.MustCompile(`init \S+/oliphant/ast .* (\d+) allocs`).FindSubmatch(out)
	if err != nil || found == nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if allocations, _ := strconv.Atoi(string(found[1])); allocations > 400 {
		t.Errorf("the parser's init allocates %d times", allocations)
	}
}
