package run

import (
	"errors"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
	"github.com/lidgate/lidgate/internal/sandbox"
)

// command is what is known of a program that was allowed. It is a sandbox.Process's Value.
type command struct {
	action.Process
	// leader is the command that this one is or serves.
	leader *leader
	// shimmed says that a version manager has yet to reach the leader's real program.
	shimmed bool
}

// leader is a command that a rule allowed for its own sake.
type leader struct {
	program string
	names   []string
	// known returns the name under which a rule allows it.
	known func() string
}

// describe returns what the gate is told of a process that connects or opens a file.
func (p *programs) describe(process *sandbox.Process) *action.Process {
	if c, ok := process.Value.(*command); ok {
		return &c.Process
	}
	described := &action.Process{Names: p.names(process.Program, nil)}
	if path.Base(path.Dir(process.Program)) == "git-core" && p.fixed(process.Program) {
		described.Serves = "git" // untraced, its parent is not known
	}
	return described
}

// judgeCommand asks the gate about a program that is about to run.
func (s *supervisor) judgeCommand(process *sandbox.Process) error {
	c := &command{Process: action.Process{Names: s.programs.names(process.Program, process.Argv)}}
	a := action.Action{Exec: process.Argv, Program: process.Program, Dir: process.Dir, Process: &c.Process}
	if process.Parent != nil {
		if parent, ok := process.Parent.Value.(*command); ok && s.programs.serves(process, parent) {
			c.leader, c.Serves, c.Approved = parent.leader, parent.leader.known(), parent.Approved
			c.shimmed = parent.shimmed && !parent.leader.isReal(process)
		}
	}
	v, err := s.decide(a)
	if err != nil {
		return err
	}
	if c.leader == nil {
		c.leader = &leader{program: process.Program, names: c.Names, known: sync.OnceValue(func() string { return s.knownAs(a) })}
		c.shimmed = isShim(process.Program) && s.programs.fixed(process.Program)
	}
	if v.Approved != "" {
		c.Approved = v.Approved
	}
	if err := s.judgeInterpreter(process, c); err != nil {
		return err
	}
	process.Value = c
	return nil
}

// judgeInterpreter holds a script's first line to the denies, or `#!/usr/bin/git push` would pass them.
func (s *supervisor) judgeInterpreter(process *sandbox.Process, c *command) error {
	if name := path.Base(process.Interpreter); process.Interpreter == "" || strings.HasPrefix(name, "ld-") || strings.HasPrefix(name, "ld.so") {
		return nil
	}
	argv := process.Line
	serving := &action.Process{Names: s.programs.names(process.Interpreter, argv), Serves: c.leader.known(), Approved: c.Approved}
	_, err := s.decide(action.Action{Exec: argv, Program: process.Interpreter, Dir: process.Dir, Process: serving})
	return err
}

// decide returns, for a refusal, the text that the command prints.
func (s *supervisor) decide(a action.Action) (action.Verdict, error) {
	if !s.serving.enter() {
		return action.Verdict{}, errOver
	}
	defer s.serving.leave()
	v, _ := s.gate.Decide(s.ctx, s.who, a) // with an error the verdict denies, and says why
	if v.Runs() {
		return v, nil
	}
	if s.report.refused(a, v); v.Stop {
		s.stop(v.Reason)
	}
	lines := strings.Split(v.Refusal(action.ProveCommand), "\n")
	for i, line := range lines {
		lines[i] = action.Printable(line)
	}
	return v, errors.New(strings.Join(lines, "\n"))
}

// knownAs returns which of an allowed program's names, or its path, the policy knows it by.
func (s *supervisor) knownAs(a action.Action) string {
	names := slices.Clone(a.Process.Names)
	if i := slices.Index(names, path.Base(a.Exec[0])); i > 0 {
		names[0], names[i] = names[i], names[0]
	}
	for _, name := range names {
		// The program serves that name alone, so no other name and no path can be what matches.
		probe := action.Action{Exec: []string{"helper"}, Program: ownFolder + "/helper", Dry: true, Process: &action.Process{Serves: name}}
		if v, _ := s.gate.Decide(s.ctx, s.who, probe); v.Runs() {
			return name
		}
	}
	if len(names) > 0 && a.Process.Approved != "" {
		return names[0]
	}
	return a.Program
}

// serves reports whether a program is a helper or the interpreter of the command that started it.
func (p *programs) serves(process *sandbox.Process, parent *command) bool {
	from, lead := process.Parent, parent.leader
	switch {
	case path.Base(from.Interpreter) == "env" && from.PID == process.PID:
		// #!/usr/bin/env NAME. The agent sets PATH, so only a program that it cannot change will do.
		return slices.Contains(process.Argv[1:], from.Called) && (p.fixed(process.Program) || !p.fixed(from.Program))
	case !p.fixed(process.Program) || !p.fixed(lead.program):
		return false
	case parent.shimmed:
		return paths.Within(process.Program, path.Dir(path.Dir(lead.program))) || lead.isReal(process) ||
			slices.ContainsFunc(p.names(process.Program, process.Argv), isShimUtility)
	}
	for _, name := range p.names(process.Program, process.Argv) {
		if slices.ContainsFunc(lead.names, func(leads string) bool { return callsOnPath(leads, name) }) {
			return true
		}
	}
	return len(p.onPath(process.Program)) == 0 && lead.owns(process.Program)
}

// callsOnPath lists the helpers that are programs in their own right.
func callsOnPath(leader, helper string) bool {
	switch leader {
	case "git":
		return helper == "ssh" || helper == "git-lfs"
	case "cc", "c++", "gcc", "g++", "clang", "clang++":
		return helper == "as" || helper == "ld"
	}
	return false
}

// owns reports whether a program lies among the leader's private ones, such as lib/git-core.
func (l *leader) owns(program string) bool {
	prefix := path.Dir(path.Dir(l.program))
	rest, inside := strings.CutPrefix(program, strings.TrimSuffix(prefix, "/")+"/")
	if path.Base(l.program) == "rustup" || slices.Contains(l.names, "cargo") {
		return strings.Contains(program, "/toolchains/")
	}
	if !inside || strings.HasPrefix(rest, "bin/") || strings.HasPrefix(rest, "sbin/") {
		return false
	}
	if prefix != "/" && prefix != "/usr" && prefix != "/usr/local" && path.Base(prefix) != ".local" {
		return true // the prefix is the program's own
	}
	parts := strings.Split(rest, "/")
	return len(parts) > 2 && slices.ContainsFunc(l.names, func(name string) bool { return parts[1] == name || parts[1] == name+"-core" }) ||
		strings.Contains(path.Base(l.program), "-linux-") && len(parts) > 2 && parts[1] == "gcc"
}

// isShim knows the scripts with which pyenv, rbenv and asdf stand in for a program.
func isShim(program string) bool { return path.Base(path.Dir(program)) == "shims" }

// isShimUtility lists what a version manager's scripts run on their way to the real program.
func isShimUtility(name string) bool {
	return slices.Contains(strings.Fields("bash env readlink realpath dirname basename cat cut head sed awk grep sort tr uniq uname"), name)
}

// isReal reports whether a process is the program that the leader, a shim, stands for.
func (l *leader) isReal(process *sandbox.Process) bool {
	return !isShim(process.Program) && (path.Base(process.Called) == path.Base(l.program) ||
		strings.Contains(process.Program, "/versions/") || strings.Contains(process.Program, "/installs/"))
}
