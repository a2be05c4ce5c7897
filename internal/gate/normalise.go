package gate

import (
	"cmp"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/flow"
	"github.com/lidgate/lidgate/internal/policy"
)

// maxName bounds a tool's or a server's name.
const maxName = 512

// normalise turns the action into canonical values. What cannot be read is refused.
func (d *decision) normalise() (err error) {
	a := &d.act
	if d.kind, err = a.Kind(); err != nil {
		return refuse("", "%v", err)
	}
	if a.Refused != "" {
		return refuse("", "%s", a.Refused)
	}
	if !filepath.IsAbs(a.Dir) {
		a.Dir = filepath.Join(d.who.Place.Workspace, a.Dir)
	}
	switch d.main.Kind = d.kind; d.kind {
	case action.Tool:
		err = d.normaliseTool()
	case action.HTTP:
		err = d.normaliseRequest()
	case action.Connect:
		err = d.normaliseConnection()
	}
	d.v.Effect, d.v.Risk = d.main.Effect, cmp.Or(d.about.Risk, action.L1)
	return err
}

func (d *decision) normaliseTool() (err error) {
	a := &d.act
	if len(a.Tool) > maxName || len(a.Server) > maxName {
		return refuse("", "a tool's name is at most %d bytes", maxName)
	}
	if a.Tool != strings.TrimSpace(a.Tool) || action.Printable(a.Tool) != a.Tool {
		return refuse("", "the tool's name %q has spaces around it or characters that do not show", a.Tool)
	}
	d.about = d.rules.Tool(a.Tool)
	d.main.Tool, d.main.Server, d.main.Effect = a.Tool, a.Server, cmp.Or(d.about.Effect, action.Writes)
	if d.vars.Args, err = action.DecodeObject(a.Args); err != nil {
		return refuse("", "the arguments cannot be judged: %v", err)
	}
	if len(a.Args) == 0 || string(a.Args) == "null" {
		a.Args = []byte("{}")
	}
	d.v.Args = a.Args
	return nil
}

func (d *decision) normaliseRequest() (err error) {
	method, raw, _ := strings.Cut(strings.TrimSpace(d.act.HTTP), " ")
	if d.main, err = requestPart(strings.ToUpper(method), strings.TrimSpace(raw)); err != nil {
		return err
	}
	d.act.HTTP = d.main.Method + " " + d.main.URL.String()
	d.about = d.rules.Endpoint(d.main.Method, &d.main.URL)
	d.main.Effect = cmp.Or(d.about.Effect, d.main.Effect)
	if body := d.act.Body; body != nil && body.Stream && d.main.Effect == action.Reads {
		d.main.Effect = cmp.Or(d.about.Effect, action.Sends) // an upgrade carries anything
	}
	return d.nameProgram()
}

// requestPart takes a request's effect from its method.
func requestPart(method, raw string) (policy.Part, error) {
	if !policy.IsMethod(method) || raw == "" {
		return policy.Part{}, refuse("", "write a request as METHOD URL")
	}
	u, err := action.ParseURL(raw)
	if err != nil {
		return policy.Part{}, refuse("", "%v", err)
	}
	p := policy.Part{Kind: action.HTTP, Method: method, URL: u, Effect: action.Sends}
	switch method {
	case "GET", "HEAD", "OPTIONS":
		p.Effect = action.Reads
	case "DELETE":
		p.Effect = action.Deletes
	}
	return p, nil
}

func (d *decision) normaliseConnection() error {
	host, port, err := action.ParseAddress(d.act.Connect)
	if err != nil {
		return refuse("", "%v", err)
	}
	d.main.URL = action.URL{Scheme: "https", Host: host, Port: port, Path: "/"}
	d.act.Connect = action.JoinAddress(host, port)
	d.about = d.rules.Endpoint("CONNECT", &d.main.URL)
	d.main.Effect = cmp.Or(d.about.Effect, action.Sends)
	return d.nameProgram()
}

// nameProgram notes which program opened a connection.
func (d *decision) nameProgram() error {
	d.main.Program = d.act.Program
	if p := d.act.Process; p != nil {
		d.main.Names = append(slices.Clip(p.Names), p.Serves)
	} else if d.act.Program != "" {
		d.main.Names = d.trustedNames(d.act.Program)
	}
	return nil
}

// rewrite applies every rewrite that matches the call as it was made. From here on there is only
// the final action.
func (d *decision) rewrite() error {
	if d.kind != action.Tool {
		return nil
	}
	var rewrites []*policy.Rule
	for _, s := range d.seats {
		for _, r := range s.Named(&d.main) {
			if err := d.checkSpelling(r); err != nil {
				return err
			}
			if r.Rewrite != nil {
				rewrites = append(rewrites, r)
			}
		}
	}
	if len(rewrites) == 0 {
		return nil
	}
	// A rewrite's condition sees the call as it was made, parts and all.
	before := *d
	before.vars.Touches, before.v.Explain = &before.v.Touches, nil
	if slices.ContainsFunc(rewrites, func(r *policy.Rule) bool { return r.When != nil || r.Effect != "" }) {
		if err := before.expand(); err != nil {
			return err
		}
	} else {
		before.v.Touches.Targets = flow.Targets(d.vars.Args, d.about.Targets)
	}
	return d.applyRewrites(rewrites, &before)
}

func (d *decision) applyRewrites(rewrites []*policy.Rule, before *decision) (err error) {
	final, setBy := maps.Clone(d.vars.Args), map[string]*policy.Rule{}
	for _, r := range rewrites {
		holds, err := r.When.Holds(&before.vars)
		if err != nil {
			return refuse(r.At, "the condition %q failed: %v", r.When.Text, err)
		}
		if !holds || r.Effect != "" && r.Effect != before.main.Effect {
			continue
		}
		d.grants = append(d.grants, r)
		for _, name := range slices.Sorted(maps.Keys(r.Rewrite.Args)) {
			value, err := r.Rewrite.Args[name].Value(&before.vars)
			if err != nil {
				return refuse(r.At, "rewriting the argument %q failed: %v", name, err)
			}
			if other := setBy[name]; other != nil && !reflect.DeepEqual(final[name], value) {
				return refuse(r.At, "this rule and %s rewrite the argument %q differently", other.At, name)
			}
			final[name], setBy[name] = value, r
		}
	}
	if reflect.DeepEqual(final, d.vars.Args) {
		return nil
	}
	return d.setArgs(final)
}

func (d *decision) setArgs(args map[string]any) (err error) {
	d.vars.Args, d.changed = args, true
	d.act.Args, err = action.Encode(args)
	d.v.Args = d.act.Args
	return err
}

// checkSpelling refuses an argument that a rule names in another letter case. The rule would not
// see it, and yet many tools would.
func (d *decision) checkSpelling(r *policy.Rule) error {
	if r.Rewrite != nil {
		if err := misspelt(d.vars.Args, slices.Collect(maps.Keys(r.Rewrite.Args)), r.At); err != nil {
			return err
		}
	}
	return checkFields(d.vars.Args, "args", r.When, r.At)
}

func checkFields(object map[string]any, name string, e *policy.Expr, at string) error {
	fields := e.Fields(name)
	for _, field := range fields {
		if inner, ok := object[field].(map[string]any); ok {
			if err := checkFields(inner, name+"."+field, e, at); err != nil {
				return err
			}
		}
	}
	return misspelt(object, fields, at)
}

func misspelt(object map[string]any, names []string, at string) error {
	for _, name := range names {
		if _, exact := object[name]; exact {
			continue
		}
		for key := range object {
			if action.FoldCase(key) == action.FoldCase(name) {
				return refuse(at, "spell the argument %q as %q", key, name)
			}
		}
	}
	return nil
}
