//go:build corpus

package shell

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func corpusLines(t *testing.T, name string) (lines []string) {
	data, err := os.ReadFile(lidtest.Corpus(t, name))
	if err != nil {
		t.Fatal(err)
	}
	for text := range strings.Lines(string(data)) {
		var row struct {
			Command  string
			Commands []string
		}
		if err := json.Unmarshal([]byte(text), &row); err != nil {
			t.Fatal(err)
		}
		if lines = append(lines, row.Commands...); row.Command != "" {
			lines = append(lines, row.Command)
		}
	}
	return lines
}

// A policy that denies rm must refuse each line that names it or leaves a program unknown.
func TestCorpusCommands(t *testing.T) {
	// Read apart from the analysis: rm where a program stands, in a line with no here-document.
	plainly := regexp.MustCompile(`(^|[;&|] *|-exec |-execdir |-ok |sudo |\| *xargs (-\w+ )*)(/bin/)?rm `)
	others, unknown := 0, 0
	for _, line := range corpusLines(t, "shell/commands.jsonl") {
		a := Line(line, workspace, home)
		switch {
		case runs(a, "rm"):
			if !strings.Contains(line, "rm") {
				t.Errorf("%q is said to run rm", line)
			}
		case len(a.Unknown) > 0 || a.Breaker != "":
			others, unknown = others+1, unknown+1
		case plainly.MatchString(line) && !strings.Contains(line, "<<"):
			t.Errorf("%q runs rm unseen", line)
		default:
			others++
		}
	}
	t.Logf("%d of %d lines without rm are unknown", unknown, others)
	if unknown*100 > others*3 {
		t.Error("that is more than 3%")
	}
}

func TestCorpusTasks(t *testing.T) {
	plain := strings.Fields("ls cat nl head tail grep wc echo cd pwd diff")
	changes := regexp.MustCompile(`(^|&& )(python3?|pytest|sed -i|rm|mv|cp|git add|sort -o|cat <<'EOF' >) `)
	for _, line := range corpusLines(t, "shell/tasks.jsonl") {
		a := Line(line, workspace, home)
		if changes.MatchString(line) && onlyReads(a) {
			t.Errorf("%q is said only to read", line)
		}
		for _, c := range a.Commands {
			name := c.Argv[0].Text
			if !c.ReadsOnly && len(c.Env) == 0 && (slices.Contains(plain, name) || name == "sed" && c.Argv[1].Text == "-n") {
				t.Errorf("%q is said to do more than read", c.Words())
			}
		}
	}
}
