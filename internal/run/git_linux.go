package run

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
	"github.com/lidgate/lidgate/internal/sandbox"
)

// maxSettings bounds a file of settings that is read.
const maxSettings = 1 << 20

// readSettings returns a small regular file's text, or "". A pipe in its place does not block it.
func readSettings(file string) string {
	f, err := os.OpenFile(file, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, _ := io.ReadAll(io.LimitReader(f, maxSettings))
	return string(text)
}

// aim returns the path that a file such as .git or commondir names, from the folder that holds it.
func aim(file, text string) string {
	target := strings.TrimRight(strings.TrimPrefix(text, "gitdir: "), "\r\n")
	if path.IsAbs(target) {
		return target
	}
	return path.Dir(file) + "/" + target
}

func pointedAt(file, text string) string {
	if text == "" {
		return ""
	}
	return paths.Real(aim(file, text))
}

func readPointer(file string) string { return pointedAt(file, readSettings(file)) }

// gitFolders returns the folder of a workspace's own git state, and the one that its worktrees share.
func gitFolders(workspace string) (own, common string) {
	if own = workspace + "/.git"; !isFolder(own) {
		own = readPointer(own)
	}
	if own == "" {
		return "", ""
	}
	return own, cmp.Or(readPointer(own+"/commondir"), own)
}

// worktreeRules lets a linked worktree or a submodule reach its repository. The workspace's .git
// file could be anyone's, so the repository must name this workspace in turn.
func worktreeRules(r *rules, workspace string) []action.FileRule {
	own, common := gitFolders(workspace)
	rights := r.lookup(workspace)
	if own == "" || !rights.Read || r.lookup(own).By != nil {
		return nil
	}
	isWorktree := path.Dir(own) == common+"/worktrees" && readPointer(own+"/gitdir") == workspace+"/.git"
	if !isWorktree && (own != common || pointedAt(own+"/config", parseGitConfig(readSettings(own+"/config")).last("core.worktree")) != workspace) {
		return nil
	}
	const why = "the workspace's repository"
	if !rights.Write {
		return []action.FileRule{rule(action.ReadOnly, common, why)}
	}
	more := []action.FileRule{rule(action.ReadWrite, common, why)}
	if isWorktree {
		// The other worktrees' state is not this one's to change.
		more = append(more, rule(action.ReadOnly, common+"/worktrees", why), rule(action.ReadWrite, own, why), rule(action.Protected, own+"/gitdir", why))
	}
	return more
}

// repositoryRules protects the hooks and further settings that the repository's config names.
func repositoryRules(r *rules, workspace string) (more []action.FileRule) {
	_, common := gitFolders(workspace)
	if common == "" {
		return nil
	}
	protect := func(from, file, why string) {
		if !path.IsAbs(file) {
			file = path.Join(from, file)
		}
		if reached := paths.Real(file); !paths.Within(workspace, reached) && r.lookup(reached).Write {
			more = append(more, rule(action.Protected, reached, why))
		}
	}
	for _, e := range parseGitConfig(readSettings(common + "/config")) {
		if e.key == "core.hookspath" || e.key == "core.fsmonitor" && strings.Contains(e.value, "/") {
			protect(workspace, e.value, "the repository's "+e.key)
		} else if strings.HasPrefix(e.key, "include") && strings.HasSuffix(e.key, ".path") {
			protect(common, e.value, "the repository's "+e.key)
		}
	}
	hooks, _ := os.ReadDir(common + "/hooks") // a repository need have none
	for _, hook := range hooks {
		if hook.Type()&os.ModeSymlink != 0 {
			protect(common+"/hooks", hook.Name(), "a hook of the repository")
		}
	}
	return more
}

// gitSettings returns what git would obey on account of one entry: a .git that only points
// elsewhere, or the settings beside a HEAD, which make a repository under any name.
func gitSettings(file string, folder bool) []string {
	dir, name := path.Split(file)
	switch {
	case name == ".git" && !folder:
		return []string{file}
	case name == "HEAD" && (exists(dir+"objects") && exists(dir+"refs") || exists(dir+"commondir")):
		return []string{dir + "config", dir + "config.worktree", dir + "commondir", dir + "hooks"}
	}
	return nil
}

// furnishGit passes in who the user is and what git ignores, and nothing else of git's settings.
func (s *supervisor) furnishGit(f *furniture) {
	xdg := path.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), s.home+"/.config"), "git")
	config := parseGitConfig(readSettings(xdg+"/config") + "\n" + readSettings(cmp.Or(os.Getenv("GIT_CONFIG_GLOBAL"), s.home+"/.gitconfig")))
	if slices.ContainsFunc(config, func(e gitEntry) bool { return strings.HasPrefix(e.key, "include") }) {
		config = append(config, s.askGit()...)
	}
	var passed gitConfig
	for _, key := range []string{"user.name", "user.email", "init.defaultbranch", "core.autocrlf", "pull.rebase"} {
		if value := config.last(key); value != "" {
			passed = append(passed, gitEntry{key, value})
		}
	}
	f.fallback(s.home+"/.gitconfig", passed.String())
	ignore := cmp.Or(config.last("core.excludesfile"), xdg+"/ignore")
	if strings.HasPrefix(ignore, "~/") {
		ignore = s.home + ignore[1:]
	}
	f.fallback(s.home+"/.config/git/ignore", readSettings(ignore)+"\n"+s.hideFromGit())
}

// askGit has git itself follow the conditional includes of the user's own settings.
func (s *supervisor) askGit() (config gitConfig) {
	git := onPath("git")
	if git == "" || s.layout.lookup(git).Write || s.layout.lookup(paths.Real(git)).Write {
		return nil
	}
	cmd := exec.CommandContext(s.ctx, git, "config", "--global", "--includes", "--null", "--list")
	cmd.Dir = s.workspace
	listed, _ := cmd.Output() // without an answer, what the files say outright stands
	for entry := range bytes.SplitSeq(listed, []byte{0}) {
		key, value, _ := strings.Cut(string(entry), "\n")
		config = append(config, gitEntry{key: key, value: value})
	}
	return config
}

// hiddenInWorkspace lists the hidden paths, from the workspace.
func (s *supervisor) hiddenInWorkspace() (names []string) {
	for point := range s.layout.points {
		if name, ok := strings.CutPrefix(point, s.workspace+"/"); ok && s.layout.mountAt(point).Kind == sandbox.Hidden {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// hideFromGit returns the lines that make git ignore the hidden paths, on which `git add -A` would
// otherwise fail. Git ignores no tracked file, so of those the user is told.
func (s *supervisor) hideFromGit() string {
	names := s.hiddenInWorkspace()
	if len(names) == 0 {
		return ""
	}
	var index, text []byte
	if own, _ := gitFolders(s.workspace); own != "" {
		index = []byte(readSettings(own + "/index")) // of a large one, only the start
	}
	for _, name := range names {
		// In the index a name follows its flags, which hold only its length unless git is to skip it.
		if bytes.Contains(index, append(binary.BigEndian.AppendUint16(nil, uint16(len(name))), name+"\x00"...)) {
			s.report.note("%s is hidden but tracked, so `git add -A`, `commit -a` and `stash` fail inside; "+
				"to mend that, run `git update-index --skip-worktree` on it outside", name)
		}
		text = append(text, "/"+paths.Quote(name)+"\n"...)
	}
	return string(text)
}

// configGuide tells why git could not change a repository's config, which git blames on a busy device.
type configGuide struct {
	layout *layout
	report *report
	mu     sync.Mutex
	// locked holds each protected config that some git has set out to change, as it was then.
	locked map[string]os.FileInfo
}

// appeared hears of each new name beside a protected path.
func (c *configGuide) appeared(file string) {
	config, isLock := strings.CutSuffix(file, ".lock")
	if !isLock || path.Base(config) != "config" || !c.layout.points[config] || !guarded(c.layout.lookup(config)) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if info, err := os.Stat(config); err == nil && c.locked[config] == nil {
		c.locked[config] = info
		time.AfterFunc(200*time.Millisecond, c.explain)
	}
}

// explain speaks of the configs that did not change. One that did was changed by the host's git.
func (c *configGuide) explain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for config, before := range c.locked {
		if now, err := os.Stat(config); err == nil && os.SameFile(before, now) && !c.report.wasRemasked(config) {
			c.report.note("git could not change %s: it is protected, since the host's git runs what it names. "+
				"Run `git remote add`, `git config` and `git branch -u` outside the sandbox; `git push -u` pushes, but records no upstream", config)
		}
	}
	clear(c.locked)
}
