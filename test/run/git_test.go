//go:build linux

// Package run_test does real work inside `lidgate run`, with real tools.
package run_test

import (
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func host(t *testing.T, needs ...string) *lidtest.Host {
	t.Helper()
	t.Parallel()
	for _, program := range needs {
		lidtest.Need(t, program)
	}
	return lidtest.NewHost(t)
}

func repository(t *testing.T) *lidtest.Host {
	h := host(t, "git")
	h.Shell(`git init -q; mkdir src; echo one > src/a; git add -A; git commit -qm first`).Want(0)
	return h
}

func TestGitCommitsAndLeavesNoStrayFile(t *testing.T) {
	h := repository(t)
	h.Write(map[string]string{".env": "KEY=1", "junk.tmp": "", "../.config/git/ignore": "*.tmp"})
	h.Inside(`echo two > b; git add -A; git commit -qm second; git mv src lib; git commit -qm third
		git checkout -qb side; git gc -q; test -z "$(git status --porcelain)"`).Want(0).Without("lidgate")
	h.Shell(`git log --format='%an <%ae> %s'; test "$(git status --porcelain --ignored)" = "?? .env
!! junk.tmp"; git ls-files`).Want(0, "Kim Lee <kim@example.com> third", "lib/a").Without(".env")
}

func TestGitIdentityFollowsIncludesAndLeavesTheRest(t *testing.T) {
	h := repository(t)
	h.Write(map[string]string{"../job.inc": "[user]\nemail = kim@job.example\n"})
	h.Shell(`git config --global includeIf.gitdir:~/work/.path ~/job.inc; git config --global http.extraHeader "Authorization: hunter2"`).Want(0)
	h.Inside(`git config user.email; git config --list`).Want(0, "kim@job.example").Without("hunter2")
}

func TestGitCommitsInALinkedWorktree(t *testing.T) {
	h := repository(t)
	main := h.Work
	h.Shell(`git worktree add -q ../linked; git worktree add -q ../other`).Want(0)
	h.Work = h.Home + "/linked"
	h.Inside(`echo two > b; git add b; git commit -qm linked; git pack-refs --all; test -z "$(git status --porcelain)"
		for file in .git ../work/.git/{config,hooks/pre-commit,worktrees/linked/commondir,worktrees/other/HEAD}; do
			if (echo x >> $file) 2>/dev/null; then echo "wrote $file"; fi
		done
		test ! -e ../work/src`).Want(0).Without("wrote", "lidgate")
	h.Shell(`git -C `+main+` log --format=%s linked`).Want(0, "linked")
}

func TestAWorktreePointerGrantsNothingUnlessItIsReturned(t *testing.T) {
	h := repository(t)
	h.Shell(`git worktree add -q ../linked; mkdir ../stranger; cp ../linked/.git ../stranger/`).Want(0)
	h.Work = h.Home + "/stranger"
	h.Shell(`git log`).Want(0, "first")
	h.Inside(`test ! -e ../work/.git`).Want(0)
}

func TestTheProtectedConfigIsExplained(t *testing.T) {
	h := repository(t)
	h.Shell(`git init -q --bare up.git; git remote add origin "$PWD/up.git"`).Want(0)
	h.Inside(`git remote add fork https://example.com/x`).Want(128, ".git/config: it is protected", "outside the sandbox")
	h.Inside(`git push -qu origin main`).Want(0, "records no upstream")
	h.Shell(`git -C up.git log --format=%s main`).Want(0, "first")
}

func TestNewRepositoriesWork(t *testing.T) {
	h := repository(t)
	h.Inside(`git clone -q . copy; git init -q fresh; git worktree add -q tree; sleep 0.1
		cd fresh; git remote add origin ../copy; git config user.name Sam; git pull -q origin main
		git -c protocol.file.allow=always submodule -q add "$PWD/../copy" sub; git commit -qm sub
		git -C sub branch config; git -C sub branch hooks/x`).Want(0).Without("lidgate")
	h.Shell(`git -C fresh log -1 --format=%an; git -C fresh/sub branch; git -C tree status; git -C copy remote`).Want(0, "Sam", "hooks/x", "config", "origin")
}

func TestAHiddenFileThatIsTrackedIsExplained(t *testing.T) {
	h := repository(t)
	h.Write(map[string]string{"src/.env.test": "KEY=hunter2", ".env": "KEY=hunter2"})
	h.Shell(`git add src; git commit -qm settings`).Want(0)
	h.Inside(`cat src/.env.test`).Want(1, "src/.env.test is hidden but tracked", "--skip-worktree").Without("hunter2", ": .env is")
	h.Shell(`git update-index --skip-worktree src/.env.test`).Want(0)
	h.Inside(`echo two > b; git add -A; git stash -q; git stash pop -q; git commit -qam second`).Want(0).Without("lidgate")
}
