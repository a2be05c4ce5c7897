package run

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/policy/paths"
	"github.com/lidgate/lidgate/internal/sandbox"
)

// ownFolder holds Lidgate's own files inside. No folder of the host's lies above it.
const ownFolder = "/.lidgate"

// furniture is what the sandbox has beside the host's files and variables.
type furniture struct {
	mounts []sandbox.Mount
	env    map[string]string
}

func (f *furniture) add(more furniture) {
	f.mounts = append(f.mounts, more.mounts...)
	maps.Copy(f.env, more.env)
}

// file puts a file inside, over the host's.
func (f *furniture) file(name, text string) {
	f.mounts = append(f.mounts, sandbox.Mount{Kind: sandbox.File, Path: name, Data: []byte(text)})
}

// fallback puts a file inside, unless the policy shows the host's.
func (f *furniture) fallback(name, text string) {
	f.file(name, text)
	f.mounts[len(f.mounts)-1].Optional = true
}

// furnish makes the private folders, the small files of /etc, and Lidgate's own.
func (s *supervisor) furnish() (furniture, error) {
	f := furniture{env: map[string]string{"HOME": s.home, "LIDGATE_BRIEF": ownFolder + "/brief.txt", "LIDGATE_SESSION": s.who.Session}}
	f.mounts = append(f.mounts, s.temporary("/tmp"), s.temporary("/var/tmp"), sandbox.Mount{Kind: sandbox.Tmpfs, Path: s.home, Optional: true})
	for name, text := range s.plan.Sandbox.Files {
		f.fallback(path.Clean(name), text)
	}
	_, links := paths.Follow(s.Identity.Place.Home)
	for _, link := range links {
		s.layout.links[link] = true
	}
	f.file(f.env["LIDGATE_BRIEF"], s.plan.Brief)
	s.furnishEtc(&f)
	self, err := os.Executable()
	if err != nil {
		return f, err
	}
	f.mounts = append(f.mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Path: ownFolder + "/bin/lidgate", Source: self})
	if !s.layout.lookup(self).Read {
		// Hooks name the program by its path on the host.
		f.mounts = append(f.mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Path: self, Source: self})
	}
	if s.plan.Sandbox.GitIdentity {
		s.furnishGit(&f)
	}
	return f, s.furnishKept(&f)
}

// shownWithRoot reports whether a path is read-only merely because all of the host is.
func (s *supervisor) shownWithRoot(file string) bool {
	rights := s.layout.lookup(file)
	return rights.Is(action.ReadOnly) && rights.By.Path == "/"
}

// temporary returns a private folder, which gives way to the host's if a rule grants that. Under
// `read_only: [/]` programs still need somewhere to write, so there it holds the host's entries.
func (s *supervisor) temporary(dir string) sandbox.Mount {
	const mostEntries = 2000 // each takes a mount
	private := sandbox.Mount{Kind: sandbox.Tmpfs, Path: dir, Optional: !s.shownWithRoot(dir) || paths.Real(dir) != dir}
	if private.Optional {
		return private
	}
	entries, _ := os.ReadDir(dir) // one that cannot be read shows nothing
	private.Optional = len(entries) > mostEntries
	for _, entry := range entries {
		if !private.Optional && (entry.IsDir() || entry.Type().IsRegular()) { // a mount would open a socket to the sandbox
			s.layout.points[path.Join(dir, entry.Name())] = true
		}
	}
	return private
}

func (s *supervisor) furnishEtc(f *furniture) {
	user := cmp.Or(os.Getenv("USER"), os.Getenv("LOGNAME"), "user")
	if os.Geteuid() == 0 {
		user = "root"
	}
	host, _ := os.Hostname() // without one, the line names localhost alone
	f.env["USER"], f.env["LOGNAME"] = user, user
	f.fallback("/etc/passwd", fmt.Sprintf("%s:x:%d:%d:%[1]s:%[4]s:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n", user, os.Geteuid(), os.Getegid(), s.home))
	f.fallback("/etc/group", fmt.Sprintf("%s:x:%d:\nnogroup:x:65534:\n", user, os.Getegid()))
	f.file("/etc/hosts", "127.0.0.1 localhost "+host+"\n::1 localhost\n")
	f.file("/etc/resolv.conf", "nameserver "+dnsAddress+"\n")
	f.file("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
}

// keepName names the lasting folders of this workspace. Roles and users do not share them.
func (s *supervisor) keepName() string {
	sum := sha256.Sum256([]byte(strings.Join([]string{s.workspace, s.who.Role, s.who.User.Name()}, "\x00")))
	return hex.EncodeToString(sum[:12])
}

// furnishKept mounts the folders that last. Each has a flat name in the state folder, so that no
// link that the agent leaves in one can lead the next run's mount elsewhere.
func (s *supervisor) furnishKept(f *furniture) error {
	config := s.plan.Sandbox
	for _, name := range slices.Concat(config.Caches, config.Keep) {
		if name = path.Clean(strings.TrimPrefix(name, "~/")); !filepath.IsLocal(name) || name == "." {
			return fmt.Errorf("the policy's sandbox section keeps %q, which is not a folder inside the home", name)
		}
		inside := path.Join(s.home, name)
		source := path.Join(s.State, "keep", s.keepName(), url.PathEscape(name))
		if err := os.MkdirAll(source, 0o700); err != nil {
			return err
		}
		for _, forgotten := range config.Forget {
			if rest, ok := strings.CutPrefix(strings.TrimPrefix(forgotten, "~/"), name+"/"); ok {
				if err := forget(source, rest); err != nil {
					return fmt.Errorf("cannot remove the kept %s: %w", forgotten, err)
				}
			}
		}
		yields := slices.Contains(config.Caches, name) && !s.shownWithRoot(inside)
		f.mounts = append(f.mounts, sandbox.Mount{Kind: sandbox.Writable, Path: inside, Source: source, Optional: yields})
	}
	return nil
}

func forget(dir, name string) error {
	unlock(paths.Real(dir), 0o700)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return root.RemoveAll(name)
}

// makeRoom makes a place in a kept folder for a mount inside it, such as a program installed there.
// If it fails the mount is left out.
func makeRoom(kept, m sandbox.Mount) {
	root, err := os.OpenRoot(kept.Source)
	if err != nil {
		return
	}
	defer root.Close()
	name := m.Path[len(kept.Path)+1:]
	_ = root.MkdirAll(path.Dir(name), 0o755)
	switch {
	case m.Kind == sandbox.Symlink:
		_, _ = root.Remove(name), root.Symlink(m.Source, name)
	case m.Kind != sandbox.File && isFolder(cmp.Or(m.Source, m.Path)):
		_ = root.Mkdir(name, 0o755)
	default:
		if file, err := root.OpenFile(name, os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			_ = file.Close()
		}
	}
}

// harmless lists the variables that every run gets.
func harmless() []string {
	return []string{"PATH", "SHELL", "TERM", "TERM_PROGRAM", "COLORTERM", "COLUMNS", "LINES", "NO_COLOR", "LANG", "LANGUAGE", "LC_*", "TZ"}
}

// withheld lists the variables that no rule passes in: Lidgate's own, and ways out that do not exist inside.
func withheld() []string {
	return []string{"LIDGATE_*", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy", "SSH_AUTH_SOCK", "TMPDIR"}
}

// environment returns all the variables inside.
func (s *supervisor) environment(own map[string]string, dir string) []string {
	env := map[string]string{"PATH": "/usr/local/bin:/usr/bin:/bin"}
	passed, never := slices.Concat(harmless(), s.plan.Env), withheld()
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if _, secret := s.plan.Network.Secrets[name]; !secret && policy.MatchAny(passed, name) && !policy.MatchAny(never, name) {
			env[name] = value
		}
	}
	maps.Copy(env, own)
	for name, value := range s.plan.Sandbox.SetEnv {
		if strings.HasPrefix(value, "~/") {
			value = s.home + value[1:]
		}
		env[name] = value
	}
	maps.Copy(env, s.proxy.Placeholders())
	env["PATH"], env["PWD"] = env["PATH"]+":"+ownFolder+"/bin", dir
	list := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}
