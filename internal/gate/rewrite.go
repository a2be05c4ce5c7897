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

// rewrite applies every rewrite that matches the call as it was made. From here on there is only
// the final action.
func (d *decision) rewrite() (err error) {
	if d.kind != action.Tool {
		return nil
	}
	defer func() {
		if err != nil {
			_ = d.expand() // only to say what the refused call touches
		}
	}()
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
	if err := d.rewriteBy(rewrites); err != nil {
		return err
	}
	return d.anchorPaths()
}

// anchorPaths makes the relative paths of a call to an MCP server absolute. The server would start
// them from a folder of its own, and so open another file than the one that was judged.
func (d *decision) anchorPaths() error {
	if d.act.Server == "" || d.about.Dir != "" {
		return nil
	}
	args, moved := d.vars.Args, false
	for _, name := range slices.Concat(d.about.Path, d.about.Reads, d.about.Deletes) {
		args = replaceTexts(args, name, func(path string) string {
			if filepath.IsAbs(path) {
				return path
			}
			moved = true
			return d.absolute(path, d.act.Dir)
		}).(map[string]any)
	}
	if !moved {
		return nil
	}
	return d.setArgs(args)
}

// replaceTexts returns a copy of value with change applied to the strings that flow.Lookup finds at name.
func replaceTexts(value any, name string, change func(string) string) any {
	switch v := value.(type) {
	case string:
		if name == "" {
			return change(v)
		}
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = replaceTexts(item, name, change)
		}
		return list
	case map[string]any:
		object := maps.Clone(v)
		for key, item := range v {
			if rest, ok := strings.CutPrefix(action.FoldCase(name)+".", action.FoldCase(key)+"."); ok {
				object[key] = replaceTexts(item, strings.TrimSuffix(rest, "."), change)
			}
		}
		return object
	}
	return value
}

func (d *decision) rewriteBy(rewrites []*policy.Rule) error {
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
	if fields := r.When.Fields(policy.Item); len(fields) > 0 && r.When.Uses("args") {
		if err := checkItems(d.vars.Args, false, fields, r.At); err != nil {
			return err
		}
	}
	return checkFields(d.vars.Args, "args", r.When, r.At)
}

// checkItems checks the spelling of each object that lies within a list.
func checkItems(value any, inList bool, fields []string, at string) (err error) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			err = cmp.Or(err, checkItems(item, true, fields, at))
		}
	case map[string]any:
		if inList {
			err = misspelt(v, fields, at)
		}
		for _, item := range v {
			err = cmp.Or(err, checkItems(item, inList, fields, at))
		}
	}
	return err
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
