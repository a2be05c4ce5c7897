package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

type bench struct {
	*Shelf
	t        *testing.T
	dir, top string
}

func (b *bench) sh(script string) {
	b.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = b.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		b.t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func newBench(t *testing.T, script string) *bench {
	top := t.TempDir()
	b := &bench{In(filepath.Join(top, "state")), t, filepath.Join(top, "work"), top}
	os.Mkdir(b.dir, 0o755)
	t.Cleanup(func() { exec.Command("chmod", "-R", "u+rwx", top).Run() })
	b.sh(script)
	return b
}

func (b *bench) take(session, label string) *Checkpoint {
	b.t.Helper()
	rules := []action.FileRule{{Path: b.dir, Access: action.ReadWrite}, {Path: b.dir + "/**/.env", Access: action.Denied},
		{Path: b.dir + "/**/{.envrc,.vscode}", Access: action.Protected}}
	c, err := b.Take(b.t.Context(), Of(session, b.dir, rules), label)
	if err != nil {
		b.t.Fatal(err)
	}
	return c
}

func (b *bench) undo(c *Checkpoint, choice Choice) *Checkpoint {
	b.t.Helper()
	saved, err := b.Undo(b.t.Context(), c, choice, func(Difference) bool { return true })
	if err != nil {
		b.t.Fatal(err)
	}
	return saved
}

// picture describes every name, mode, link and byte under dir.
func picture(dir string) string {
	var b strings.Builder
	filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		info, _ := os.Lstat(path)
		target, _ := os.Readlink(path)
		var content []byte
		if info.Mode().IsRegular() {
			content, _ = os.ReadFile(path)
		}
		fmt.Fprintf(&b, "%q %v %q %q\n", path[len(dir):], info.Mode(), target, content)
		return nil
	})
	return b.String()
}

const tree = `mkdir -p src/deep empty locked .git/objects/ab .git/refs 'a b'; echo ref > .git/HEAD; echo blob > .git/objects/ab/cd; echo 1 > src/a; echo 2 > src/deep/b; echo 3 > src-x
	echo run > tool; chmod 755 tool; ln -s src/a link; ln -s /none dangling; echo ro > locked/f; chmod 555 locked; printf '\0\377' > "$(printf 'a b/\377\n.')"`

func TestUndoGivesBackTheSameTreeAndCanBeUndone(t *testing.T) {
	for name, damage := range map[string]string{
		"all removed":   "chmod -R u+w .; rm -rf ./* .git",
		"git emptied":   "rm -r .git/objects/*",
		"no branches":   "rm -r .git/refs",
		"folder gone":   "chmod -R u+w .; rm -rf $PWD",
		"types swapped": "rm -r src tool link empty; echo x > src; mkdir tool link; touch tool/x; ln -s ../outside empty; ln -sfn a dangling",
		"hidden edit":   "touch -r src/a /tmp/$$; echo 9 > src/a; touch -r /tmp/$$ src/a; rm /tmp/$$; chmod 600 tool; chmod 700 src",
		"link out":      "rm -r src; ln -s ../outside src; mkdir -p new/.git/objects; touch new/.git/HEAD",
		"unreadable":    "echo 9 > src/deep/b; touch src/deep/new; chmod 0 src/deep/b src/deep",
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, tree+"; mkdir ../outside; echo mine > ../outside/a")
			before, outside := picture(b.dir), picture(b.top+"/outside")
			c := b.take("s", Start)
			b.sh(damage)
			_, gone := os.Stat(b.dir)
			var damaged string
			if gone == nil {
				damaged = picture(b.dir)
			}
			saved := b.undo(c, Choice{})
			if got := picture(b.dir); got != before || picture(b.top+"/outside") != outside {
				t.Fatalf("got\n%s\nwant\n%s", got, before)
			}
			if b.undo(saved, Choice{Git: true}); gone == nil && picture(b.dir) != damaged {
				t.Errorf("undoing the undo gave\n%s\nwant\n%s", picture(b.dir), damaged)
			}
		})
	}
}

func TestChoicesGitAndDeniedPaths(t *testing.T) {
	b := newBench(t, tree+"; echo canary > .env")
	c := b.take("s", Start)
	b.sh("rm -r src; echo new > .git/HEAD; echo later > .env; mkdir added; echo canary > added/.env; echo 4 > src-x")
	b.undo(c, Choice{Paths: []string{b.dir + "/src/deep/b"}})
	b.sh("test -e src/deep/b; test ! -e src/a; grep -q 4 src-x")
	b.undo(c, Choice{})
	b.sh("test -e src/a; grep -q new .git/HEAD; grep -q later .env; test -e added/.env; if grep -rq 'canary\\|later' ../state; then false; fi")
	b.undo(c, Choice{Git: true})
	b.sh("grep -q ref .git/HEAD; test -z \"$(find ../state -perm /077)\"")
}

func TestEvictionKeepsTheLatestRunsFirstCheckpoint(t *testing.T) {
	b := newBench(t, "true")
	b.Limit = 250_000
	for i, label := range []string{Start, Prompt, Start, Prompt, Prompt, Prompt} {
		b.sh(fmt.Sprintf("head -c 100000 /dev/urandom > big; echo %d > n", i))
		b.take("two runs", label)
	}
	list, err := b.List("", b.dir+"/sub")
	if err != nil || len(list) != 2 {
		t.Fatalf("%d checkpoints are left: %v", len(list), err)
	}
	b.sh("test $(du -sb ../state | cut -f1) -lt 400000")
	b.undo(list[0], Choice{})
	b.sh("grep -q 2 n")
}

func TestUndoDoesNotBringBackWhatWasPlanted(t *testing.T) {
	b := newBench(t, "mkdir sub; echo mine > .envrc")
	b.take("s", Start)
	b.sh("echo work > sub/file; echo planted > sub/.envrc; mkdir .vscode; echo planted > .vscode/tasks.json; echo 'gitdir: x' > sub/.git")
	b.take("s", Prompt)
	c := b.take("s", Prompt)
	b.sh("rm -r sub .vscode .envrc")
	b.undo(c, Choice{})
	b.sh("grep -q mine .envrc; grep -q work sub/file; test ! -e sub/.envrc; test ! -e .vscode; test ! -e sub/.git")
}

func TestARepositoryThatIsHalfBackIsStillBroken(t *testing.T) {
	b := newBench(t, tree+"; echo other > .git/objects/ab/ef")
	before := picture(b.dir)
	c := b.take("s", Start)
	b.sh("rm -r .git/objects")
	then, _ := b.entries(c)
	object := b.content(find(then, b.dir+"/.git/objects/ab/ef"))
	b.sh("mv " + object + " ../away")
	if _, err := b.Undo(t.Context(), c, Choice{}, func(Difference) bool { return true }); err == nil {
		t.Fatal("an undo without its content passed")
	}
	b.sh("test -e .git/objects/ab/cd; mv ../away " + object)
	if b.undo(c, Choice{}); picture(b.dir) != before {
		t.Errorf("got\n%s\nwant\n%s", picture(b.dir), before)
	}
}

func TestAFailedSnapshotLeavesNothing(t *testing.T) {
	b := newBench(t, "echo canary > file")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := b.Take(ctx, Of("s", b.dir, []action.FileRule{{Path: b.dir, Access: action.ReadWrite}}), Start); err == nil {
		t.Fatal("it did not fail")
	}
	b.sh("test -z \"$(find ../state/checkpoints/objects -type f)\"")
}

func TestASnapshotThatWouldFillTheDiskIsRefused(t *testing.T) {
	b := newBench(t, "echo small > a; truncate -s 8T sparse")
	b.free = func(string) (int64, error) { return 1 << 20, nil }
	of := Of("s", b.dir, []action.FileRule{{Path: b.dir, Access: action.ReadWrite}})
	refused := func(_ *Checkpoint, err error) {
		t.Helper()
		if !errors.Is(err, errNoRoom) || !strings.Contains(err.Error(), b.dir+"/sparse") {
			t.Fatal(err)
		}
	}
	refused(b.Take(t.Context(), of, Start))
	b.sh("test -z \"$(ls ../state/checkpoints/objects)\"; truncate -s 500K sparse")
	c := b.take("s", Start)
	b.sh("echo changed > a; truncate -s 8T sparse")
	refused(b.Take(t.Context(), of, Prompt))
	if d, err := b.Compare(t.Context(), c, Choice{}); err != nil || len(d.Changes) != 2 {
		t.Errorf("%+v, %v", d, err)
	}
	refused(b.Undo(t.Context(), c, Choice{}, func(Difference) bool { return true }))
	b.sh("grep -q changed a; if grep -rq changed ../state; then false; fi; rm sparse")
	b.undo(c, Choice{})
	b.sh("grep -q small a; test -s sparse")
}

func TestEndlessFoldersDoNotStopAnUndo(t *testing.T) {
	b := newBench(t, "echo mine > a")
	c := b.take("s", Start)
	b.sh("rm a; mkdir -p $(printf '%020d/' $(seq 250))")
	if _, err := b.Undo(t.Context(), c, Choice{}, func(Difference) bool { return true }); !errors.Is(err, errUnread) {
		t.Errorf("the folders that were left are not reported: %v", err)
	}
	b.sh("grep -q mine a; rm -r 0*")
}

func TestUndoFollowsNoLinkAboveTheWorkspace(t *testing.T) {
	b := newBench(t, "mkdir -p up/inner other/inner; echo mine > other/inner/a")
	b.dir += "/up/inner"
	c := b.take("s", Start)
	b.sh("cd ../..; rm -r up; ln -s other up")
	if _, err := b.Undo(t.Context(), c, Choice{}, func(Difference) bool { return true }); err == nil {
		t.Error("the link was not noticed")
	}
	b.sh("grep -q mine a")
}

func TestEvictionDropsNothingThatItCannotAccountFor(t *testing.T) {
	b := newBench(t, "echo mine > a")
	c := b.take("s", Start)
	list := b.object(c.Tree)
	b.sh("rm a; mv " + list + " ../away; mkdir " + list) // so that reading it fails
	if err := b.evict(time.Now()); err == nil {
		t.Error("the failure was not reported")
	}
	b.sh("rmdir " + list + "; mv ../away " + list)
	b.undo(c, Choice{})
	b.sh("grep -q mine a")
}

func TestOnlyRootRestoresNoSetIDProgram(t *testing.T) {
	b := newBench(t, "touch tool; chmod 4755 tool")
	c := b.take("s", Start)
	b.sh("rm tool")
	b.undo(c, Choice{})
	b.sh("if [ $(id -u) = 0 ]; then test ! -u tool -a -x tool; else test -u tool; fi")
}

func TestAStampInWholeSecondsSettlesLater(t *testing.T) {
	taken := time.Unix(100, 9e8)
	for changed, want := range map[int64]bool{100e9: false, 100e9 + 1: true, 98e9: true, taken.UnixNano() - 1e6: false} {
		if (stamp{changed: changed}).settledBy(taken) != want {
			t.Errorf("a change at %d: want %v", changed, want)
		}
	}
}
