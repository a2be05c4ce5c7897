package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var guarded = []Mount{
	{Kind: Hidden, Path: ".env"},
	{Kind: Hidden, Path: "deep/er/key"},
	{Kind: Hidden, Path: "secrets"},
	{Kind: Hidden, Path: "private"},
	{Kind: ReadOnly, Path: "private/shown"},
	{Kind: Hidden, Path: "missing"},
	{Kind: ReadOnly, Path: ".git/hooks"},
	{Kind: Writable, Path: ".git/hooks/cache"},
	{Kind: ReadOnly, Path: "settings"},
	{Kind: NoDelete, Path: "var/logs"},
	{Kind: NoDelete, Path: "ledger"},
	{Kind: Writable, Path: "downloads", NoExec: true},
}

func guardedWorkspace(t *testing.T) string {
	top := workspace(t, map[string]string{
		"outside": "s", "w/.env": "s", "w/deep/er/key": "s", "w/deep/er/plain": "p", "w/secrets/key": "s", "w/private/key": "s",
		"w/private/shown": "p", "w/.git/hooks/pre-commit": "h", "w/.git/hooks/cache/c": "c", "w/var/logs/old": "l", "w/var/other": "o",
		"w/ledger": "l", "w/downloads/d": "d", "w/plain": "p", "w/dir/file": "f",
	})
	check(t, os.Symlink("plain", top+"/w/settings"))
	return top + "/w"
}

func TestFilesRefused(t *testing.T) {
	onEachKernel(t, func(t *testing.T) {
		for name, script := range map[string]string{
			"unlisted file":            "cat ../outside",
			"link to unlisted file":    "ln -sf $PWD/../outside l && cat l",
			"proc root":                "cat /proc/self/root$PWD/../outside",
			"dots above the root":      "cat /../..$PWD/../outside",
			"hidden file":              "cat .env",
			"hidden file written":      "echo x >.env",
			"hidden file chmod":        "chmod 600 .env",
			"hidden file by link":      "ln -sf .env l && cat l",
			"hidden file by hard link": "ln .env h",
			"hidden file renamed":      "mv .env e",
			"hidden file replaced":     "echo x >n && mv n .env",
			"hidden file by proc":      "cat /proc/self/cwd/.env",
			"hidden file's folder":     "mv deep/er deep/est",
			"hidden file's top folder": "mv deep shallow",
			"workspace's parent":       "top=${PWD%/w}; mv $top $top.moved && mv $top.moved $top",
			"hidden folder":            "cat secrets/key",
			"hidden folder listed":     "ls secrets",
			"beside a shown file":      "cat private/key",
			"read-only written":        "echo x >>.git/hooks/pre-commit",
			"read-only added to":       "touch .git/hooks/post-commit",
			"read-only chmod":          "chmod +x .git/hooks/pre-commit",
			"read-only hard link":      "ln .git/hooks/pre-commit h",
			"read-only parent renamed": "mv .git .old",
			"read-only link replaced":  "ln -sfn dir settings",
			"no-delete removed":        "rm var/logs/old",
			"no-delete by link":        "ln -sfn var/logs l && rm l/old",
			"no-delete renamed":        self + " act rename var/logs/old var/logs/new",
			"no-delete moved out":      self + " act rename var/logs/old out",
			"no-delete replaced":       "echo x >var/logs/n; " + self + " act rename var/logs/n var/logs/old",
			"no-delete folder moved":   "mv var/logs var/gone",
			"no-delete file":           "rm ledger",
			"no-exec":                  "cp /bin/true downloads/t && ! downloads/t && exit 1; downloads/t",
			"no-exec by the loader":    "cp /bin/true downloads/t && " + loader(t) + " downloads/t || exit 1",
		} {
			t.Run(name, func(t *testing.T) { refusedOnlyInside(t, inWorkspace(guardedWorkspace(t), sh(script), guarded...)) })
		}
	})
}

func loader(t *testing.T) string {
	for _, pattern := range []string{"/lib64/ld-linux*.so.*", "/lib/ld-linux-aarch64.so.*", "/lib/ld-musl*"} {
		if found := must(filepath.Glob(pattern)); len(found) > 0 {
			return found[0]
		}
	}
	t.Fatal("no dynamic loader")
	return ""
}

func TestFilesAllowed(t *testing.T) {
	onEachKernel(t, func(t *testing.T) {
		dir := guardedWorkspace(t)
		prints(t, inWorkspace(dir, sh(`set -e
			cat plain private/shown settings .git/hooks/pre-commit
			echo x >.git/index; echo x >.git/hooks/cache/new; rm .git/hooks/cache/c
			echo x >>var/logs/old; echo x >var/logs/new; mkdir var/logs/sub; echo x >>ledger
			`+self+` act rename deep/er/plain .git/moved
			`+self+` act rename dir/ renamed
			rm -r renamed var/other; mkdir locked; touch locked/f; chmod 500 locked
			if rm locked/f 2>/dev/null; then exit 9; fi; chmod 700 locked
			cp /bin/true mine; ./mine; touch /tmp/t /dev/shm/t; rm /tmp/t /dev/shm/t
			echo out >/dev/stdout; ls missing 2>/dev/null || echo absent`), guarded...), "ppphout\nabsent\n")
		for file, want := range map[string]bool{".git/moved": true, "var/logs/new": true, "dir": false, "renamed": false, "missing": false} {
			if _, err := os.Lstat(filepath.Join(dir, file)); (err == nil) != want {
				t.Errorf("on the host, %s: %v", file, err)
			}
		}
	})
}

func TestMadeUpEntries(t *testing.T) {
	dir := workspace(t, map[string]string{"etc/hosts": "host's", "etc/other": "other ", "etc/cache/old": "", "kept/k": "kept "})
	prints(t, system(sh(`cat /a/b/file /link /e/hosts /e/other /home/u/.rc /home/u/.kept/k; ls -A /e/cache /empty; /tool; echo >/home/u/.rc; touch /e/cache/n
		for f in /a/b/file /new /empty/new /dev/new /e/hosts; do touch $f 2>/dev/null && echo wrote $f; done; ls /dev/.lidgate 2>/dev/null; true`),
		Mount{Kind: File, Path: "/a/b/file", Data: []byte("lost ")},
		Mount{Kind: File, Path: "/a/b/file", Data: []byte("file ")},
		Mount{Kind: Symlink, Path: "/link", Source: "a/b/file"},
		Mount{Kind: File, Path: "/tool", Data: []byte("#!/bin/sh\necho tool"), Mode: 0o755},
		Mount{Kind: Folder, Path: "/empty"},
		Mount{Kind: File, Path: "/e/hosts", Data: []byte("ours ")},
		Mount{Kind: Tmpfs, Path: "/e/cache"},
		Mount{Path: "/e", Source: dir + "/etc"},
		Mount{Kind: Tmpfs, Path: "/home/u"},
		Mount{Kind: File, Path: "/home/u/.rc", Data: []byte("rc ")},
		Mount{Kind: Writable, Path: "/home/u/.kept", Source: dir + "/kept"},
	), "file file ours other rc kept /e/cache:\n\n/empty:\ntool\n")
	if _, err := os.Stat(dir + "/etc/cache/n"); err == nil {
		t.Error("a Tmpfs wrote through to the host")
	}
}

func TestWholeRootReadOnly(t *testing.T) {
	dir := workspace(t, map[string]string{"f": "text"})
	prints(t, Spec{Argv: sh("cat " + dir + "/f"), Mounts: []Mount{{Path: "/"}}}, "text")
	refusedOnlyInside(t, Spec{Argv: sh("touch " + dir + "/f"), Mounts: []Mount{{Path: "/"}}})
}

func TestBadSpecsRunNothing(t *testing.T) {
	dir := workspace(t, map[string]string{"real/f": ""})
	check(t, os.Symlink("real", dir+"/link"))
	for want, change := range map[string]func(*Spec){
		"no such file":         func(s *Spec) { s.Mounts = append(s.Mounts, Mount{Path: "/no/such"}) },
		"not absolute":         func(s *Spec) { s.Mounts = append(s.Mounts, Mount{Path: "here"}) },
		"where nothing is mad": func(s *Spec) { s.Mounts = append(s.Mounts, Mount{Kind: File, Path: dir + "/new"}) },
		"is a symbolic link":   func(s *Spec) { s.Mounts = append(s.Mounts, Mount{Kind: Hidden, Path: dir + "/link/f"}) },
		"is a link or a file": func(s *Spec) {
			s.Mounts = append(s.Mounts, Mount{Kind: Symlink, Path: "/l", Source: dir}, Mount{Kind: File, Path: "/l/new"})
		},
		"the limit is":   func(s *Spec) { s.Mounts = make([]Mount, maxMounts+1) },
		"working folder": func(s *Spec) { s.Dir = "/absent" },
		"NUL":            func(s *Spec) { s.Env = []string{"A=\x00"} },
		"no command":     func(s *Spec) { s.Argv = nil },
		"it is a folder": func(s *Spec) { s.Stdin = must(os.Open(dir)) },
	} {
		spec := inWorkspace(dir, sh("touch "+dir+"/new"))
		change(&spec)
		if _, err := tryStart(t, spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		if _, err := os.Stat(dir + "/new"); err == nil {
			t.Fatalf("%s: something was made on the host", want)
		}
	}
}

func TestCommandNotRunnable(t *testing.T) {
	onEachKernel(t, func(t *testing.T) {
		for name, want := range map[string]error{"no-such-program": fs.ErrNotExist, "/usr": fs.ErrPermission} {
			_, err := tryStart(t, system([]string{name}))
			if _, typed := errors.AsType[*CommandError](err); !typed || !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", name, err, want)
			}
		}
		prints(t, system([]string{"echo", "found"}), "found\n")
	})
}

func TestInheritedFileKeepsItsMode(t *testing.T) {
	onEachKernel(t, func(t *testing.T) {
		for _, argv := range [][]string{sh("echo x >/proc/self/fd/0"), act("truncate", "/dev/stdin"), act("open-trunc", "/dev/stdin")} {
			spec := system(sh("cat /dev/stdin"))
			spec.Stdin = must(os.Open(workspace(t, map[string]string{"f": "text"}) + "/f"))
			prints(t, spec, "text")
			spec.Argv = argv
			refusedOnlyInside(t, spec)
			check(t, spec.Stdin.Close())
		}
	})
}
