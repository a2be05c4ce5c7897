package run

import (
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/policy"
)

// gitEntry is one setting. Its key is in lower case, but for the subsection.
type gitEntry struct{ key, value string }

type gitConfig []gitEntry

func (c gitConfig) last(key string) string {
	for _, e := range slices.Backward(c) {
		if e.key == key {
			return e.value
		}
	}
	return ""
}

// unclear is the key of a line that git might read in another way than this parser does.
const unclear = "?"

// parseGitConfig reads git's settings, in the forms that git writes and people commonly do.
func parseGitConfig(text string) (config gitConfig) {
	section := unclear
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		line = strings.Trim(line, " \t\r\n")
		if line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		if line[0] == '[' {
			if section = parseGitSection(line); section == unclear {
				config = append(config, gitEntry{key: unclear})
			}
			continue
		}
		name, raw, assigned := strings.Cut(line, "=")
		value, ok := parseGitValue(raw)
		if name = strings.TrimRight(name, " \t"); !ok || section == unclear || !isGitName(name) {
			config = append(config, gitEntry{key: unclear})
			section = unclear // the next line may continue this one
			continue
		}
		if !assigned {
			value = "true"
		}
		config = append(config, gitEntry{section + "." + strings.ToLower(name), value})
	}
	return config
}

func isGitName(name string) bool {
	return name != "" && strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789-") == "" && len(strings.ToLower(name)) == len(name)
}

func parseGitSection(line string) string {
	header, rest, closed := strings.Cut(line[1:], "]")
	name, sub, nested := strings.Cut(header, ` "`)
	sub, quoted := strings.CutSuffix(sub, `"`)
	rest = strings.TrimLeft(rest, " \t")
	switch {
	case !closed || !isGitName(name) || nested != quoted || strings.ContainsAny(sub, "\"\\\x00\r") || rest != "" && rest[0] != '#' && rest[0] != ';':
		return unclear
	case nested:
		return strings.ToLower(name) + "." + sub
	}
	return strings.ToLower(name)
}

func parseGitValue(raw string) (string, bool) {
	var value []byte
	quoted, end := false, 0
	for i := 0; i < len(raw) && (quoted || raw[i] != '#' && raw[i] != ';'); i++ {
		switch c := raw[i]; {
		case c == 0 || c == '\r':
			return "", false
		case c == '"':
			quoted, end = !quoted, len(value)
		case c == '\\':
			if i++; i == len(raw) || !strings.ContainsRune(`\"nt`, rune(raw[i])) {
				return "", false
			}
			value = append(value, "\\\"\n\t"[strings.IndexByte(`\"nt`, raw[i])])
			end = len(value)
		case !quoted && (c == ' ' || c == '\t'):
			if len(value) > 0 {
				value = append(value, ' ')
			}
		default:
			value = append(value, c)
			end = len(value)
		}
	}
	return string(value[:end]), !quoted
}

// inertKeys are the settings that name no program and no further file of settings.
func inertKeys() []string {
	return []string{
		"core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates", "core.ignorecase", "core.symlinks",
		"core.precomposeunicode", "core.autocrlf", "core.eol", "core.quotepath", "core.sparsecheckout", "core.sparsecheckoutcone",
		"extensions.objectformat", "extensions.refstorage", "extensions.worktreeconfig", "extensions.partialclone", "extensions.relativeworktrees",
		"remote.*.url", "remote.*.pushurl", "remote.*.fetch", "remote.*.mirror", "remote.*.tagopt", "remote.*.promisor", "remote.*.partialclonefilter",
		"branch.*.remote", "branch.*.merge", "branch.*.rebase", "branch.*.description", "submodule.active", "submodule.*.active", "submodule.*.url",
		"user.name", "user.email", "init.defaultbranch", "commit.gpgsign", "tag.gpgsign", "pull.rebase", "pull.ff", "push.default", "push.autosetupremote",
		"gc.auto", "index.sparse", "color.*", "advice.*", "lfs.repositoryformatversion", "receive.denycurrentbranch", "http.receivepack",
	}
}

// inert reports whether a setting cannot make the host's git run anything.
func (e gitEntry) inert() bool {
	// helper::address runs a program, and a leading dash makes an option of an address.
	return policy.MatchAny(inertKeys(), e.key) && !strings.Contains(e.value, "::") && !strings.HasPrefix(e.value, "-")
}

// String writes the settings as git would.
func (c gitConfig) String() string {
	var text strings.Builder
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`)
	previous := ""
	for _, e := range c {
		dot := strings.LastIndexByte(e.key, '.')
		header := e.key[:dot]
		if name, sub, nested := strings.Cut(header, "."); nested {
			header = name + ` "` + sub + `"`
		}
		if header != previous {
			text.WriteString("[" + header + "]\n")
		}
		previous = header
		text.WriteString("\t" + e.key[dot+1:] + ` = "` + quote.Replace(e.value) + "\"\n")
	}
	return text.String()
}
