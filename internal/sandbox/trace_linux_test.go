package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

func realPath(file string) string { return must(filepath.EvalSymlinks(file)) }

// forbidding refuses echo with the argument "evil".
func forbidding(spec Spec) Spec {
	echo := realPath("/bin/echo")
	spec.Exec = func(p *Process) error {
		if (p.Program == echo || strings.HasSuffix(p.Program, " (deleted)")) && slices.Contains(p.Argv[1:], "evil") {
			return errors.New("not that")
		}
		return nil
	}
	return spec
}

func TestCommandsAreJudgedAtAnyDepth(t *testing.T) {
	for name, script := range map[string]string{
		"direct":    "exec /bin/echo WORD",
		"deep":      `sh -c "(sh -c '/bin/echo WORD; exit \$?'); exit \$?"`,
		"link":      "ln -s /bin/echo /tmp/ls && /tmp/ls WORD",
		"env":       "env -i /bin/echo WORD",
		"xargs":     "echo WORD | xargs /bin/echo || exit 126",
		"loader":    loader(t) + " --library-path /lib /bin/echo WORD",
		"memfd":     self + " act memfd /bin/echo WORD",
		"thread":    self + " act exec-from-thread /bin/echo WORD",
		"no parent": "mkfifo /tmp/p; (setsid sh -c '/bin/echo WORD; echo $? >/tmp/p' &); exit $(cat /tmp/p)",
	} {
		t.Run(name, func(t *testing.T) {
			prints(t, forbidding(system(sh(strings.ReplaceAll(script, "WORD", "good")))), "good\n")
			output, exit := start(t, forbidding(system(sh(strings.ReplaceAll(script, "WORD", "evil"))))).finish()
			if output != "not that\n" || exit.Status != 126 {
				t.Errorf("status %d: %q", exit.Status, output)
			}
		})
	}
}

func TestFirstCommandIsJudged(t *testing.T) {
	onEachKernel(t, func(t *testing.T) {
		if output, exit := start(t, forbidding(system([]string{"echo", "evil"}))).finish(); output != "not that\n" || exit.Status != 126 {
			t.Errorf("status %d: %q", exit.Status, output)
		}
	})
}

func TestArgvCannotBeSwapped(t *testing.T) {
	script := sh("for i in $(seq 60); do " + self + " act swap-argv; done; true")
	if output := succeeds(t, system(script)); !strings.Contains(output, "evil") {
		t.Fatalf("unjudged, the swap never won: %q", output)
	}
	if output := succeeds(t, forbidding(system(script))); strings.Contains(output, "evil") || !strings.Contains(output, "good") {
		t.Errorf("judged: %q", output)
	}
	refusedOnlyInside(t, forbidding(system(sh("exec 3<>/proc/self/mem"))))
}

func TestWhatExecIsTold(t *testing.T) {
	dir := workspace(t, map[string]string{"sub/script": "#! /bin/sh  -e \nexit", "nested": "#!sub/script\n", "by-env": "#!/usr/bin/env true\n"})
	check(t, os.Symlink("sub/script", dir+"/link"))
	spec := inWorkspace(dir, sh("chmod +x sub/script nested by-env; ./link a ''; ./nested b; ./by-env; cd sub; sh ./script; (true; "+loader(t)+" /bin/true c); :"))
	var told []string
	spec.Exec = func(p *Process) error {
		p.Value = path.Base(p.Program)
		if p.Parent != nil && p.Value != "chmod" {
			told = append(told, fmt.Sprintf("%s %q %q in %s from %v", p.Program, p.Interpreter, p.Argv, p.Dir, p.Parent.Value))
		}
		return nil
	}
	succeeds(t, spec)
	got := strings.NewReplacer(dir, "W", realPath("/bin/sh"), "SH", "from "+path.Base(realPath("/bin/sh")), "from sh",
		realPath("/bin/true"), "TRUE", realPath(loader(t)), "LD").Replace(strings.Join(told, "\n"))
	if want := `W/sub/script "SH" ["./link" "a" ""] in W from sh
W/nested "SH" ["./nested" "b"] in W from sh
W/by-env "/usr/bin/env" ["./by-env"] in W from sh
TRUE "" ["true" "./by-env"] in W from by-env
SH "" ["sh" "./script"] in W/sub from sh
TRUE "LD" ["/bin/true" "c"] in W/sub from sh`; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestNothingPassesForAnotherProgram(t *testing.T) {
	spec := system(sh("cd /tmp; cp " + loader(t) + " ld-own.so; ./ld-own.so /bin/true; echo '#!/bin/echo push' >s; chmod +x s; ./s -f"))
	told := map[string]string{}
	spec.Exec = func(p *Process) error {
		told[p.Program] = strings.Join(p.Line, " ")
		return nil
	}
	succeeds(t, spec)
	if line, ok := told["/tmp/ld-own.so"]; !ok || line != "" || told["/tmp/s"] != "/bin/echo push ./s -f" {
		t.Errorf("%q", told)
	}
}

func TestValueReachesConnections(t *testing.T) {
	onEachKernel(t, func(t *testing.T) {
		spec := system([]string{"bash", "-c", "(" + self + " act dial tcp 127.128.0.1:80); (exec 3<>/dev/tcp/127.128.0.1/80; echo >&3; cat <&3)"})
		spec.Exec = func(p *Process) error {
			if p.Value = "top"; p.Parent != nil {
				p.Value = fmt.Sprint("child of ", p.Parent.Value)
			}
			return nil
		}
		spec.Connect = func(c Connection) { answerOne(c.Conn, fmt.Sprint(c.Process.Value)) }
		prints(t, spec, "child of top\ntop\n")
	})
}

func TestHeldCommandStallsNoOther(t *testing.T) {
	held, release := make(chan bool, 2), make(chan bool)
	spec := system(sh("/bin/echo held & /bin/echo held and killed & read _; kill -9 $!; for i in 1 2 3; do /bin/echo $i; done; wait"))
	spec.Exec = func(p *Process) error {
		if len(p.Argv) > 1 && p.Argv[1] == "held" {
			held <- true
			<-release
		}
		return nil
	}
	r := start(t, spec)
	_, _ = <-held, <-held
	r.say("")
	r.expect("1\n2\n3\n")
	close(release)
	if output, _ := r.finish(); !strings.Contains(output, "held\n") || strings.Contains(output, "and killed") {
		t.Errorf("then %q", output)
	}
}

func TestEndingDoesNotWaitForAHeldCommand(t *testing.T) {
	held := make(chan bool)
	spec := system(sh("/bin/true & read _; exit 4"))
	spec.Exec = func(p *Process) error {
		if p.Parent != nil {
			close(held)
			<-t.Context().Done()
		}
		return nil
	}
	r := start(t, spec)
	<-held
	if _, exit := r.finish(); exit.Status != 4 {
		t.Errorf("%+v", exit)
	}
}

func TestLongExecChain(t *testing.T) {
	var deepest int
	spec := system(slices.Concat(slices.Repeat([]string{"env"}, maxAncestry+20), []string{"true"}))
	spec.Exec = func(p *Process) error {
		depth := 0
		for ; p != nil; p = p.Parent {
			depth++
		}
		deepest = max(deepest, depth)
		return nil
	}
	if succeeds(t, spec); deepest != maxAncestry {
		t.Errorf("the longest chain was %d", deepest)
	}
}

func TestOpensAreReported(t *testing.T) {
	onEachKernel(t, func(t *testing.T) {
		dir := workspace(t, map[string]string{"sub/a": "", "old": "", "looked": "", "gone": ""})
		check(t, os.Symlink("sub", dir+"/link"))
		for _, looks := range []bool{false, true} {
			spec := inWorkspace(dir, sh("cat link/a; cat link/../absent; : >link/new; test -e looked; mv old renamed; rm gone; true"))
			var seen sync.Map
			spec.Looks, spec.Open = looks, func(o Open) {
				seen.Store(strings.ReplaceAll(fmt.Sprint(o.Path, " ", o.Use, o.Exists, " ", path.Base(o.Process.Program) == "cat"), dir, "W"), true)
			}
			succeeds(t, spec)
			want := map[string]bool{"W/sub/a 0 true true": true, "W/absent 0 false true": true, "W/looked 3 true false": looks}
			if !looks {
				for _, first := range []string{"W/sub/new 1 false false", "W/old 2 true false", "W/renamed 1 false false", "W/gone 2 true false"} {
					want[first] = true
				}
			}
			for report, wanted := range want {
				if _, got := seen.Load(report); got != wanted {
					t.Errorf("with Looks %v, %q reported: %v", looks, report, got)
				}
			}
		}
	})
}
