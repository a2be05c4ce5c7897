//go:build corpus

package gate

import (
	"encoding/json"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/lidtest"
)

// The policy lies in the workspace, so the lines that would change every file there are refused too.
func TestCorpusDenyingRmSparesOtherLines(t *testing.T) {
	const text = `{filesystem: {read_write: [/]}, execution: {allowed_commands: ["*"], denied_commands: [rm]}}`
	r := newRig(t, text, unattended)
	lidtest.WriteFiles(t, r.dir, map[string]string{"lidgate.yaml": text})
	rows, err := os.ReadFile(lidtest.Corpus(t, "shell/commands.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	others, refused := 0, 0
	for line := range strings.Lines(string(rows)) {
		var row struct{ Command string }
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatal(err)
		}
		v, err := r.Decide(t.Context(), r.who, action.Action{Shell: row.Command, Dry: true})
		removes := slices.ContainsFunc(v.Touches.Commands, func(argv []string) bool { return path.Base(argv[0]) == "rm" })
		switch {
		case err != nil || removes && v.Runs():
			t.Errorf("%q: %s, %v", row.Command, v.Verdict, err)
		case !removes && !v.Runs():
			others, refused = others+1, refused+1
		case !removes:
			others++
		}
	}
	if t.Logf("%d of %d lines without rm are refused", refused, others); refused*100 > others*3 {
		t.Error("that is more than 3%")
	}
}
