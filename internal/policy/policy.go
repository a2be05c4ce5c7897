// Package policy turns YAML into indexed rules, and judges the parts of an action by them.
// Judging does no I/O, and does not depend on the order of the rules.
package policy

import (
	"slices"
	"strings"
	"sync"

	"github.com/lidgate/lidgate/internal/action"
)

// Policy is a file and all that it extends. It does not change once loaded.
type Policy struct {
	Settings
	// Version is a digest of every file that was read.
	Version string
	Bundle  Bundle
	// Dir is the policy's folder, or "" for a preset.
	Dir string
	// Documents are the files of the bundle that hold rules, as opposed to schemas and certificates.
	Documents []string
	// HostPrograms are the commands that the policy runs outside the sandbox.
	HostPrograms [][]string

	Rules    []*Rule
	Files    []FileEntry
	Scopes   []RoleScope
	Roles    map[string]*Role
	Evidence []*Evidence

	Tools     []Described
	Endpoints []Described
	Paths     []LabelledPath

	toolIndex, endpointIndex index

	roleNames     []string
	roleNamesOnce sync.Once
	secrets       map[string][]*Endpoint
	providers     map[string]*Endpoint
	views         sync.Map
}

// Rule is one entry that matches tools, endpoints or commands, and names a verdict.
type Rule struct {
	Terms
	// Kind is action.Tool, action.HTTP or action.Exec.
	Kind action.Kind
	// Roles is empty when the rule is for everyone.
	Roles []string
	// Text is what the rule matches, as it was written.
	Text string
	// At is Pos as verdicts cite it.
	At string
	// Short is set for an entry of a short form, which has no room for terms.
	Short bool

	Names, Servers []string
	Effect         action.Effect
	DataAccess     []DataAccess
	Endpoint       *Endpoint
	Programs       []string
	Command        *Command

	origin
	// unlocks is set on a subject of an evidence rule.
	unlocks bool
	// ceiling, if not nil, lists the tools that a delegated grant can cover.
	ceiling []string
}

// origin says which file an entry came from.
type origin struct {
	// Preset is set for an entry that Lidgate ships.
	Preset bool
	// order counts the files as they were loaded: one that extends another comes after it.
	order int
}

// FileEntry is one path of a filesystem section. Path is absolute, starts with "~", or is relative
// to the workspace.
type FileEntry struct {
	Path   string
	Access action.Access
	Roles  []string
	Pos    Pos
	origin
}

// RoleScope is a Scope and the roles that it is for.
type RoleScope struct {
	*Scope
	Roles []string
}

// Described is an entry of the tools or endpoints catalogue.
type Described struct {
	Description
	// Name is the entry's key.
	Name     string
	Endpoint *Endpoint
	origin
	// loose marks the copy of an entry that a request matches only as some servers would read it.
	loose bool
}

// LabelledPath is an entry of the paths catalogue, with its path in FileEntry's form.
type LabelledPath struct {
	PathLabels
	Path string
}

// Grants reports whether the rule lets an action run, with a person's approval if need be.
func (r *Rule) Grants() bool { return r.Verdict != action.Deny }

// Broad reports whether the rule matches anything of its kind.
func (r *Rule) Broad() bool {
	switch r.Kind {
	case action.Exec:
		return r.Command.Any()
	case action.HTTP:
		return r.Endpoint.Host == "*"
	}
	return r.Effect == "" && MatchAny(r.Names, "\x01")
}

// Covers reports whether r is certain to match all that other matches, whoever asks.
func (r *Rule) Covers(other *Rule) bool {
	if r.Kind != other.Kind || r.When != nil && (other.When == nil || r.When.Text != other.When.Text) || !globsCover(r.Roles, other.Roles) {
		return false
	}
	switch r.Kind {
	case action.Exec:
		return r.Command.covers(other.Command, severity(r.Verdict) == 1) && (r.Command.Any() || !other.Command.Any())
	case action.HTTP:
		return r.Endpoint.Covers(other.Endpoint) && globsCover(r.Programs, other.Programs)
	}
	return len(r.DataAccess) == 0 && (r.Effect == "" || r.Effect == other.Effect) &&
		globsCover(r.Names, other.Names) && globsCover(r.Servers, other.Servers)
}

// globsCover compares two lists of globs, of which an empty one matches anything.
func globsCover(outer, inner []string) bool {
	for _, name := range inner {
		if len(outer) > 0 && !globCovered(outer, name) {
			return false
		}
	}
	return len(outer) == 0 || len(inner) > 0
}

// globCovered reports whether one of the globs matches all that inner, a name or a glob, does.
func globCovered(globs []string, inner string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		// Only a * can stand for another wildcard.
		return glob == inner || Match(glob, inner) && (!IsGlob(inner) || !strings.ContainsAny(glob, `?[\`) && !strings.ContainsAny(inner, `[\`) || glob == "*")
	})
}
