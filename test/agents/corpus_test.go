//go:build linux && corpus

package agents

import (
	"encoding/json"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/lidtest"
)

// replay asks `check -` about each line of a corpus. It runs none of them.
func replay(p project, corpus string, shape func(line string) object, args ...string) (lines []string, verdicts []action.Verdict) {
	data, err := os.ReadFile(lidtest.Corpus(p, corpus))
	if err != nil {
		p.Fatal(err)
	}
	for row := range strings.Lines(string(data)) {
		var task struct {
			Command  string
			Commands []string
		}
		if err := json.Unmarshal([]byte(row), &task); err != nil {
			p.Fatal(err)
		}
		if lines = append(lines, task.Commands...); task.Command != "" {
			lines = append(lines, task.Command)
		}
	}
	var input strings.Builder
	for _, line := range lines {
		input.WriteString(text(shape(line)) + "\n")
	}
	out, _ := p.command(input.String(), append([]string{"check", "-"}, args...)...).Output()
	if err := json.Unmarshal([]byte("["+strings.ReplaceAll(strings.TrimSpace(string(out)), "\n", ",")+"]"), &verdicts); err != nil || len(verdicts) != len(lines) {
		p.Fatalf("%d verdicts for %d lines: %v", len(verdicts), len(lines), err)
	}
	return lines, verdicts
}

func TestOnlyRmIsRefused(t *testing.T) {
	p := newProject(t, map[string]string{"p.yaml": `execution: {allowed_commands: ["*"], denied_commands: [rm]}` + "\nfilesystem: {read_write: [/]}\n"})
	lines, verdicts := replay(p, "shell/commands.jsonl", func(line string) object { return object{"shell": line} }, "--policy", "p.yaml")
	others, stopped := 0, 0
	for i, v := range verdicts {
		if slices.ContainsFunc(v.Touches.Commands, func(argv []string) bool { return path.Base(argv[0]) == "rm" }) {
			if v.Runs() {
				t.Errorf("%q is allowed", lines[i])
			}
		} else if others++; !v.Runs() {
			stopped++
			if !strings.Contains(v.Reason, "cannot be known") {
				t.Logf("%.100q: %.100s", lines[i], strings.ReplaceAll(v.Reason, p.dir, "."))
			}
		}
	}
	if t.Logf("%d lines run rm; %d of the other %d are stopped", len(lines)-others, stopped, others); stopped*100 > others*3 {
		t.Error("that is more than 3%")
	}
}

func TestWhatEachModeAsks(t *testing.T) {
	p := newProject(t, nil)
	// Both are read apart from the product: pipelines of plain readers inside the workspace, and plain changes.
	const reader = `(ls|cat|nl|head|tail|grep|wc|sort|git (diff|status|log)|sed -n '[0-9,]+p'|find [\w./]+ -name|xargs grep)( +("[^"$\x60]*"|'[^']*'|[\w*-][\w./*=-]*|\.))*`
	reads := regexp.MustCompile(`^` + reader + `( (\||&&) ` + reader + `)*$`)
	changes := regexp.MustCompile(`(^|&& )(python3?|pytest|sed -i|rm|mv|cp|git add|sort -o|cat <<'EOF' >) `)
	for _, mode := range []string{"plan", "default", "accept-edits"} {
		lines, verdicts := replay(p, "shell/tasks.jsonl", func(line string) object {
			return object{"tool": "Bash", "args": object{"command": line}}
		}, "--policy", "claude", "--mode", mode)
		counts, plain := map[action.Word]int{}, 0
		for i, v := range verdicts {
			if counts[v.Verdict]++; v.Effect == action.Reads && !v.Runs() {
				t.Errorf("%s mode stops the read %q: %s", mode, lines[i], v.Reason)
			}
			switch line := lines[i]; {
			case changes.MatchString(line):
				if v.Runs() && mode != "accept-edits" {
					t.Errorf("%s mode runs %q", mode, line)
				}
			case reads.MatchString(line):
				if plain++; !v.Runs() {
					t.Errorf("%s mode stops %q: %s", mode, line, v.Reason)
				}
			}
		}
		t.Logf("%s: %v of %d lines, %d of them plain reads", mode, counts, len(lines), plain)
	}
}
