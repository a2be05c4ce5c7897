// Package recorded reads actions back out of the audit trail.
package recorded

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// Action returns what a record is about, as far as masking left it. It is false for an event.
func Action(r *action.Record) (action.Action, bool) {
	a := action.Action{Server: r.Server, Args: r.Args, Dir: r.Dir, Program: r.Program}
	if text := map[action.Kind]*string{
		action.Tool: &a.Tool, action.HTTP: &a.HTTP, action.Connect: &a.Connect, action.Shell: &a.Shell,
		action.Read: &a.Read, action.Write: &a.Write, action.Delete: &a.Delete, action.Prompt: &a.Prompt,
	}[action.Kind(r.Kind)]; text != nil {
		*text = r.Target
	} else if r.Kind == string(action.Exec) {
		// The target has lost the bounds of the words. The first command has them, unless it is inside a wrapper.
		a.Exec = strings.Fields(r.Target)
		if i := slices.IndexFunc(r.Touches.Commands, func(argv []string) bool { return strings.Join(argv, " ") == r.Target }); i >= 0 {
			a.Exec = r.Touches.Commands[i]
		}
	}
	_, err := a.Kind()
	return a, err == nil
}

// Programs finds the name by which PATH reaches a program. It remembers its answers.
type Programs map[[2]string]string

// Name returns the name on PATH of the program at this real path, which was started as called, or "".
func (known Programs) Name(program, called, workspace string) string {
	key := [2]string{program, called}
	if name, ok := known[key]; ok {
		return name
	}
	known[key] = ""
	for _, name := range []string{filepath.Base(cmp.Or(called, program)), filepath.Base(program)} {
		found, err := exec.LookPath(name)
		if err == nil && paths.Real(found) == program && !paths.Within(found, workspace) && !paths.Within(program, workspace) {
			known[key] = name
			break
		}
	}
	return known[key]
}
