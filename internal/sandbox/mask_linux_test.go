package sandbox

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// tries runs a shell inside, and returns a function that says whether a command succeeds there.
func tries(t *testing.T, spec Spec) (*running, func(command string, want bool)) {
	spec.Argv = sh(`while read -r line; do sh -c "$line" >/dev/null 2>&1 && echo -n y || echo -n n; done`)
	r := start(t, spec)
	return r, func(command string, want bool) {
		t.Helper()
		r.say(command)
		var answer [1]byte
		if must(r.out.Read(answer[:])); (answer[0] == 'y') != want {
			t.Errorf("%s succeeds: %v", command, !want)
		}
	}
}

func TestMasksWithoutInotify(t *testing.T) {
	t.Setenv(withoutVariable, os.Getenv(withoutVariable)+",inotify")
	t.Run("saves", TestMaskReturnsAfterTheHostSaves)
	t.Run("appears", TestHiddenPathThatAppearsLater)
	t.Run("running", TestMaskWhileRunning)
}

func TestMaskReturnsAfterTheHostSaves(t *testing.T) {
	for name, save := range map[string]func(t *testing.T, file string){
		"rename over": func(t *testing.T, file string) {
			check(t, os.WriteFile(file+".new", []byte("s"), 0o644))
			check(t, os.Rename(file+".new", file))
		},
		"rename away": func(t *testing.T, file string) {
			check(t, os.Rename(file, file+time.Now().Format(".000000000")))
			check(t, os.WriteFile(file, []byte("s"), 0o644))
		},
		"remove the folder": func(t *testing.T, file string) {
			check(t, os.RemoveAll(filepath.Dir(file)))
			lidtest.WriteFiles(t, "/", map[string]string{file: "s"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := workspace(t, map[string]string{"a/.env": "s", "b/config": "c", "c/plain": "p"})
			spec := inWorkspace(dir, nil, Mount{Kind: Hidden, Path: "a/.env"}, Mount{Path: "b/config"})
			remasked := make(chan string, 16)
			spec.Remasked = func(file string) { remasked <- file }
			_, try := tries(t, spec)
			for range 3 {
				for _, file := range []string{dir + "/a/.env", dir + "/b/config"} {
					save(t, file)
					select {
					case got := <-remasked:
						if got != file {
							t.Fatalf("told of %s, want %s", got, file)
						}
					case <-time.After(patience):
						t.Fatalf("%s was never covered again", file)
					}
				}
				save(t, dir+"/c/plain")
				try("cat a/.env", false)
				try("echo x >>b/config", false)
				try("grep s b/config && echo x >>c/plain", true)
			}
		})
	}
}

func TestHiddenPathThatAppearsLater(t *testing.T) {
	dir := workspace(t, nil)
	spec := inWorkspace(dir, nil, Mount{Kind: Hidden, Path: "a/b/key"}, Mount{Kind: Hidden, Path: "link/key"})
	remasked := make(chan string, 4)
	spec.Remasked = func(file string) { remasked <- file }
	_, try := tries(t, spec)
	try("ln -s /usr link", true)
	lidtest.WriteFiles(t, dir, map[string]string{"a/b/key": "s", "a/b/plain": "p"})
	if got := <-remasked; got != dir+"/a/b/key" {
		t.Errorf("told of %s", got)
	}
	try("cat a/b/key", false)
	try("cat a/b/plain", true)
}

func TestAppearedHearsAllBeforeWaitReturns(t *testing.T) {
	dir := workspace(t, map[string]string{".git/config": ""})
	spec := inWorkspace(dir, sh("cd .git; seq 500 | xargs touch"), Mount{Path: ".git/config"})
	var heard []string
	spec.Appeared = func(file string) { heard = append(heard, file) }
	if succeeds(t, spec); len(heard) != 500 || heard[499] != dir+"/.git/500" {
		t.Errorf("heard of %d", len(heard))
	}
}

func TestLockingAFolderShedsNoMask(t *testing.T) {
	dir := workspace(t, map[string]string{"a/b/key": "s", "a/b/other": "s"})
	check(t, os.Chmod(dir+"/a", 0))
	refusedOnlyInside(t, inWorkspace(dir, sh("chmod 700 a; cat a/b/key"), Mount{Kind: Hidden, Path: "a/b/key"}, Mount{Kind: Hidden, Path: "a/b/other"}))
}

func TestMaskWhileRunning(t *testing.T) {
	dir := workspace(t, map[string]string{"a/key": "s", "keys/k": "s", "config": "c"})
	r, try := tries(t, inWorkspace(dir, nil))
	try("cat a/key keys/k && touch config", true)
	for _, file := range []string{"a/key", "keys", "keys/k", "later/on", "a/key"} {
		check(t, r.Mask(dir+"/"+file, Hidden))
	}
	check(t, r.Mask(dir+"/config", ReadOnly))
	check(t, r.Mask("/not/shown", Hidden))
	try("cat a/key", false)
	try("cat keys/k", false)
	try("touch config", false)
	try("cat config", true)
	check(t, r.Mask(dir+"/config", Hidden))
	try("cat config", false)
	// A folder that could be renamed would carry the file away from its rule, for the next run.
	try("mv a b", false)

	lidtest.WriteFiles(t, dir, map[string]string{"later/on": "s"})
	try("while cat later/on; do :; done; test -e later/on", true)
	if r.Mask(dir+"/a", Writable) == nil || r.Mask("a", Hidden) == nil {
		t.Error("a bad mask was accepted")
	}
}
