package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// briefLines bounds each list of a brief, which goes into a model's context.
const briefLines = 60

var modeBriefs = map[action.Mode]string{
	action.ModePlan:        "You are in plan mode: only reads run.",
	action.ModeDefault:     "Edits, and commands that no rule names, wait for the user.",
	action.ModeAcceptEdits: "Edits outside the workspace, and commands that no rule names, wait for the user.",
}

// Brief says, for a system prompt, what an identity may do, must ask for and can unlock.
func (v *View) Brief(who action.Identity) string {
	lists := map[action.Word][]string{}
	for _, r := range v.Rules {
		if r.Kind == action.Tool && r.Grants() && len(r.Names) > 0 &&
			!slices.ContainsFunc(r.Names, func(name string) bool { return IsGlob(name) || len(r.Servers) > 0 || v.Offers("", name) }) {
			continue
		}
		verdict := r.Verdict
		if r.Grants() && verdict != action.Ask {
			if verdict = action.Allow; r.Risk >= action.L3 || r.Kind == action.Tool && v.Policy.Tool(r.Text).Risk >= action.L3 {
				verdict = action.Ask
			}
		}
		if len(lists[verdict]) <= briefLines {
			lists[verdict] = append(lists[verdict], r.describe())
		}
	}
	place := v.Policy.Place(who.Place)
	for _, f := range v.Files {
		if words, ok := fileWords[f.Access]; ok {
			base, glob := paths.Split(resolve(f.Path, place))
			lists[words.verdict] = append(lists[words.verdict], words.text+" "+strings.TrimSuffix(base+"/"+glob, "/"))
		}
	}
	var b strings.Builder
	b.WriteString("Lidgate judges what you do. Whatever is not listed here is ")
	b.WriteString(map[bool]string{true: "put to a person.\n", false: "refused.\n"}[v.Policy.Otherwise == action.Ask])
	if line := modeBriefs[who.Mode]; line != "" {
		b.WriteString(line + "\n")
	}
	writeList(&b, "You may use", lists[action.Allow])
	writeList(&b, "These wait for a person's approval", lists[action.Ask])
	writeList(&b, "Evidence can unlock these, once each: try the action, and its refusal says how", v.describeEvidence())
	writeList(&b, "These are always refused", lists[action.Deny])
	writeList(&b, "This session's limits", v.Limits.describe())
	b.WriteString("\nA refusal says why. Do not repeat a refused action or look for a way around it: tell the user.\n")
	return b.String()
}

var fileWords = map[action.Access]struct {
	verdict action.Word
	text    string
}{
	action.ReadOnly:  {action.Allow, "files to read in"},
	action.ReadWrite: {action.Allow, "files to read and write in"},
	action.NoDelete:  {action.Allow, "files to read and write, but not remove, in"},
	action.Denied:    {action.Deny, "files in"},
}

var kindWords = map[action.Kind]string{action.Tool: "tool", action.HTTP: "endpoint", action.Exec: "command"}

func writeList(b *strings.Builder, title string, lines []string) {
	if len(lines) == 0 {
		return
	}
	fmt.Fprintf(b, "\n%s:\n", title)
	for _, line := range lines[:min(len(lines), briefLines)] {
		fmt.Fprintf(b, "- %s\n", line)
	}
	if len(lines) > briefLines {
		b.WriteString("- and more; `lidgate check` answers for any one action\n")
	}
}

func (r *Rule) describe() string {
	text := kindWords[r.Kind] + " " + r.Text
	if r.Broad() && len(r.Servers) == 0 {
		text = "any " + kindWords[r.Kind]
	} else if len(r.Names) == 0 && r.Kind == action.Tool {
		text = r.Text
	}
	if len(r.Programs) > 0 {
		text += ", from " + strings.Join(r.Programs, " or ")
	}
	if r.When != nil {
		text += ", when " + strings.Join(strings.Fields(r.When.Text), " ")
	}
	for _, d := range r.DataAccess {
		if text += "; data: " + strings.Join(d.Table, ", "); len(d.Fields) > 0 {
			text += " (" + strings.Join(d.Fields, ", ") + ")"
		}
	}
	if r.RateLimit != nil {
		text += "; at most " + r.RateLimit.Windows()[0].String()
	}
	if r.Reason != "" {
		text += " (" + r.Reason + ")"
	}
	return text
}

func (v *View) describeEvidence() []string {
	var lines []string
	for _, e := range v.Evidence {
		var subjects []string
		for _, r := range e.rules {
			subjects = append(subjects, r.describe())
		}
		slices.Sort(subjects)
		line := strings.Join(subjects, " or ") + ", by the evidence " + e.Name
		if len(e.Submit) > 0 {
			line += ", submitting " + strings.Join(e.Submit, " and ")
		}
		if e.About != "" {
			line += " (" + e.About + ")"
		}
		lines = append(lines, line)
	}
	return lines
}

func (l *Limits) describe() []string {
	var lines []string
	add := func(set bool, format string, value func() any) {
		if set {
			lines = append(lines, fmt.Sprintf(format, value()))
		}
	}
	add(l.Steps != nil, "%d tool and model calls", func() any { return *l.Steps })
	add(l.Tokens != nil, "%d tokens", func() any { return *l.Tokens })
	add(l.CostUSD != nil, "$%v", func() any { return *l.CostUSD })
	add(l.Duration != nil, "%v in all", func() any { return *l.Duration })
	add(l.Bulk != nil, "%d targets for one action", func() any { return *l.Bulk })
	return lines
}
