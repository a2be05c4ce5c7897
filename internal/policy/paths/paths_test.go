package paths

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/action"
)

func rules(lines ...string) (all []action.FileRule) {
	for _, line := range lines {
		access, path, _ := strings.Cut(line, " ")
		all = append(all, action.FileRule{Access: action.Access(access), Path: path})
	}
	return all
}

func letters(r Rights) (s string) {
	for i, has := range []bool{r.Read, r.Write, r.Delete, r.Exec} {
		if has {
			s += "rwdx"[i : i+1]
		}
	}
	return s
}

func TestLookup(t *testing.T) {
	table := New(rules(
		"read_write /w", "read_only /w/ro", "read_write /w/ro/rw", "no_delete /w/logs", "read_write /w/logs", "no_exec /w/data",
		"denied /w/**/*.pem", "denied /w/app/[id]", "read_only /w/**/*.lock", "protected /**/.git/hooks", "protected /**/.git/config",
		"read_write /w/.git/config", "locked /w/p.yaml", "read_write /w/p.yaml", "system /etc/ssl", "system /usr", "denied /etc", "denied /usr/bin/nc",
		"read_only "+Quote("/odd/[a]*"),
	))
	for path, want := range map[string]string{
		"/w": "rwdx", "/w2": "", "/": "", "/w/ro/a": "rx", "/w/ro/rw/a": "rwdx", "/w/logs/a": "rwx", "/w/data/a": "rwd",
		"/w/k.pem": "", "/w/ro/rw/k.pem/x": "", "/w/k.pem2": "rwdx", "/w/app/[id]/x": "", "/w/a/b.lock": "rx",
		"/w/sub/.git/hooks/x": "rx", "/w/.git/config": "rwdx", "/w/sub/.git/config": "rx", "/w/p.yaml": "rx", "/w/node_modules/a/.git/hooks": "rwdx",
		"/etc/ssl/a": "rx", "/etc/shadow": "", "/usr/bin/nc": "", "/usr/bin/ls": "rx", "/odd/[a]*/x": "rx", "/odd/ab": "",
	} {
		if got := letters(table.Lookup(path)); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestOnlyTheUsersOwnLinksCarryAGrant(t *testing.T) {
	dir := Real(t.TempDir())
	if err := errors.Join(os.Mkdir(dir+"/w", 0o700), os.Symlink("../keys", dir+"/w/data"), os.Symlink("dotfiles/rc", dir+"/rc"), os.Symlink("real", dir+"/w/.env")); err != nil {
		t.Fatal(err)
	}
	table := New(WithLinks(rules("read_write "+dir+"/w", "read_only "+dir+"/w/data", "read_only "+dir+"/rc", "denied "+dir+"/w/.env")))
	for path, want := range map[string]string{"/keys": "", "/dotfiles/rc": "rx", "/w/real": "", "/w/other": "rwdx"} {
		if got := letters(table.Lookup(dir + path)); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
	if got := Real(dir + "/w/data/../x"); got != dir+"/x" {
		t.Errorf("a .. after a link leads to %s", got)
	}
}

func TestOnlyAPresetsDenySparesPackages(t *testing.T) {
	table := New([]action.FileRule{
		{Path: "/node_modules/w", Access: action.ReadWrite},
		{Path: "/node_modules/w/**/.env", Access: action.Denied, Rule: "preset/coding:6"},
		{Path: "/node_modules/w/**/*.pem", Access: action.Denied, Rule: "lidgate.yaml:2"},
	})
	for path, want := range map[string]string{"a/.env": "", "node_modules/a/.env": "rwdx", "node_modules/a/k.pem": ""} {
		if got := letters(table.Lookup("/node_modules/w/" + path)); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}
