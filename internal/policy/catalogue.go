package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// SSHAgent is the name of the secret that stands for the user's ssh agent.
const SSHAgent = "ssh_agent"

func (p *Policy) indexTools() {
	for i := range p.Tools {
		if t := &p.Tools[i]; IsGlob(t.Name) {
			p.globTools = append(p.globTools, t)
		} else {
			put(&p.exactTools, t.Name, append(p.exactTools[t.Name], t))
		}
	}
}

// Tool returns what the catalogue says of a tool. The caller must not change it.
func (p *Policy) Tool(name string) *Description {
	found := make([]*Described, 0, 4)
	for _, t := range p.globTools {
		if Match(t.Name, name) {
			found = append(found, t)
		}
	}
	if found = append(found, p.exactTools[name]...); len(found) == 1 {
		return &found[0].Description
	}
	d := &Description{}
	for _, t := range found {
		d.join(&t.Description)
	}
	return d
}

// Endpoint returns what the catalogue says of a request. What lowers the guard must match exactly.
func (p *Policy) Endpoint(method string, u *action.URL) *Description {
	d := &Description{}
	for _, e := range p.Endpoints {
		lowers := e.Model || e.Effect == action.Reads || len(e.Vouches) > 0
		if e.Endpoint.Matches(method, u) || !lowers && e.Endpoint.MayMatch(method, u) {
			d.join(&e.Description)
		}
	}
	return d
}

// join adds a later entry to d. Lists add up and the higher risk stands, so no entry undoes another.
func (d *Description) join(later *Description) {
	d.Pos, d.Effect, d.Risk = later.Pos, cmp.Or(later.Effect, d.Effect), max(d.Risk, later.Risk)
	d.Public, d.Model = d.Public || later.Public, d.Model || later.Model
	d.Dir, d.Shell, d.SQL = cmp.Or(later.Dir, d.Dir), cmp.Or(later.Shell, d.Shell), cmp.Or(later.SQL, d.SQL)
	for into, from := range map[*[]string][]string{
		&d.Labels: later.Labels, &d.Targets: later.Targets, &d.Vouches: later.Vouches, &d.Args: later.Args,
		&d.Path: later.Path, &d.Reads: later.Reads, &d.Deletes: later.Deletes, &d.URL: later.URL,
	} {
		for _, name := range from {
			if !slices.Contains(*into, name) {
				*into = append(*into, name)
			}
		}
	}
}

// Pattern returns the entry's path as it stands in a place.
func (l LabelledPath) Pattern(place action.Place) string { return resolve(l.Path, place) }

// Covers reports whether reading path, which may be a folder, reads something with these labels.
func (l LabelledPath) Covers(path string, place action.Place) bool {
	base, _ := paths.Split(l.Pattern(place))
	return paths.Compile(l.Pattern(place)).Covers(path) || paths.Within(base, path)
}

// HasLabels reports whether anything in the catalogue carries this label.
func (p *Policy) HasLabels(label string) bool {
	has := func(d Described) bool { return slices.Contains(d.Labels, label) }
	return slices.ContainsFunc(p.Tools, has) || slices.ContainsFunc(p.Endpoints, has) ||
		slices.ContainsFunc(p.Paths, func(l LabelledPath) bool { return slices.Contains(l.Labels, label) })
}

// SecretsFor returns the names of the secrets that have an endpoint for which match holds.
func (p *Policy) SecretsFor(match func(*Endpoint) bool) []string {
	var names []string
	for name, endpoints := range p.secrets {
		if slices.ContainsFunc(endpoints, match) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Provider returns what the policy says of the model provider at a host and port, or nil.
func (p *Policy) Provider(host string, port uint16) *Provider {
	if len(p.providers) == 0 {
		return nil
	}
	for _, text := range slices.Sorted(maps.Keys(p.providers)) {
		if p.providers[text].Reaches(host, port) {
			provider := p.Providers[text]
			return &provider
		}
	}
	return nil
}

// Model returns the entry for a model: its own, or that of the longest glob that matches it.
func (p *Policy) Model(name string) Model {
	best := ""
	for glob := range p.Models {
		if glob == name {
			return p.Models[glob]
		}
		if Match(glob, name) && (len(glob) > len(best) || len(glob) == len(best) && glob < best) {
			best = glob
		}
	}
	return p.Models[best]
}
