package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
)

// SSHAgent is the name of the secret that stands for the user's ssh agent.
const SSHAgent = "ssh_agent"

func (p *Policy) indexCatalogue() {
	for n := range p.Tools {
		p.toolIndex.add(n, keys{names: []string{p.Tools[n].Name}})
	}
	for n := range p.Endpoints {
		p.endpointIndex.add(n, p.Endpoints[n].Endpoint.keys())
	}
}

// Tool returns what the catalogue says of a tool. The caller must not change it.
func (p *Policy) Tool(name string) *Description {
	found := make([]*Described, 0, 4)
	for _, n := range p.toolIndex.find(keys{names: []string{name}}) {
		if t := &p.Tools[n]; Match(t.Name, name) {
			found = append(found, t)
		}
	}
	// The later entry says which argument is the shell line or the statement, and an exact name is the latest.
	slices.SortStableFunc(found, func(a, b *Described) int { return count(a.Name == name) - count(b.Name == name) })
	return joined(found)
}

// Endpoint returns what the catalogue says of a request. The caller must not change it.
func (p *Policy) Endpoint(method string, u *action.URL) *Description {
	found := make([]*Described, 0, 4)
	for _, n := range p.endpointIndex.find(urlKeys(u.Host, u.Path)) {
		e := &p.Endpoints[n]
		if e.Endpoint.Matches(method, u) {
			found = append(found, e)
		} else if e.Endpoint.MayMatch(method, u) {
			// What lowers the guard must match exactly.
			guards := *e
			if guards.Model, guards.Vouches, guards.loose = false, nil, true; guards.Effect == action.Reads {
				guards.Effect = ""
			}
			found = append(found, &guards)
		}
	}
	return joined(found)
}

// EndpointsMeeting returns the catalogue's entries whose host is within e's, or has e's within it.
func (p *Policy) EndpointsMeeting(e *Endpoint) (found []*Described) {
	near := slices.Clone(p.endpointIndex.find(hostKeys(e.Host)))
	if _, tail := affixes(e.Host); e.Wild() {
		for n := range p.Endpoints {
			if strings.HasSuffix(p.Endpoints[n].Endpoint.Host, tail) {
				near = append(near, n)
			}
		}
	}
	slices.Sort(near)
	for _, n := range slices.Compact(near) {
		if d := &p.Endpoints[n]; e.Reaches(d.Endpoint.Host, d.Endpoint.Port) || d.Endpoint.Reaches(e.Host, e.Port) {
			found = append(found, d)
		}
	}
	return found
}

// joined adds up the entries for one thing. Its effect is that of the narrowest, or else the gravest.
func joined(entries []*Described) *Description {
	if len(entries) == 1 {
		return &entries[0].Description
	}
	d := &Description{}
	for _, e := range entries {
		d.join(&e.Description)
		if e.Effect.Graver(d.Effect) && !slices.ContainsFunc(entries, e.yieldsTo) {
			d.Effect = e.Effect
		}
	}
	return d
}

// yieldsTo reports whether other gives an effect to only some of what d names, or to the same in a later file.
func (d *Described) yieldsTo(other *Described) bool {
	return other.Effect != "" && !other.loose && d.covers(other) && (!other.covers(d) || other.order > d.order)
}

func (d *Described) covers(other *Described) bool {
	if d.Endpoint != nil {
		return d.Endpoint.Covers(other.Endpoint)
	}
	return globCovered([]string{d.Name}, other.Name)
}

// join adds a later entry to d. Lists add up and the higher risk stands, so no entry undoes another.
func (d *Description) join(later *Description) {
	d.Pos, d.Risk = later.Pos, max(d.Risk, later.Risk)
	d.Public, d.Model = d.Public || later.Public, d.Model || later.Model
	d.Dir, d.Shell, d.SQL = cmp.Or(later.Dir, d.Dir), cmp.Or(later.Shell, d.Shell), cmp.Or(later.SQL, d.SQL)
	for i, into := range d.lists() {
		for _, name := range *later.lists()[i] {
			if !slices.Contains(*into, name) {
				*into = append(*into, name)
			}
		}
	}
}

func (d *Description) lists() [8]*[]string {
	return [...]*[]string{&d.Labels, &d.Targets, &d.Vouches, &d.Args, &d.Path, &d.Reads, &d.Deletes, &d.URL}
}

// Pattern returns the entry's path as it stands in a place.
func (l LabelledPath) Pattern(place action.Place) string { return resolve(l.Path, place) }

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
