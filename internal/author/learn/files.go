package learn

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/author/draft"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// A folder stands for its entries once this many were read, or a few that are most of it.
const (
	manyEntries = 8
	fewEntries  = 3
)

type fileUse struct {
	tally
	written bool
}

func (l *learner) takeFile(r *action.Record, op action.Kind, path, by string) {
	for masked(r, path) {
		path = filepath.Dir(path)
	}
	if !filepath.IsAbs(path) {
		return // only the shell knew it
	}
	path = paths.Real(path)
	rights, writes := l.table.Lookup(path), op != action.Read
	if rights.By != nil {
		l.read[rights.By.Path] = true
		l.written[rights.By.Path] = l.written[rights.By.Path] || writes
	}
	switch {
	case l.add && (!writes && rights.Read || op == action.Write && rights.Write || rights.Delete):
	case r.Kind != string(action.Tool) && (rights.Is(action.System) || l.dispensable(path, writes)):
	case l.isCredential(path):
		l.Note("not learned, since it holds credentials: %s; `secrets` lends a key without showing it", path)
	default:
		use := entry(l.files, path)
		use.written = use.written || writes
		use.count(r, by)
	}
}

func (l *learner) inWorkspace(path string) bool {
	return paths.Within(path, l.place.Workspace) && !l.tooWide(l.place.Workspace)
}

func (l *learner) isCredential(path string) bool {
	if within(path, l.stores) {
		return true
	}
	// The same stores in any other home, and keys wherever they lie.
	slashed, name := filepath.ToSlash(path)+"/", filepath.Base(path)
	return !l.inWorkspace(path) && (slices.ContainsFunc(paths.CredentialStores("/"), func(store string) bool {
		return strings.HasPrefix(store, "/.") && strings.Contains(slashed, store+"/")
	}) || policy.MatchAny([]string{".env", ".env.*", "id_rsa", "id_ecdsa*", "id_ed25519*", "credentials", "credentials.json"}, name))
}

func within(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return paths.Within(path, folder) })
}

var tempFolders = []string{"/tmp", "/var/tmp"}

// tooWide reports whether a folder is never to be granted whole: one of the system's, or one that
// holds the home, the workspace or credentials.
func (l *learner) tooWide(folder string) bool {
	holds := func(path string) bool { return paths.Within(path, folder) }
	if folder != l.place.Workspace && (filepath.Dir(folder) == "/" || holds(l.place.Workspace)) {
		return true
	}
	return slices.ContainsFunc(l.stores, holds) || slices.Contains(tempFolders, folder) || slices.Contains([]string{"/var/lib", "/var/run", "/run/user"}, folder)
}

// private returns a test for the paths that the sandbox provides anyway: its caches, and what the
// run itself made in /tmp.
func (l *learner) private() func(string) bool {
	folders := l.privateCaches()
	top := func(path string) string {
		for path != filepath.Dir(path) && !slices.Contains(tempFolders, filepath.Dir(path)) {
			path = filepath.Dir(path)
		}
		return path
	}
	found := map[string]bool{} // those with a file that the run read and did not write
	for path, use := range l.files {
		if info, err := os.Stat(path); !use.written && err == nil && !info.IsDir() {
			found[top(path)] = true
		}
	}
	return func(path string) bool {
		if !l.sandboxed || l.inWorkspace(path) {
			return false
		}
		made := top(path)
		_, err := os.Lstat(made)
		return within(path, folders) || slices.Contains(tempFolders, path) ||
			within(path, tempFolders) && (err != nil || l.files[made] != nil && l.files[made].written && !found[made] && !l.tooWide(made))
	}
}

// privateCaches returns the folders that the sandbox keeps for itself and that a run can fill again.
// Monitoring shows the host's caches in their place, so one that was only read, such as a store of
// modules, has to be granted.
func (l *learner) privateCaches() []string {
	sandbox := &l.present.Policy.Sandbox
	folders := []string{filepath.Join(l.place.Home, ".cache", "go-build")} // go needs it writable, even to read it
	for _, name := range sandbox.Keep {
		folders = append(folders, filepath.Join(l.place.Home, name))
	}
	for _, name := range sandbox.Caches {
		cache := filepath.Join(l.place.Home, name) + string(filepath.Separator)
		for _, path := range slices.Sorted(maps.Keys(l.files)) {
			rest, inside := strings.CutPrefix(path+string(filepath.Separator), cache)
			first, _, _ := strings.Cut(rest, string(filepath.Separator))
			if inside && first == "" {
				delete(l.files, path)
			} else if inside && l.files[path].written && !slices.Contains(folders, cache+first) {
				folders = append(folders, cache+first)
				l.Note("the sandbox has its own %s, empty at first, so its first run may fetch more than this one did", l.pattern(cache+first))
			}
		}
	}
	return folders
}

// dispensable reports whether programs do as well without this use. Granting it would let an agent
// plant code for the host to run, or name what differs in each run.
func (l *learner) dispensable(path string, writes bool) bool {
	path = filepath.ToSlash(path)
	return !l.inWorkspace(path) && (within(path, []string{"/sys/fs/cgroup", "/sys/kernel/mm", "/tmp/node-compile-cache"}) ||
		strings.Contains(path+"/", "/go/telemetry/") || writes && strings.Contains(path+"/", "/__pycache__/"))
}

func (l *learner) writeFiles() {
	private := l.private()
	maps.DeleteFunc(l.files, func(path string, _ *fileUse) bool { return private(path) })
	reads, writes := map[string]*tally{}, map[string]*tally{}
	above := map[string]bool{} // the folders above what was written
	for path, use := range l.files {
		for dir := filepath.Dir(path); use.written && !above[dir]; dir = filepath.Dir(dir) {
			above[dir] = true
		}
	}
	for _, path := range slices.Sorted(maps.Keys(l.files)) {
		use, into := l.files[path], reads
		grant := l.readGrant(path)
		if use.written {
			grant, into = l.writeGrant(path, above[path]), writes
		}
		if grant != "" {
			entry(into, grant).merge(&use.tally)
		}
	}
	if l.sandboxed && l.inWorkspace(l.place.Workspace) && (!l.add || !l.table.Lookup(l.place.Workspace).Read) {
		entry(reads, l.place.Workspace)
	}
	l.foldReads(reads)
	absorb(writes)
	absorb(reads)
	for path := range reads {
		if writes[path] != nil || holder(writes, path) != nil {
			delete(reads, path) // a deeper read_only would take the writing away
		}
	}
	for _, path := range slices.Sorted(maps.Keys(reads)) {
		why := reads[path].why("read")
		if reads[path].times == 0 {
			why = "the run starts here"
		}
		l.Add(draft.Entry{List: draft.ReadOnly, Text: l.pattern(path), Why: why})
	}
	for _, path := range slices.Sorted(maps.Keys(writes)) {
		l.Add(draft.Entry{List: draft.ReadWrite, Text: l.pattern(path), Why: writes[path].why("written")})
	}
	if reads[l.place.Workspace] != nil || writes[l.place.Workspace] != nil {
		l.hideEnvFiles()
	}
}

// hideEnvFiles keeps a grant of the workspace from taking in the usual file of keys.
func (l *learner) hideEnvFiles() {
	if l.table.Lookup(filepath.Join(l.place.Workspace, ".env")).Is(action.Denied) {
		return
	}
	l.Add(draft.Entry{List: draft.Denied, Text: "**/.env", Why: "it usually holds keys"})
}

// readGrant returns the path to grant for a read, or "". The workspace is one thing.
func (l *learner) readGrant(path string) string {
	info, err := os.Stat(path)
	switch {
	case l.inWorkspace(path):
		return l.place.Workspace
	case err != nil:
		return ""
	case info.IsDir() && l.tooWide(path):
		l.Note("not learned, since it is too wide to grant whole: %s", path)
		return ""
	}
	return path
}

// writeGrant returns the path to grant for a write, or "". Making a file takes its folder.
func (l *learner) writeGrant(path string, holdsWrites bool) string {
	if l.inWorkspace(path) {
		rest, _ := filepath.Rel(l.place.Workspace, path)
		first, _, nested := strings.Cut(rest, string(filepath.Separator))
		if !nested {
			return l.place.Workspace
		}
		return filepath.Join(l.place.Workspace, first)
	}
	info, err := os.Stat(path)
	switch isDir := err == nil && info.IsDir(); {
	case isDir && (holdsWrites || l.tooWide(path)):
		return "" // mkdir -p tries each folder on its way
	case isDir:
		return path
	}
	folder := filepath.Dir(path)
	for _, err := os.Stat(folder); err != nil && folder != filepath.Dir(folder); _, err = os.Stat(folder) {
		folder = filepath.Dir(folder)
	}
	if !l.tooWide(folder) && !l.hasCredential(folder) {
		return folder
	} else if err == nil {
		return path
	}
	l.Note("not learned, since its folder is too wide to grant whole: %s", path)
	return ""
}

func (l *learner) hasCredential(folder string) bool {
	if _, known := l.guarded[folder]; !known {
		entries, _ := os.ReadDir(folder) // what cannot be listed shows none
		l.guarded[folder] = slices.ContainsFunc(entries, func(e os.DirEntry) bool { return l.isCredential(filepath.Join(folder, e.Name())) })
	}
	return l.guarded[folder]
}

// foldReads puts a folder in the place of its entries where enough of them were read.
func (l *learner) foldReads(reads map[string]*tally) {
	children := map[string]map[string]bool{}
	for path := range reads {
		for ; path != filepath.Dir(path); path = filepath.Dir(path) {
			if children[filepath.Dir(path)] == nil {
				children[filepath.Dir(path)] = map[string]bool{}
			}
			children[filepath.Dir(path)][path] = true
		}
	}
	for folder, used := range children {
		if len(used) < fewEntries || l.tooWide(folder) || l.hasCredential(folder) {
			continue
		}
		if all, err := os.ReadDir(folder); err == nil && (len(used) >= manyEntries || 4*len(used) > 3*len(all)) {
			entry(reads, folder)
		}
	}
	for folder := range reads {
		// A folder that was listed is granted whole, so the credentials in it are named.
		entries, _ := os.ReadDir(folder)
		for _, e := range entries {
			if path := filepath.Join(folder, e.Name()); l.isCredential(path) {
				l.Add(draft.Entry{List: draft.Denied, Text: l.pattern(path), Why: "it holds credentials"})
			}
		}
	}
}

// absorb moves each path that lies below another into that one.
func absorb(grants map[string]*tally) {
	for _, path := range slices.Sorted(maps.Keys(grants)) {
		if above := holder(grants, path); above != nil {
			above.merge(grants[path])
			delete(grants, path)
		}
	}
}

// holder returns the grant of the nearest folder above path, or nil.
func holder(grants map[string]*tally, path string) *tally {
	for path != filepath.Dir(path) {
		if path = filepath.Dir(path); grants[path] != nil {
			return grants[path]
		}
	}
	return nil
}

// pattern writes a path for the policy, so that it matches nothing else.
func (l *learner) pattern(path string) string { return l.shorten(paths.Quote(path)) }

// shorten makes an absolute pattern start from the policy's folder or the home.
func (l *learner) shorten(pattern string) string {
	if rest, ok := strings.CutPrefix(pattern+"/", paths.Quote(l.dir)+"/"); ok {
		if rest = strings.TrimSuffix(rest, "/"); rest == "" || rest[0] == '~' || rest[0] == '$' {
			return strings.TrimSuffix("./"+rest, "/")
		}
		return rest
	}
	if rest, ok := strings.CutPrefix(pattern, paths.Quote(l.place.Home)+"/"); ok {
		return "~/" + rest
	}
	return pattern
}

// checkFiles names the writes that the learned policy would still refuse.
func (l *learner) checkFiles(learned *policy.Policy) {
	view, err := learned.View(l.Role)
	if err != nil {
		return
	}
	table := paths.New(paths.WithLinks(view.FileRules(l.place)))
	for _, path := range slices.Sorted(maps.Keys(l.files)) {
		if rights := table.Lookup(path); rights.By != nil && (!rights.Read || l.files[path].written && !rights.Write) {
			l.Note("still refused: %s is %s", path, rights.By.Access)
		}
	}
}
