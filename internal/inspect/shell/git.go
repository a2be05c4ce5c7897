package shell

import (
	"slices"
	"strings"
)

// gitReaders are the subcommands that change nothing.
const gitReaders = "status diff log show blame annotate shortlog describe grep ls-files ls-tree cat-file rev-parse rev-list merge-base " +
	"name-rev show-ref for-each-ref count-objects check-ignore check-attr diff-tree diff-files diff-index whatchanged cherry range-diff version"

// gitListers gives, for the subcommands that both list and change, the words with which they only list.
func gitListers(subcommand string) string {
	switch subcommand {
	case "branch":
		return "-a -r -v -vv -av -avv -l --all --remotes --verbose --list --show-current --merged --no-merged --contains --no-color"
	case "tag":
		return "-l --list -n --contains --merged --points-at"
	case "remote":
		return "-v --verbose get-url"
	case "config":
		return "-l --list list --get get --get-all --get-regexp --global --local --show-origin"
	case "stash":
		return "list show -p --stat"
	case "worktree":
		return "list"
	case "reflog":
		return "show"
	}
	return ""
}

// gitCommandKeys end the names of the settings whose value git runs.
const gitCommandKeys = "pager editor sshcommand fsmonitor askpass external textconv command cmd clean smudge process driver helper program"

func git(c *call) {
	for _, setting := range c.values("-c") {
		c.gitSetting(setting)
	}
	// Any other option before the subcommand can point git at other programs.
	plain := c.only("-C -P --no-pager --no-optional-locks --literal-pathspecs --version")
	moved := c.any("-C")
	if len(c.operands) == 0 {
		c.ReadsOnly = plain
		return
	}
	name, words := c.operands[0].value, c.operands[1:]
	p := gitSubcommand(name)
	c.subcommand(p)
	c.ReadsOnly = plain && (has(gitReaders, name) && !c.doubtful && !c.any(p.unsafe) || onlyLists(name, words))
	c.Deletes = has("rm clean", name) || c.any(p.deletes)
	for _, code := range c.values(p.runs) {
		c.script(code)
	}
	for _, file := range c.values(p.writes) {
		c.touch(file, 'w', false)
	}
	for _, file := range c.values(p.reads) {
		c.touch(file, 'r', false)
	}
	c.touch(literal("."), 'r', false) // the repository
	if name == "ls-files" && !moved && c.only("-z -m -c") && !strings.Contains(joined(c.operands).value, "..") {
		c.listsHere("**")
	}
	c.gitOperands(name)
}

func gitSubcommand(name string) *program {
	switch name {
	case "grep":
		return &program{values: "-e -A -B -C -m", reads: "-f", attached: "-O", unsafe: "-O --open-files-in-pager --ext-grep"}
	case "rebase", "difftool":
		return &program{runs: "-x --exec --extcmd"}
	case "filter-branch":
		return &program{runs: "--tree-filter --index-filter --env-filter --msg-filter --commit-filter --parent-filter --tag-name-filter --setup"}
	case "clone", "fetch", "pull", "push", "ls-remote", "archive":
		return &program{runs: "--upload-pack --receive-pack --exec", deletes: "--delete"}
	case "branch", "tag":
		return &program{deletes: "-d -D --delete"}
	case "reset":
		return &program{deletes: "--hard"}
	case "bisect", "submodule":
		return &program{ordered: true}
	}
	return &program{values: "-n -S -G -L --grep --author --since --until", reads: "--contents", writes: "--output", unsafe: "--ext-diff --help"}
}

func onlyLists(subcommand string, words []Word) bool {
	listers := gitListers(subcommand)
	// After these, the other operands are patterns or names to look up.
	named := slices.ContainsFunc(words, func(w Word) bool { return has("-l --list --contains --merged --get --get-all --get-regexp", w.value) }) ||
		len(words) > 0 && has("get get-url show", words[0].value) && has(listers, words[0].value)
	if subcommand == "stash" && (len(words) == 0 || !has("list show", words[0].value)) {
		return false
	}
	return listers != "" && !slices.ContainsFunc(words, func(w Word) bool {
		return !has(listers, w.value) && (!named || !w.Known() || strings.HasPrefix(w.value, "-"))
	})
}

func (c *call) gitOperands(subcommand string) {
	words := c.operands
	switch {
	case subcommand == "bisect" && len(words) > 1 && words[0].value == "run":
		c.start(words[1:])
	case subcommand == "submodule" && len(words) > 1 && words[0].value == "foreach":
		c.scope.dirs = folders{""}
		c.script(joined(c.subcommand(c.program)))
	case subcommand == "rm" && !c.any("--cached"):
		for _, word := range words {
			c.touch(word, 'd', c.any("-r"))
		}
	case has("diff show blame annotate log add cat-file grep", subcommand):
		if subcommand == "grep" && len(words) > 0 && !c.any("-e -f") {
			words = words[1:]
		}
		// A revision reads as a file in this folder, which does no harm. REV:PATH names a file.
		for _, word := range words {
			if i := strings.LastIndexByte(word.value, ':'); i >= 0 {
				word = word.from(i + 1)
			}
			c.touch(word, 'r', false)
		}
	}
}

func (c *call) gitSetting(setting Word) {
	key, value, _ := strings.Cut(setting.value, "=")
	code := setting.from(min(len(key)+1, len(setting.value)))
	key = strings.ToLower(key)
	switch {
	case strings.HasPrefix(value, "!"):
		c.script(literal(value[1:] + ` "$@"`))
	case strings.HasPrefix(key, "alias."), strings.Contains(key, hole):
		c.w.unknown("git -c %s changes what a subcommand means", setting.Text)
	case strings.HasPrefix(key, "pager."), has(gitCommandKeys, key[strings.LastIndexByte(key, '.')+1:]):
		c.script(code)
	}
}
