package policy

import (
	"cmp"
	"maps"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// source adds one file's entries to the policy. It keeps the first fault that it meets.
type source struct {
	*loader
	origin
	dir   string // "" for a preset
	pos   Pos
	fault error
}

func (s *source) fail(err error) { s.fault = cmp.Or(s.fault, err) }

func (s *source) add(doc *Document) error {
	s.addScope(&doc.Scope, &Block{})
	for i := range doc.Rules {
		s.addBlock(&doc.Rules[i])
	}
	for i := range doc.Roles {
		s.addRole(&doc.Roles[i])
	}
	for _, e := range doc.Evidence {
		s.addEvidence(e)
	}
	s.addCatalogue(doc)
	s.anchorSettings(&doc.Settings)
	if s.Otherwise == action.Deny {
		doc.Otherwise = action.Deny // no deny can be undone
	}
	merge(reflect.ValueOf(&s.Settings).Elem(), reflect.ValueOf(doc.Settings))
	return s.fault
}

// hostPath anchors the path of a file that Lidgate itself reads or runs.
func (s *source) hostPath(name string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(name, "~/") {
		return filepath.Join(home, name[2:])
	}
	if name == "" || filepath.IsAbs(name) || strings.HasPrefix(name, "${") {
		return name
	}
	return filepath.Join(s.dir, name)
}

// depend reads a file that the policy relies on, so that accepting the policy covers it.
func (s *source) depend(name string, pos Pos) string {
	name = s.hostPath(name)
	if _, err := s.bytes(Text{name, pos}); err != nil {
		s.fail(err)
	}
	return name
}

// pattern anchors the path of a file rule.
func (s *source) pattern(t Text) string {
	if t.Value == "" || !doublestar.ValidatePattern(t.Value) || strings.HasPrefix(t.Value, "~") && !isHome(t.Value) || strings.HasPrefix(t.Value, "$") {
		s.fail(t.Pos.errorf("%q is neither a path nor a glob", t.Value).hint("close each [ and {, and write the home folder as ~/"))
	}
	if isHome(t.Value) || path.IsAbs(t.Value) || filepath.IsAbs(t.Value) || s.Preset {
		return path.Clean(t.Value)
	}
	if s.Bundle.Portable {
		return path.Join(paths.Quote(s.display(s.dir)), t.Value)
	}
	return path.Join(paths.Quote(s.dir), t.Value)
}

func isHome(name string) bool { return name == "~" || strings.HasPrefix(name, "~/") }

func (s *source) roleNames(mentions []Text) []string {
	s.roles = append(s.roles, mentions...)
	return values(mentions)
}

func values(texts []Text) []string {
	var out []string
	for _, t := range texts {
		out = append(out, t.Value)
	}
	return out
}

func (s *source) addRole(role *Role) {
	s.roleNames(role.Delegates)
	if earlier := s.Roles[role.Name]; earlier != nil {
		if earlier.Pos.File == role.Pos.File {
			s.fail(role.Pos.errorf("the role %q is defined twice", role.Name).hint("the first is at %s", earlier.Pos))
		}
		role.Tools, role.Delegates = lowerCeiling(earlier.Tools, role.Tools), slices.Concat(earlier.Delegates, role.Delegates)
	}
	put(&s.Roles, role.Name, role)
}

// lowerCeiling returns the tools that two ceilings both list. A nil one lists all.
func lowerCeiling(a, b []string) []string {
	if a == nil {
		return b
	} else if b == nil {
		return a
	}
	return slices.DeleteFunc(append(append([]string{}, a...), b...), func(name string) bool { return !globCovered(a, name) || !globCovered(b, name) })
}

func (s *source) addScope(scope *Scope, block *Block) {
	roles := values(block.Role)
	f := &scope.Filesystem
	for _, list := range []struct {
		access action.Access
		paths  []Text
	}{
		{action.ReadOnly, f.ReadOnly}, {action.ReadWrite, f.ReadWrite}, {action.NoDelete, f.NoDelete}, {action.NoExec, f.NoExec},
		{action.Denied, f.Denied}, {action.Protected, f.Protected}, {action.Watched, f.Watched}, {action.System, f.System},
	} {
		for _, t := range list.paths {
			s.Files = append(s.Files, FileEntry{s.pattern(t), list.access, roles, t.Pos, s.origin})
		}
	}
	short := func(kind action.Kind, verdict action.Word, matches []Text) {
		for _, t := range matches {
			r := s.matcher(kind, t)
			r.Short = true
			s.addRule(r, Terms{Pos: t.Pos, Verdict: verdict}, block)
		}
	}
	short(action.HTTP, action.Allow, scope.Network.Allowed)
	short(action.HTTP, action.Deny, scope.Network.Denied)
	short(action.Exec, action.Allow, scope.Execution.Allowed)
	short(action.Exec, action.Deny, scope.Execution.Denied)
	for i, t := range scope.Network.CAFiles {
		scope.Network.CAFiles[i].Value = s.depend(t.Value, t.Pos)
	}
	for name, address := range scope.Network.Hosts {
		_, badName := action.CanonicalHost(name)
		if _, err := netip.ParseAddr(address.Value); err != nil || badName != nil {
			s.fail(address.Pos.errorf("hosts maps a host name to an IP address, not %q to %q", name, address.Value).hint("write it as api.test: 127.0.0.1"))
		}
	}
	if scope.Limits != (Limits{}) || scope.Network.RateLimit != nil || len(scope.Network.Hosts)+len(scope.Network.CAFiles)+len(scope.Execution.Env) > 0 {
		s.Scopes = append(s.Scopes, RoleScope{scope, roles})
	}
}

// matcher returns a rule that has only its subject.
func (s *source) matcher(kind action.Kind, t Text) *Rule {
	r := &Rule{Kind: kind, Text: t.Value}
	var err error
	switch kind {
	case action.Tool:
		r.Names = []string{t.Value}
	case action.HTTP:
		r.Endpoint, r.Text = s.endpoint(t), ExpandSet(t.Value)
	default:
		if r.Command, err = ParseCommand(t.Value, s.dir); err != nil {
			s.fail(t.Pos.errorf("bad command %q: %v", t.Value, err).hint(`write a program and then words, as in "git push --force|-f"`))
		}
	}
	return r
}

func (s *source) endpoint(t Text) *Endpoint {
	text, err := Expand(t.Value)
	var e *Endpoint
	if err == nil {
		e, err = ParseEndpoint(text)
	}
	if err != nil {
		s.fail(t.Pos.errorf("bad endpoint %q: %v", t.Value, err).hint(`write it as [METHODS ]host[:port][/path]; inside [ ], quote one that has a comma`))
	} else if IsMethod(t.Value) {
		s.fail(t.Pos.errorf("%q is a method with no host", t.Value).hint("inside [ ], quote an endpoint that has a comma"))
	}
	return e
}

func (s *source) addRule(r *Rule, terms Terms, block *Block) {
	r.Terms, r.At, r.Roles, r.origin = terms, terms.Pos.String(), values(block.Role), s.origin
	r.Owner, r.Reason = cmp.Or(r.Owner, block.Owner), cmp.Or(r.Reason, block.Reason)
	s.Rules = append(s.Rules, r)
}

func (s *source) addBlock(block *Block) {
	s.roleNames(block.Role)
	s.addScope(&block.Scope, block)
	for _, t := range block.Tools {
		r := &Rule{Kind: action.Tool, Names: t.Name, Servers: t.Server, Effect: t.Effect, DataAccess: t.DataAccess, Text: strings.Join(t.Name, ", ")}
		if len(t.Name) == 0 {
			if r.Text = "any tool with effect " + string(t.Effect); t.Effect == "" {
				s.fail(t.Pos.errorf("a tool rule needs a name or an effect").hint(`name: "*" matches every tool`))
			}
		}
		for _, name := range t.Name {
			if name != strings.TrimSpace(name) || action.Printable(name) != name || strings.Contains(name, ", ") {
				s.fail(t.Pos.errorf("no tool can be named %q", name).hint("write several names as a list, [a, b], with no stray space or hidden character"))
			}
		}
		for i := range r.DataAccess {
			r.DataAccess[i].Text = cmp.Or(r.DataAccess[i].Text, t.Text)
			for j, operation := range r.DataAccess[i].Operations {
				r.DataAccess[i].Operations[j] = strings.ToLower(operation)
			}
		}
		s.addRule(r, t.Terms, block)
	}
	for _, m := range block.Endpoints {
		for _, t := range m.Match {
			r := s.matcher(action.HTTP, t)
			for _, program := range m.Programs {
				r.Programs = append(r.Programs, filepath.ToSlash(s.program([]string{program})[0]))
			}
			s.addRule(r, m.Terms, block)
		}
	}
	for _, m := range block.Commands {
		if m.Programs != nil {
			s.fail(m.Pos.errorf("programs is for endpoint rules").hint("a command's match starts with its program"))
		}
		for _, t := range m.Match {
			s.addRule(s.matcher(action.Exec, t), m.Terms, block)
		}
	}
}

func (s *source) addEvidence(e *Evidence) {
	roles := s.roleNames(e.Role)
	for kind, matches := range map[action.Kind][]Text{action.Tool: e.Unlocks.Tool, action.HTTP: e.Unlocks.Endpoint, action.Exec: e.Unlocks.Command} {
		for _, t := range matches {
			r := s.matcher(kind, t)
			r.Terms, r.At, r.Roles = Terms{Pos: e.Pos, Verdict: action.Allow, When: e.Unlocks.When}, e.Pos.String(), roles
			r.unlocks = true
			e.rules = append(e.rules, r)
		}
	}
	s.Evidence = append(s.Evidence, e)
}

// Subjects returns what the evidence can unlock, as rules.
func (e *Evidence) Subjects() []*Rule { return e.rules }

// Expressions returns every expression of the evidence rule.
func (e *Evidence) Expressions() []*Expr {
	var all []*Expr
	for _, c := range e.Checks {
		all = append(all, c.Expect)
	}
	for _, f := range e.Facts {
		all = slices.AppendSeq(all, maps.Values(f.Bind))
	}
	return append(all, e.Unlocks.When)
}

// Uses reports whether a check, a binding or a query mentions a variable.
func (e *Evidence) Uses(variable string) bool {
	for _, f := range e.Facts {
		if strings.Contains(f.Query, variable+".") {
			return true
		}
	}
	return slices.ContainsFunc(e.Expressions(), func(x *Expr) bool { return x.Uses(variable) })
}

func (s *source) addCatalogue(doc *Document) {
	for _, name := range slices.Sorted(maps.Keys(doc.Tools)) {
		d := doc.Tools[name]
		if d.SQL != nil && strings.ContainsAny(d.SQL.Schema, `./\`) {
			d.SQL.Schema = s.depend(d.SQL.Schema, d.Pos)
		}
		s.Tools = append(s.Tools, Described{Description: d, Name: name, origin: s.origin})
	}
	for _, name := range slices.Sorted(maps.Keys(doc.Endpoints)) {
		d := doc.Endpoints[name]
		s.Endpoints = append(s.Endpoints, Described{Description: d, Name: name, Endpoint: s.endpoint(Text{name, d.Pos}), origin: s.origin})
	}
	for _, name := range slices.Sorted(maps.Keys(doc.Paths)) {
		s.Paths = append(s.Paths, LabelledPath{doc.Paths[name], s.pattern(Text{name, doc.Paths[name].Pos})})
	}
}

// program anchors a command's program if that is a path.
func (s *source) program(argv []string) []string {
	if len(argv) > 0 && strings.ContainsAny(argv[0], `/\`) {
		argv[0] = s.hostPath(argv[0])
	}
	return argv
}

// hostProgram notes a command that runs outside the sandbox.
func (s *source) hostProgram(argv []string) {
	if len(argv) > 0 {
		s.HostPrograms = append(s.HostPrograms, s.program(argv))
	}
}

// anchorSettings makes the paths in the settings absolute, and parses their endpoints.
func (s *source) anchorSettings(set *Settings) {
	for name, src := range set.Sources {
		if file, ok := strings.CutPrefix(src.SQL, "sqlite:"); ok {
			src.SQL = "sqlite:" + s.hostPath(strings.TrimPrefix(file, "//"))
		}
		s.hostProgram(src.Command)
		set.Sources[name] = src
	}
	for _, name := range slices.Sorted(maps.Keys(set.Servers)) {
		server := set.Servers[name]
		if (server.URL == "") == (len(server.Command) == 0) {
			s.fail(s.pos.errorf("the server %q needs exactly one of command and url", name).hint("write command: [program, arg] or url: https://…"))
		}
		if strings.ContainsAny(server.Policy, `./\`) {
			server.Policy = s.hostPath(server.Policy)
			s.include(server.Policy)
		}
		s.hostProgram(server.Command)
		set.Servers[name] = server
	}
	for name, secret := range set.Secrets {
		secret.File, secret.Dir = s.hostPath(secret.File), s.Dir
		s.hostProgram(secret.Command)
		set.Secrets[name] = secret
		if len(secret.Endpoints) == 0 {
			s.fail(s.pos.errorf("the secret %q has no endpoints", name).hint("list where it may be sent"))
		}
		var endpoints []*Endpoint
		for i, text := range secret.Endpoints {
			endpoints, secret.Endpoints[i] = append(endpoints, s.endpoint(Text{text, s.pos})), ExpandSet(text)
		}
		put(&s.secrets, name, endpoints)
	}
	for text := range set.Providers {
		put(&s.providers, text, s.endpoint(Text{text, s.pos}))
	}
	for i, name := range set.Tests {
		set.Tests[i] = s.hostPath(name)
	}
}

// include loads a server's own policy, so that its faults show now and acceptance covers its files.
func (s *source) include(name string) {
	if _, seen := s.Bundle.Files[name]; seen {
		return
	}
	s.depend(name, s.pos)
	if s.fault != nil {
		return
	}
	inner, err := load(Bundle{Root: name}, func(file string) ([]byte, error) {
		if file == s.Bundle.Root {
			return []byte("{}"), nil // it may extend this policy, which is being loaded
		}
		return s.read(file)
	})
	if err != nil {
		s.fail(err)
		return
	}
	for _, file := range slices.Sorted(maps.Keys(inner.Bundle.Files)) {
		s.depend(file, s.pos)
	}
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}
