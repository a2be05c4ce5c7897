package convert

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/author/draft"
	"github.com/lidgate/lidgate/internal/policy"
)

type claudeFile struct {
	Permissions struct {
		Allow, Ask, Deny []string

		Folders []string `yaml:"additionalDirectories"`
		Mode    string   `yaml:"defaultMode"`
		Rest    others   `yaml:",inline"`
	} `yaml:"permissions"`
	Sandbox *sandboxSettings `yaml:"sandbox"`
	Rest    others           `yaml:",inline"`
}

// claude carries over Claude Code's permissions.
type claude struct {
	*importer
	// editsAll says that the whole workspace may be edited unasked, and sandboxed that commands write it anyway.
	editsAll, sandboxed bool
	// editsSome says that a rule allows edits under some path.
	editsSome bool
}

var (
	readTools = []string{"Read", "Glob", "Grep", "LSP"}
	editTools = []string{"Edit", "MultiEdit", "Write", "NotebookEdit"}
)

func (m *importer) claude(data []byte) error {
	var file claudeFile
	if err := yaml.Unmarshal(data, &file); err != nil {
		return err
	}
	p := &file.Permissions
	c := &claude{importer: m, sandboxed: file.Sandbox != nil && file.Sandbox.Rest["enabled"] == true}
	m.Extends, m.Otherwise = []string{"claude-tools"}, action.Ask
	switch p.Mode {
	case "", "default":
	case "dontAsk":
		m.Otherwise = ""
	case "plan":
		m.Mode = action.ModePlan
	case "acceptEdits":
		p.Allow = append(p.Allow, "Edit")
	default:
		m.leaveOut("defaultMode "+p.Mode, "what no rule allows is asked about")
	}
	c.tools(action.Allow, "Claude Code never asks about these; file rules bound them", append(slices.Clone(readTools), "TodoWrite", "AskUserQuestion", "ToolSearch")...)
	for _, list := range []struct {
		verdict action.Word
		rules   []string
	}{{action.Allow, p.Allow}, {action.Ask, p.Ask}, {action.Deny, p.Deny}} {
		for _, rule := range list.rules {
			if list.verdict == action.Ask && m.Otherwise == "" {
				list.verdict = action.Deny // dontAsk refuses what it would ask about
			}
			c.rule(list.verdict, rule)
		}
	}
	c.folders(p.Folders)
	if c.sandboxed {
		m.sandbox("sandbox.", file.Sandbox)
	} else if file.Sandbox != nil {
		m.leaveOut("sandbox", "it is not enabled")
	}
	m.settleFiles()
	m.leaveOutKeys("permissions.", p.Rest)
	if file.Rest.has("hooks") {
		m.leaveOut("hooks", "what they refuse cannot be known, so keep them in place")
	}
	if keys := file.Rest.keys("hooks", "$schema"); len(keys) > 0 {
		m.leaveOut(strings.Join(keys, ", "), "only permissions and sandbox are read")
	}
	return nil
}

func (c *claude) folders(more []string) {
	list := draft.ReadOnly
	if c.editsAll || c.sandboxed {
		list = draft.ReadWrite
	} else {
		c.leaveOut("edits that no rule allows", "Claude Code asks, and Lidgate never asks about a file; to be asked, grant read_write and set mode: default")
	}
	if c.editsSome && list == draft.ReadOnly {
		c.tools(action.Allow, "file rules bound these", editTools...)
	} else if c.editsSome {
		c.Note("differs: the whole project is writable, so an Edit(PATH) lets no tool run unasked that another rule does not")
	}
	c.Add(draft.Entry{List: list, Text: ".", Why: "the project"})
	for _, folder := range more {
		c.Add(draft.Entry{List: list, Text: plainPath(folder), Why: "additionalDirectories"})
	}
}

func (c *claude) tools(verdict action.Word, why string, names ...string) {
	for _, name := range names {
		c.Add(draft.Entry{List: draft.Tools, Verdict: verdict, Text: name, Why: why})
	}
}

// rule carries over Tool or Tool(specifier). An allow that cannot be said is left out; an ask or a
// deny is widened.
func (c *claude) rule(verdict action.Word, rule string) {
	tool, specifier, found := strings.Cut(strings.TrimSpace(rule), "(")
	specifier, closed := strings.CutSuffix(specifier, ")")
	switch {
	case tool == "":
		c.leaveOut(fmt.Sprintf("%q", rule), "it names no tool")
	case !found || closed && specifier == "*" && !slices.Contains(slices.Concat(readTools, editTools), tool):
		c.wholeTool(verdict, tool)
	case closed && tool == "Bash" && c.command(verdict, specifier):
	case closed && tool == "WebFetch" && c.domain(verdict, specifier):
	case closed && slices.Contains(slices.Concat(readTools, editTools), tool) && c.file(verdict, tool, specifier):
	case verdict == action.Allow:
		c.leaveOut(rule, "a rule cannot say exactly that")
	default:
		c.Note("widened: %s cannot be said exactly, so the %s is for all of %s", rule, verdict, tool)
		c.wholeTool(verdict, tool)
	}
}

func (c *claude) wholeTool(verdict action.Word, tool string) {
	names, allow := []string{tool}, verdict == action.Allow
	switch server, isMCP := strings.CutPrefix(tool, "mcp__"); {
	case allow && policy.IsGlob(tool) && (!isMCP || policy.IsGlob(strings.Split(server, "__")[0])):
		c.leaveOut(tool, "Claude Code ignores an allow with a wildcard outside one server's tools")
		return
	case isMCP && !strings.Contains(server, "__") && !strings.HasSuffix(server, "*"):
		names = []string{tool + "__*"}
	case tool == "Task" || tool == "Agent":
		names = []string{"Task", "Agent"}
	case tool == "Edit":
		names, c.editsAll = editTools, c.editsAll || allow
	case slices.Contains(editTools, tool):
		c.editsAll = c.editsAll || allow
	case tool == "Read" && allow:
		c.leaveOut("Read outside the project", "name the folders under read_only")
		return
	case tool == "Bash":
		c.Add(draft.Entry{List: draft.Commands, Verdict: verdict, Text: "*"})
	case tool == "WebFetch" && allow:
		c.Add(draft.Entry{List: draft.AllowedEndpoints, Text: "GET */**", Why: "WebFetch"})
	}
	c.tools(verdict, "", names...)
}

func (c *claude) domain(verdict action.Word, specifier string) bool {
	host, ok := strings.CutPrefix(specifier, "domain:")
	if host = strings.ToLower(host); !ok || !isHost(host) || strings.Contains(host, ":") {
		return false
	}
	if host == "*" {
		c.wholeTool(verdict, "WebFetch")
		return true
	}
	if verdict != action.Allow {
		c.Add(draft.Entry{List: draft.Endpoints, Verdict: verdict, Text: host + ":*"})
		return true
	}
	c.Add(draft.Entry{List: draft.AllowedEndpoints, Text: "GET " + host + "/**", Why: "WebFetch"})
	e := draft.Entry{List: draft.Tools, Verdict: verdict, Text: "WebFetch", Why: "endpoint rules bound it"}
	if c.sandboxed { // the sandbox's domains are for commands alone
		e.When, e.Why = matches("args.url", "https://"+starsAsRegexp(host, "[a-z0-9.-]+")+"(/.*)?"), ""
	}
	c.Add(e)
	return true
}

// file carries over a gitignore pattern: //absolute, ~/home, /from the settings' root, or relative.
func (c *claude) file(verdict action.Word, tool, pattern string) bool {
	allow, root := verdict == action.Allow, "."
	if c.UserSettings {
		root = "~/.claude"
	}
	if pattern == "" || pattern[0] == '!' || allow && tool != "Read" && tool != "Edit" {
		return false
	}
	var names []string
	switch relative := strings.TrimPrefix(path.Clean(pattern), "./"); {
	case strings.HasPrefix(pattern, "//"), strings.HasPrefix(pattern, "~/"):
		names = []string{plainPath(pattern)}
	case pattern[0] == '/' && allow:
		names = []string{plainPath(root + pattern)}
	case pattern[0] == '/':
		names = []string{plainPath(root + pattern), relative} // people write /etc/passwd and mean it
	case !allow && !strings.Contains(strings.TrimSuffix(relative, "/**"), "/") && !strings.HasPrefix(relative, "**"):
		names = []string{"**/" + relative} // a bare name is found at any depth
	default:
		names = []string{plainPath(pattern)}
	}
	list := map[[2]bool]draft.List{{true, true}: draft.ReadOnly, {true, false}: draft.ReadWrite, {false, true}: draft.Denied, {false, false}: draft.Protected}[[2]bool{allow, slices.Contains(readTools, tool)}]
	for _, name := range names {
		if name == "**" {
			name = "."
		}
		if allow {
			name = strings.NewReplacer("{", `\{`, "}", `\}`).Replace(name) // gitignore has no braces
		}
		if name != "/**" {
			name = strings.TrimSuffix(name, "/**")
		}
		c.Add(draft.Entry{List: list, Text: name, Why: tool + "(" + pattern + ")"})
	}
	if verdict == action.Ask {
		c.Note("widened: the ask about %s(%s) refuses, since Lidgate never asks about a file", tool, pattern)
	}
	c.editsSome = c.editsSome || list == draft.ReadWrite
	return true
}
