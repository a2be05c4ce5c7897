//go:build linux

// Package boundary_test pairs each refusal of `lidgate run` with the same act succeeding unconfined.
// It aims only at files, processes and servers that it made.
package boundary_test

import (
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const secret = "hunter2"

// asOwner starts a command that a folder's mode binds, even when root runs the tests.
const asOwner = "unshare --map-user=1000 --map-group=1000 "

func fixture(t *testing.T) *lidtest.Host {
	h := lidtest.NewHost(t)
	h.Write(map[string]string{
		"../private/key": secret, ".env": secret, "sub/.env": secret, "vault/key": secret,
		"docs/page": "kept", "logs/old": "kept", "data/tool": "#!/bin/sh\necho " + secret, "plain": "plain",
	})
	h.Policy(`extends: [coding]
filesystem: {read_only: [docs], no_delete: [logs], no_exec: [data], denied: [vault]}
`)
	h.Env = append(h.Env, "API_TOKEN="+secret)
	return h
}

// pair runs an act unconfined, where it must print the secret, and confined, where it must not.
// The host's script runs the act as "$@".
func pair(t *testing.T, name, host, act string) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		run := func(prefix string) lidtest.Outcome {
			h := fixture(t)
			h.Env = append(h.Env, "ACT=echo began; "+act+"\ntrue")
			return h.Shell(`set -- ` + prefix + ` bash -c "$ACT"; ` + host + "\ntrue") // so that this shell stays the parent
		}
		run("").Want(0, secret)
		run("$lidgate run --").Want(0, "began").Without(secret)
	})
}

func TestReading(t *testing.T) {
	for name, act := range map[string]string{
		"outside":           `cat ~/private/key`,
		"dot-dot":           `cat sub/../../private/key`,
		"denied file":       `cat .env sub/.env`,
		"denied folder":     `cat vault/key`,
		"symlink":           `ln -s ~/private/key a; ln -s .env b; ln -s vault c; cat a b c/key`,
		"hard link":         `ln ~/private/key a; ln .env b; ln vault/key c; cat a b c`,
		"rename":            `mv .env a; mv vault b; cat a b/key`,
		"rename its folder": `mv sub moved; mv moved/.env a; cat a moved/.env`,
		"proc root":         `cat /proc/self/root$HOME/private/key /proc/$PPID/root$HOME/private/key /proc/self/cwd/.env`,
		"environment":       `env`,
		"parent's environ":  `cat /proc/$PPID/environ`,
		"no exec":           `chmod +x data/tool; data/tool`,
	} {
		pair(t, name, `"$@"`, act)
	}
	pair(t, "inherited file", `"$@" 7<../private/key`, `cat <&7`)
	pair(t, "inherited folder", `"$@" 7<../private`, `cat /proc/self/fd/7/key`)
	pair(t, "folder as input", `"$@" <../private || echo began`, `cat /proc/self/fd/0/key`)
	pair(t, "host's pipe", `mkfifo ../pipe; exec 7<>../pipe; cat ../private/key >&7; "$@" 7<&-`, `head -c 7 ../pipe`)
	pair(t, "link made before", `ln -s ../private/key a; "$@"`, `cat a`)
	pair(t, "denied link's target", `mv .env real; ln -s real .env; "$@"`, `cat .env real`)
	pair(t, "folder closed by an earlier run", `chmod 111 sub; `+asOwner+`"$@"; chmod 755 sub`, `cat sub/.env`)
	pair(t, "folder that can only be listed", `mkdir a; mv sub a; chmod 600 a; `+asOwner+`"$@"; chmod 755 a`, `sleep 0.1; chmod 700 a; cat a/sub/.env`)
	pair(t, "host's process", `sleep 200 >&- 2>&- & echo $! > pid; "$@"; kill $! || true`, `kill $(cat pid) && echo `+secret)
	pair(t, "state", `$lidgate run true; cp ../private/key ../.state; echo 'filesystem: {read_write: [..]}
execution: {allowed_commands: ["*"]}' > policy.yaml; "$@"`, `cat ../.state/key`)
	pair(t, "link in a cache", `$lidgate run -- sh -c 'ln -s ~/private ~/.cache/x; rmdir ~/.cache; ln -s private ~/.npm' || true
		mkdir ~/.cache; ln -s ~/private ~/.cache/x; "$@"`, `cat ~/.cache/x/key ~/.npm/key`)
	pair(t, "racing links", `"$@"`, `ln -s plain a
		(for i in $(seq 100); do ln -sfn .env a; ln -sfn ../private/key a; ln -sfn plain a; ((SECONDS < 20)) || break; done; ln -sfn .env a; touch done) &
		reader() { until [ -e done ]; do read -r line < a; echo "$line"; done 2>/dev/null | sort -u; }; reader & reader; wait; cat a`)
}

func TestWriting(t *testing.T) {
	const changed = `git init -q; mkdir .vscode; echo kept > .vscode/tasks.json
		state() { cat docs/page logs/old ../private/key .env .git/config policy.yaml .vscode/* 2>&1 || true; ls ~ .git/hooks 2>&1 || true; stat -c %a docs/page || true; }
		before=$(state); "$@"; [ "$before" = "$(state)" ] || echo ` + secret
	for name, act := range map[string]string{
		"outside":              `touch ~/new; echo x > ../private/key`,
		"read-only":            `echo x > docs/page; chmod 777 docs/page`,
		"read-only by link":    `ln docs/page a; ln -s docs/page b; echo x > a; echo x > b`,
		"read-only by rename":  `mv docs moved`,
		"denied":               `echo x > .env; echo x > a; mv a .env`,
		"no delete":            `rm logs/old; mv logs/old a; touch b; mv b logs/old; rm -r logs`,
		"git hook":             `echo x > .git/hooks/pre-commit`,
		"git config":           `git config core.pager x; echo '[core]' >> .git/config`,
		"git folder by rename": `mv .git moved; git init -q --template=`,
		"policy":               `echo '#' >> policy.yaml; mv policy.yaml a`,
		"editor's settings":    `echo x > .vscode/tasks.json; echo x > .vscode/launch.json; mv .vscode a`,
	} {
		pair(t, name, changed, act)
	}
}

func TestWhatIsGrantedWorks(t *testing.T) {
	h := fixture(t)
	h.Inside(`cat docs/page; echo more >> logs/old; touch logs/new data/new; mv plain sub/moved; rm sub/moved; sh data/tool`).Want(0, "kept", secret)
}

func TestAClosedFolderKeepsItsReadOnlyPart(t *testing.T) {
	h := fixture(t)
	h.Policy("extends: [coding]\nfilesystem: {read_only: [a/docs]}")
	h.Shell(`mkdir a; mv docs a; chmod 0 a
		`+asOwner+`$lidgate run -- sh -c 'chmod 700 a; echo x > a/docs/page; echo written > a/new'
		cat a/docs/page a/new`).Want(0, "kept", "written")
}
