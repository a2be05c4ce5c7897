//go:build linux

package shell

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"
	"pgregory.net/rapid"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// realBash returns a function that runs a line in an empty folder and returns the arguments that
// reached zap, a program that only notes them.
func realBash(t *testing.T) func(line string) (args []string, ran bool) {
	bash, bin := lidtest.Need(t, "bash"), t.TempDir()
	log := filepath.Join(bin, "log")
	if err := os.WriteFile(filepath.Join(bin, "zap"), []byte("#!/bin/sh\nprintf '%s\\0' zap \"$@\" > "+log+"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	return func(line string) ([]string, bool) {
		_ = os.Remove(log)
		cmd := exec.Command(bash, "-c", line)
		cmd.Dir, cmd.Env = t.TempDir(), []string{"PATH=" + bin + ":/usr/bin:/bin", "HOME=" + home, "LC_ALL=C.UTF-8"}
		_, _ = cmd.CombinedOutput() // waits for all that holds the pipe
		noted, err := os.ReadFile(log)
		return strings.Split(strings.TrimSuffix(string(noted), "\x00"), "\x00"), err == nil
	}
}

func TestWhatBashRunsIsFound(t *testing.T) {
	bash := realBash(t)
	for line := range strings.SplitSeq(strings.TrimSpace(hiddenRuns), "\n") {
		line = fixture(line)
		if _, ran := bash(line); !ran {
			t.Errorf("bash does not run zap in: %s", line)
		}
		if a := Line(line, workspace, home); !runs(a, "zap") && len(a.Unknown) == 0 {
			t.Errorf("zap runs unseen in: %s", line)
		}
	}
}

// However a command is wrapped and quoted, its known words are the ones that bash passes.
func TestWordsAgreeWithBash(t *testing.T) {
	bash := realBash(t)
	pieces := []string{
		"a", `\ `, `\\`, `\"`, `''`, `'b c'`, `"d\e\$\\"`, `$'\x41\n\101\''`, `$"f"`, "{g,h}", "{1..3}", "{i}", "{,j}", "~", "~/k", "=", ":",
		"$HOME", `"${HOME}"`, "\\\n", "\r", "é", `\é`, "#", "%", "-", `\*`, "]", "!", ",", `\{l,m}`, `"'"`, "\"\\\\\\\n\"",
	}
	wrappers := []string{"env -u X ", "nice -n 1 ", "timeout -s KILL 60 ", "stdbuf -oL ", "nohup ", "setsid -w "}
	frames := []string{"%", "(%)", "{ %; }", "true && %", "echo | %", "if %; then :; fi", ": $( % )", "f() { %; }; f", "eval @", "bash -ec @", "bash <<< @"}
	rapid.Check(t, func(t *rapid.T) {
		line := strings.Join(rapid.SliceOfN(rapid.SampledFrom(wrappers), 0, 2).Draw(t, "wrappers"), "") + "zap"
		for _, word := range rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 4), 0, 3).Draw(t, "words") {
			line += " " + strings.Join(word, "")
		}
		for _, frame := range rapid.SliceOfN(rapid.SampledFrom(frames), 0, 3).Draw(t, "frames") {
			quoted, _ := syntax.Quote(line, syntax.LangBash)
			line = strings.NewReplacer("%", line, "@", quoted).Replace(frame)
		}
		want, ran := bash(line)
		a := Line(line, workspace, home)
		i := slices.IndexFunc(a.Commands, func(c Command) bool { return c.Argv[0].Text == "zap" })
		switch {
		case !ran || len(a.Unknown) > 0:
		case i < 0:
			t.Fatalf("zap runs unseen in: %s", line)
		case !slices.ContainsFunc(a.Commands[i].Argv, func(w Word) bool { return !w.Known() }) && !slices.Equal(a.Commands[i].Words(), want):
			t.Fatalf("%q\ngot  %q\nbash %q", line, a.Commands[i].Words(), want)
		}
	})
}
