package shell

import (
	"slices"
	"strings"
)

// wrappers are the programs whose job is to start another. Each lists every option that takes a
// value, or that value would be taken for the command.
func wrappers() []program {
	return []program{
		{names: "env genv", pure: true, wraps: asArgv, values: "-u --unset -S --split-string -a --argv0 -P", chdir: "-C --chdir", unsafe: "-a --argv0 -P", more: env},
		{names: "nice", pure: true, wraps: asArgv, values: "-n --adjustment"},
		{names: "timeout gtimeout", pure: true, wraps: asArgv, before: 1, values: "-s --signal -k --kill-after"},
		{names: "time", pure: true, wraps: asArgv, values: "-f --format", writes: "-o --output"},
		{names: "stdbuf", pure: true, wraps: asArgv, values: "-i -o -e --input --output --error"},
		{names: "nohup setsid unbuffer chronic ifne fakeroot eatmydata torsocks proxychains proxychains4 valgrind catchsegv busybox toybox", wraps: asArgv},
		{names: "caffeinate", wraps: asArgv, values: "-t -w"},
		{names: "ionice", wraps: asArgv, values: "-c -n --class --classdata", idle: "-p -P -u"},
		{names: "taskset chrt", wraps: asArgv, before: 1, idle: "-p --pid"},
		{names: "setarch", wraps: asArgv, before: 1, shell: true},
		{names: "faketime", wraps: asArgv, before: 1},
		{names: "prlimit", wraps: asArgv, values: "-p -o --pid --output"},
		{names: "numactl", wraps: asArgv, values: "-i -m -N -C -p"},
		{names: "rlwrap", wraps: asArgv, values: "-b -C -D -e -f -g -H -l -M -O -P -q -s -S -t -w -z"},
		{names: "sshpass", wraps: asArgv, values: "-p -d -P", reads: "-f"},
		{names: "xvfb-run", wraps: asArgv, values: "-e -f -n -p -s -w --server-args --server-num --auth-file --error-file"},
		{names: "ld.so", wraps: asArgv, values: "--library-path --preload --audit --argv0 --inhibit-rpath"},
		{names: "strace ltrace", wraps: asArgv, values: "-a -b -e -E -I -O -p -P -s -S -u -U -X", writes: "-o --output"},
		{names: "chroot", wraps: asArgv, before: 1, shell: true, values: "--userspec --groups"},
		{names: "unshare", wraps: asArgv, shell: true, values: "-R -S -G --root --setuid --setgid --propagation --map-users --map-groups", flags: "--user --mount", chdir: "-w --wd"},
		{names: "nsenter", wraps: asArgv, shell: true, values: "-t -S -G --target --setuid --setgid"},
		{names: "setpriv", wraps: asArgv, values: "--reuid --regid --ruid --euid --rgid --egid --groups --inh-caps --ambient-caps --bounding-set --pdeathsig"},
		{names: "systemd-run", wraps: asArgv, values: "-u -p -E -H -M --unit --property --setenv --uid --gid --slice --description --on-active --on-calendar"},
		{names: "gosu su-exec", wraps: asArgv, before: 1},
		{
			names: "sudo doas pkexec run0", wraps: asArgv, chdir: "-D --chdir", idle: "-l --list -v --validate", flags: "--login", more: sudo,
			values: "-u -g -p -C -R -r -t -T -U -a -c --user --group --prompt --close-from --chroot --role --type --command-timeout --other-user --host",
		},
		{names: "su runuser sg newgrp", values: "-u --user -g --group -G -s --shell -w", runs: "-c --command --session-command", more: su},
		{names: "flock", wraps: asArgv, before: 1, values: "-w -E --wait --timeout --conflict-exit-code", runs: "-c --command"},
		{names: "script", values: "-E -I -O -B -T -m -o", runs: "-c --command", more: func(c *call) {
			if !c.any(c.program.runs) {
				c.readScript()
				c.start(c.operands[min(1, len(c.operands)):])
			}
		}},
		{names: "watch", wraps: asLine, values: "-n --interval -q --equexit", more: func(c *call) {
			if c.any("-x --exec") {
				c.start(c.operands)
			} else {
				c.unwrap(c.operands)
			}
		}},
		{names: "entr", wraps: asLine},
		{names: "hyperfine", values: "-w -r -m -M --warmup --runs", runs: "-p --prepare -s --setup -c --cleanup", more: eachIsScript},
		{names: "at batch", values: "-q -t", reads: "-f", more: (*call).readScript},
		{names: "man", values: "-M -S -s -L", runs: "-P --pager"},
		{
			names: "xargs gxargs", pure: true, wraps: asArgv, reads: "-a --arg-file", attached: "-i -l -e --replace --max-lines --eof", more: xargs,
			values: "-d -E -I -J -L -n -P -R -s -S --delimiter --max-args --max-procs --max-chars --process-slot-var",
		},
		{
			names: "parallel sem", wraps: asLine, reads: "-a --arg-file", more: parallel, flags: "--tag --pipe --group",
			values: "-j -P -n -N -L -I -d -S -s -C -E --jobs --max-args --max-procs --delimiter --colsep --sshlogin --joblog --results --delay " +
				"--timeout --retries --halt --block --tagstring --workdir --env --load --header --tmpdir",
		},
		{
			names: "ssh autossh rsh", wraps: asLine, before: 1, shell: true, remote: true, idle: "-N -O -G -V -W", more: ssh,
			values: "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -P -p -Q -R -S -W -w",
		},
		{names: "docker podman nerdctl", ordered: true, values: "-H --host -c --context --config -l", more: container},
		{names: "kubectl oc", more: func(c *call) {
			if i := slices.IndexFunc(c.Argv, func(w Word) bool { return w.value == "--" }); i > 0 {
				c.scope.remote = true
				c.start(c.Argv[i+1:])
			}
		}},
		{names: "tmux", ordered: true, values: "-L -S -f", runs: "-c", more: tmux},
		{names: "screen", wraps: asArgv, values: "-S -c -e -h -p -t -T -s", idle: "-r -x -X -l -Q -w"},
		{names: "uv poetry pipenv pdm hatch rye conda mamba micromamba pixi bundle pnpm yarn npm direnv mise", ordered: true, more: runner},
		{names: "npx bunx uvx", wraps: asArgv, values: "-p --package --from --with", runs: "-c --call"},
	}
}

func eachIsScript(c *call) {
	for _, code := range c.operands {
		c.script(code)
	}
}

// afterAssignments takes the NAME=VALUE words off the front of a command.
func (c *call) afterAssignments(words []Word) []Word {
	for len(words) > 0 {
		name, _, found := strings.Cut(words[0].value, "=")
		if !found || strings.Contains(name, hole) {
			break
		}
		if c.w.assign(name, words[0].from(len(name)+1), false, c.scope) {
			c.scope.env = union(c.scope.env, []string{name})
		}
		c.ReadsOnly = c.ReadsOnly && !words[0].Splits
		words = words[1:]
	}
	return words
}

func env(c *call) {
	words := c.operands
	if len(words) > 0 && words[0].value == "-" {
		words = words[1:]
	}
	if split := c.values("-S --split-string"); len(split) > 0 {
		line := joined(slices.Concat([]Word{literal("env")}, split, words))
		if strings.Contains(line.value, `\`) {
			c.w.unknown("env -S has escapes of its own")
		}
		c.script(line)
		return
	}
	c.unwrap(c.afterAssignments(words))
}

func sudo(c *call) {
	words := c.afterAssignments(c.operands)
	switch {
	case c.any("-e --edit"):
		for _, name := range words {
			c.touch(name, 'w', false)
		}
	case len(words) == 0 && c.any("-s --shell -i --login"):
		c.readScript()
	default:
		c.unwrap(words)
	}
}

func su(c *call) {
	switch {
	case c.any(c.program.runs):
	case c.any("-u --user"):
		c.start(c.operands)
	case c.name == "sg" && len(c.operands) > 1:
		c.script(c.operands[1])
	default:
		c.readScript()
	}
}

// fedWords returns the words that a command such as xargs takes from its input.
func (c *call) fedWords() []Word {
	if text := c.scope.stdin.text; text != nil {
		if c.w.guessable = true; c.w.guessing() {
			var f fields
			f.split(strings.NewReplacer(`'`, "", `"`, "", "\x00", " ").Replace(text.value))
			f.end()
			if c.any("-I -i --replace") { // these take a whole line
				return []Word{joined(f.done)}
			}
			return f.done
		}
	}
	fed := slices.Clone(c.scope.stdin.found)
	if len(fed) == 0 || c.any("-a --arg-file -d --delimiter") {
		fed = []Word{unknownWords()}
	}
	for i := range fed {
		fed[i].fed = !fed[i].named
	}
	return fed
}

// replace puts with in the place of mark, in each word that holds it.
func replace(words []Word, mark string, with Word) []Word {
	words = slices.Clone(words)
	for i, word := range words {
		switch {
		case word.value == mark:
			words[i] = with
		case len(words)*strings.Count(word.value, mark)*len(with.value) > maxLine:
			words[i] = unknownWords()
		case mark != "" && strings.Contains(word.value, mark):
			words[i] = literal(strings.ReplaceAll(word.value, mark, with.value))
			words[i].fed, words[i].named = with.fed, with.named && word.Known()
		}
		if words[i].Unknown {
			words[i].Text = word.Text
		}
	}
	return words
}

func xargs(c *call) {
	argv, fed := c.operands, c.fedWords()
	if len(argv) == 0 {
		return
	}
	marks := c.values("-I -J -i --replace")
	c.scope.stdin = input{stream: c.any("-a --arg-file -o")}
	if len(marks) == 0 || c.any("-L -l -n --max-args --max-lines") { // a later -L or -n cancels -I
		c.unwrap(slices.Concat(argv, fed))
	}
	for _, mark := range marks {
		if !mark.Known() {
			c.w.unknown("what xargs replaces is not known yet")
		} else if mark.value == "" {
			mark.value = "{}"
		}
		for _, one := range fed {
			if c.w.exhausted() {
				return
			}
			one.Splits = false
			c.unwrap(replace(argv, mark.value, one))
		}
	}
}

// parallel quotes what it puts into its command, unless that is the whole command.
func parallel(c *call) {
	command, given := c.operands, []Word(nil)
	if i := slices.IndexFunc(command, func(w Word) bool { return strings.HasPrefix(w.value, ":::") }); i >= 0 {
		command, given = command[:i], command[i+1:]
	}
	if len(command) == 0 {
		c.w.unknown("%s runs its input as commands", c.name)
		c.operands = given
		eachIsScript(c)
		return
	}
	line := joined(command)
	if line.Unknown || strings.Contains(line.value, "{=") {
		c.w.unknown("%s runs text that is not known yet", c.name)
	}
	text := line.value
	for _, mark := range slices.Concat(strings.Fields("{} {.} {/} {//} {/.} {1} {2} {3}"), (&Command{Argv: c.values("-I")}).Words()) {
		text = strings.ReplaceAll(text, mark, hole)
	}
	if text == line.value {
		text += " " + hole
	}
	c.scope.stdin = input{stream: true}
	if c.w.parse(text, c.scope); c.any("-q --quote") {
		c.start(append(replace(command, "{}", literal(hole)), unknownWords()))
	}
	if c.w.guessable = true; c.w.guessing() {
		for i := 0; i < len(given) && !c.w.exhausted(); i++ {
			c.w.parse(replace([]Word{literal(text)}, hole, given[i])[0].value, c.scope)
		}
	}
}

func ssh(c *call) {
	for _, setting := range c.values("-o") {
		i := strings.IndexAny(setting.value, "= ")
		if i > 0 && has("proxycommand localcommand knownhostscommand remotecommand", strings.ToLower(setting.value[:i])) {
			c.script(setting.from(i + 1))
		}
	}
	c.unwrap(c.operands[min(1, len(c.operands)):])
}

// subcommand sorts the words after a subcommand by another entry, and returns its operands.
func (c *call) subcommand(p *program) []Word {
	c.program, c.arguments = p, p.sort(c.operands[1:])
	return c.operands
}

func container(c *call) {
	for len(c.operands) > 0 && has("container compose", c.operands[0].value) {
		c.operands = c.operands[1:]
	}
	if len(c.operands) == 0 || !has("exec run", c.operands[0].value) {
		return
	}
	words := c.subcommand(&program{
		ordered: true, flags: "--rm --init", values: "-e --env --env-file -u --user -w --workdir -v --volume -p --publish --name --network --net " +
			"--entrypoint --mount --platform -m --memory --cpus -h --hostname -l --label --add-host --cap-add --device --gpus --restart --link",
	})
	if len(words) > 0 {
		c.scope.remote = true
		c.start(slices.Concat(c.values("--entrypoint"), words[1:]))
	}
}

func tmux(c *call) {
	if len(c.operands) == 0 {
		return
	}
	switch name := c.operands[0].value; {
	case has("new new-session neww new-window splitw split-window run run-shell respawn-pane respawn-window popup display-popup", name):
		if words := c.subcommand(&program{ordered: true, values: "-s -n -t -c -e -x -y -l -p -F"}); len(words) == 1 {
			c.script(words[0])
		} else {
			c.start(words)
		}
	case has("send send-keys", name):
		for _, keys := range c.subcommand(&program{ordered: true, values: "-t -N"}) {
			if !has("Enter C-m C-c", keys.value) {
				c.script(keys)
			}
		}
	}
}

// runner handles the package managers that start a command in a project's environment.
func runner(c *call) {
	if len(c.operands) == 0 {
		return
	}
	scripts := has("npm pnpm yarn mise", c.name) // to these, "run" names a script of the project
	if verb := c.operands[0].value; verb != "exec" && (verb != "run" || scripts) {
		return
	}
	words := c.subcommand(&program{
		ordered: true, runs: "-c --call",
		values: "-n --name -p --prefix --python --with --package --project --directory --extra --group --env-file -e -w --workspace",
	})
	for _, code := range c.values("-c --call") {
		c.script(code)
	}
	if c.name == "direnv" && len(words) > 0 {
		words = words[1:]
	}
	c.start(words)
}
