package run

import (
	"fmt"
	"path"
	"sync"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
	"github.com/lidgate/lidgate/internal/sandbox"
)

// monitoring stands for the rule behind what only --monitor grants.
const monitoring = "--monitor"

// monitorRules opens all but the system, the credential stores and what a rule denies or protects.
func monitorRules(policy *rules, home string) *rules {
	more := []action.FileRule{rule(action.ReadWrite, "/", monitoring)}
	for _, dir := range []string{"/usr", "/etc", "/boot", "/sys", "/bin", "/sbin", "/lib", "/lib64"} {
		more = append(more, rule(action.ReadOnly, dir, monitoring))
	}
	for _, store := range paths.CredentialStores(home) {
		if store = paths.Real(store); exists(store) && !policy.lookup(store).Read {
			more = append(more, rule(action.Denied, store, "a store of credentials"))
		}
	}
	for _, r := range policy.all() {
		if r.Access == action.System {
			more = append(more, action.FileRule{Path: r.Path, Access: action.ReadOnly, Rule: r.Rule})
		}
	}
	return policy.with(more...)
}

// maxRemembered bounds the uses of files that are told apart from their repeats.
const maxRemembered = 1 << 18

// opens hears of each use of a path, for --monitor, --explain and watched paths.
type opens struct {
	*supervisor
	mu   sync.Mutex
	seen map[use]bool
}

type use struct {
	file string
	sandbox.Use
}

func (o *opens) first(open sandbox.Open) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.seen == nil || len(o.seen) == maxRemembered {
		o.seen = map[use]bool{}
	}
	key := use{open.Path, open.Use}
	seen := o.seen[key]
	o.seen[key] = true
	return !seen
}

func (o *opens) note(open sandbox.Open) {
	if inAny(open.Path, []string{"/proc", "/dev", ownFolder}) {
		return
	}
	rights := o.layout.lookup(open.Path)
	allowed := [...]bool{sandbox.Read: rights.Read, sandbox.Write: rights.Write, sandbox.Delete: rights.Delete, sandbox.Look: rights.Read}[open.Use]
	if rights.Watched && open.Use != sandbox.Look {
		o.record(open)
	}
	if !o.first(open) {
		return
	}
	if o.Monitor {
		o.maskLate(open.Path, rights)
		if !rights.Watched && o.worthLearning(open, rights) {
			o.record(open)
		}
	}
	if o.Explain && !allowed {
		o.explain(open, rights)
	}
}

// worthLearning leaves out what every sandbox has, and the many paths that programs only try.
func (o *opens) worthLearning(open sandbox.Open, rights paths.Rights) bool {
	if o.layout.lasts(open.Path) {
		return false
	}
	switch open.Use {
	case sandbox.Look:
		return false
	case sandbox.Read:
		return open.Exists && !rights.Is(action.System) && o.layout.furnished[open.Path].Path == "" && !o.layout.unmonitored.lookup(open.Path).Is(action.System)
	case sandbox.Delete:
		return open.Exists
	}
	return exists(path.Dir(open.Path))
}

func (o *opens) record(open sandbox.Open) {
	a := action.Action{Process: &action.Process{}}
	if open.Process != nil {
		a.Program, a.Process = open.Process.Program, o.programs.describe(open.Process)
	}
	*[...]*string{sandbox.Read: &a.Read, sandbox.Write: &a.Write, sandbox.Delete: &a.Delete}[open.Use] = open.Path
	_, _ = o.decide(a) // the kernel enforces; this is for the record
}

// maskLate covers what a glob denies or protects in the trees that were too large to search.
func (o *opens) maskLate(file string, rights paths.Rights) {
	if !rights.Is(action.Denied) && !guarded(rights) || inAny(file, o.layout.roots) {
		return
	}
	for kindOf(o.layout.lookup(path.Dir(file))) == kindOf(rights) && file != "/" {
		file = path.Dir(file)
	}
	if o.layout.points[file] {
		return
	}
	select {
	case <-o.started:
		if err := o.box.Mask(file, kindOf(rights)); err != nil {
			o.stop(err.Error())
		}
	default: // the command's own program is being opened
		o.stop(file + " is denied")
	}
}

func (o *opens) explain(open sandbox.Open, rights paths.Rights) {
	verb := [...]string{sandbox.Read: "read", sandbox.Write: "write", sandbox.Delete: "delete", sandbox.Look: "see"}[open.Use]
	reads := open.Use == sandbox.Read || open.Use == sandbox.Look
	if rights.By != nil {
		if exists(open.Path) || !reads {
			o.report.refusedFile(fmt.Sprintf("%s %s: %s (%s)", verb, open.Path, rights.By.Access, rights.By.Rule))
		}
		return
	}
	// What no rule lists is missing inside, or lies in a folder that was made to lead to a mount.
	missing := !open.Exists && exists(open.Path)
	if missing || !reads && !open.Exists && exists(path.Dir(open.Path)) && !inAny(open.Path, []string{"/tmp", "/var/tmp", o.home}) {
		o.report.refusedFile(fmt.Sprintf("%s %s: no rule grants it", verb, open.Path))
	} else if dir := path.Dir(open.Path); !reads && isFolder(dir) && !o.layout.leadsTo(dir) {
		o.report.refusedFile(fmt.Sprintf("%s %s: no rule grants its folder", verb, open.Path))
	}
}

// leadsTo reports whether a folder that no rule lists is there inside all the same.
func (l *layout) leadsTo(dir string) bool {
	for file := range l.furnished {
		if paths.Within(file, dir) {
			return true
		}
	}
	return l.lasts(dir)
}

// lasts reports whether a path lies in one of the sandbox's own lasting folders.
func (l *layout) lasts(file string) bool {
	for ; file != "/" && file != "."; file = path.Dir(file) {
		if m, ok := l.furnished[file]; ok && m.Kind == sandbox.Writable {
			return true
		}
	}
	return false
}
