package gate

import (
	"cmp"
	"os"
	"slices"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/flow"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// guardFlow notes the labels that the action brings, and asks about one that untrusted content may have caused.
func (d *decision) guardFlow() error {
	if d.inspected() {
		return nil
	}
	d.collectLabels()
	act := flow.Act{Effect: d.main.Effect, Aimed: len(d.about.Targets) > 0, Targets: d.v.Touches.Targets, Public: d.about.Public, Named: d.names}
	d.addRequests(&act)
	isModel := d.about.Model || d.kind == action.HTTP && d.rules.Provider(d.main.URL.Host, d.main.URL.Port) != nil
	if act.Effect == action.Reads || isModel && act.Effect != action.Deletes || d.kind == action.Exec && d.act.Process != nil {
		return nil
	}
	// A side effect reads the labels afresh, since another door may have just added one.
	view := d.store.View(d.ctx)
	labels, err := flow.Read(view, sessions(&d.who))
	if _, tainted := labels[action.Untrusted]; err != nil || !tainted {
		return err
	}
	// One action may both read a private file and send it.
	if read, ok := d.labels[action.Private]; ok && len(d.touched) > 0 {
		labels[action.Private] = read
	}
	if err := d.describeAct(&act); err != nil {
		return err
	}
	why, err := flow.Check(view, sessions(&d.who), d.rules.Flow.TrustedTargets, labels, act)
	if why != "" {
		d.asks = append(d.asks, finding{reason: why, at: "the flow guard", cause: byFlow})
	}
	return err
}

// describeAct fills in where the action goes, and the text that may hold links.
func (d *decision) describeAct(act *flow.Act) error {
	act.Text = d.vars.Args
	switch d.kind {
	case action.Connect:
		act.Place = d.main.URL.Authority()
	case action.Shell, action.Exec:
		act.Text = d.act.Target()
	case action.HTTP:
		act.Place = d.main.URL.Authority() + d.main.URL.Path
		if body := d.act.Body; body != nil && body.Unread {
			return &needs{Body: true}
		}
		if d.readBody() != nil && d.act.Body != nil {
			act.Text = string(d.act.Body.Data)
		} else {
			act.Text = d.vars.Args
		}
	}
	return nil
}

// addRequests counts the requests that a tool is told to make. One that sends or deletes does so
// whatever the tool is called.
func (d *decision) addRequests(act *flow.Act) {
	act.Targets = slices.Clip(act.Targets)
	for _, p := range d.parts {
		if p.Kind != action.HTTP {
			continue
		}
		about := d.rules.Endpoint(p.Method, &p.URL)
		act.Aimed, act.Public = true, act.Public || about.Public
		act.Targets = append(act.Targets, p.URL.String())
		if effect := cmp.Or(about.Effect, p.Effect); effect.Graver(act.Effect) {
			act.Effect = effect
		}
	}
}

// collectLabels finds the labels of the tool, the endpoints and the paths that are read.
func (d *decision) collectLabels() {
	d.bring(d.about.Labels, d.act.Target())
	for _, p := range d.parts {
		if p.Kind == action.HTTP {
			d.bring(d.rules.Endpoint(p.Method, &p.URL).Labels, p.String())
		}
	}
	if len(d.touched) == 0 || len(d.rules.Paths) == 0 {
		return
	}
	labelled := d.files(d.rules, d.seats[0].View, d.who.Place).labelled()
	for _, t := range d.touched {
		if t.op != action.Read {
			continue
		}
		whole := t.tree || t.only != "" || t.byTool && d.act.Links == nil && isFolder(t.path)
		for _, l := range labelled {
			reads := func(path string) bool { return l.Covers(path) || l.Below(path, whole) }
			if t.unknown || reads(t.path) || slices.ContainsFunc(t.real, reads) || t.root != "" && reads(t.root) {
				d.bring(l.labels, t.path)
			}
		}
	}
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

type labelledPattern struct {
	paths.Pattern
	labels []string
}

// labelledPatterns returns the catalogue's paths, as written and where their links lead.
func labelledPatterns(p *policy.Policy, place action.Place) (all []labelledPattern) {
	for _, labelled := range p.Paths {
		for _, rule := range paths.WithLinks([]action.FileRule{{Path: labelled.Pattern(place)}}) {
			all = append(all, labelledPattern{paths.Compile(rule.Path), labelled.Labels})
		}
	}
	return all
}

// bring notes labels that the session does not have yet, and the read that brings them.
func (d *decision) bring(labels []string, read string) {
	for _, label := range labels {
		if _, has := d.session.labels[label]; has && len(d.who.Chain) == 0 || d.labels[label] != "" {
			continue
		}
		if d.labels == nil {
			d.labels = flow.Labels{}
		}
		d.labels[label] = action.Clip(d.rules.maskText(read, new(bool)), 200)
	}
}

// labelReadablePaths counts each labelled path that the sandbox can read as read.
func (d *decision) labelReadablePaths() {
	for _, labelled := range d.rules.Paths {
		if d.canRead(labelled) {
			d.bring(labelled.Labels, labelled.Pattern(d.who.Place))
		}
	}
}

func (d *decision) canRead(labelled policy.LabelledPath) bool {
	files := d.files(d.rules, d.seats[0].View, d.who.Place)
	base, _ := paths.Split(labelled.Pattern(d.who.Place))
	return d.options.Monitor || files.table().Lookup(base).Read || files.table().Lookup(paths.Real(base)).Read ||
		slices.ContainsFunc(files.rules, func(rule action.FileRule) bool {
			granted, _ := paths.Split(rule.Path)
			return rule.Access != action.System && paths.Within(granted, base) && files.table().Lookup(granted).Read
		})
}
