package redact_test

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func TestScripts(t *testing.T) { lidtest.Scripts(t, "testdata") }

func TestUTF16IsRefusedByName(t *testing.T) {
	cmd := exec.Command(lidtest.Binary(t), "redact")
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader("\xff\xfea\x00"), &stderr
	if out, err := cmd.Output(); err == nil || len(out) > 0 || !strings.Contains(stderr.String(), "UTF-16") {
		t.Fatalf("got %q, %v, %q", out, err, &stderr)
	}
}
