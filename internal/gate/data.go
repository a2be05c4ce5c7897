package gate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/data"
	"github.com/lidgate/lidgate/internal/policy"
)

// statement returns the tool's SQL argument.
func (d *decision) statement() (string, error) {
	name, at := d.about.SQL.Arg, d.about.Pos.String()
	if err := misspelt(d.vars.Args, []string{name}, at); err != nil {
		return "", err
	}
	text, ok := d.vars.Args[name].(string)
	if !ok {
		return "", refuse(at, "the argument %q must be one SQL statement, as text", name)
	}
	return text, nil
}

// expandData finds the tables and columns that a call touches, before any rule is tried.
func (d *decision) expandData() error {
	if d.main.SQL = d.about.SQL != nil; d.main.SQL {
		return d.expandSQL()
	}
	if d.anyRule(func(r *policy.Rule) bool { return len(r.DataAccess) > 0 || r.When.Uses("touches") }) {
		d.v.Touches.Tables, d.v.Touches.Columns, _ = data.Arguments(d.vars.Args, nil)
	}
	return nil
}

// expandSQL also takes the action's effect from the statement.
func (d *decision) expandSQL() error {
	text, err := d.statement()
	if err != nil {
		return err
	}
	j := data.Statement(d.ctx, d.rules.databases[d.about.SQL], text, nil, 0)
	d.v.Touches.Tables, d.v.Touches.Columns, d.v.Touches.Written = j.Tables, j.Columns, j.Written
	if d.main.Effect = cmp.Or(j.Effect, action.Writes); j.Bulk {
		d.bulk, d.v.Risk = "the statement is bulk destruction", max(d.v.Risk, action.L3)
	}
	return nil
}

// hasDataAccess reports whether any rule for the tool has data_access.
func (d *decision) hasDataAccess() bool {
	return d.main.Kind == action.Tool && d.anyRule(func(r *policy.Rule) bool { return len(r.DataAccess) > 0 })
}

// anyRule reports whether test holds for some rule that names the tool.
func (d *decision) anyRule(test func(*policy.Rule) bool) bool {
	return slices.ContainsFunc(d.seats, func(s seat) bool { return s.AnyNamed(&d.main, test) })
}

// anyTable is what the matched rules without data_access grant. That is to select, unless a person
// or evidence stands between, or a rule names the effect of a write.
func anyTable(matched []*policy.Rule) action.DataAccess {
	grant := data.AnyTable()
	if len(matched) > 0 && !slices.ContainsFunc(matched, func(r *policy.Rule) bool {
		return len(r.DataAccess) == 0 && (r.Verdict == action.Ask || r.Effect != "" && r.Effect != action.Reads)
	}) {
		grant.Operations = nil
	}
	return grant
}

// dataGrants returns what the rules that matched grant one seat, and the most rows.
func (d *decision) dataGrants(s *seat) (grants []action.DataAccess, open bool, maxRows int64, err error) {
	d.vars.Who = s.who
	defer func() { d.vars.Who = &d.who }()
	for _, r := range s.matched {
		open = open || len(r.DataAccess) == 0 && r.Verdict != action.Ask && r.Rewrite == nil
		if r.Rewrite != nil && r.Rewrite.MaxRows > 0 {
			maxRows = min(cmp.Or(maxRows, r.Rewrite.MaxRows), r.Rewrite.MaxRows)
		}
		for _, entry := range r.DataAccess {
			grant := action.DataAccess{
				Tables: entry.Table, Fields: entry.Fields, Mask: entry.Mask, Operations: entry.Operations,
				Functions: entry.Functions, AllowText: entry.Text == "allow", Rule: entry.Pos.String(),
			}
			if grant.Where, err = d.rowFilter(&entry); err != nil {
				return nil, false, 0, err
			}
			grants = append(grants, grant)
		}
	}
	return grants, open || len(grants) == 0, maxRows, nil
}

func (d *decision) rowFilter(entry *policy.DataAccess) (where map[string]any, err error) {
	for column, e := range entry.Where {
		if where == nil {
			where = map[string]any{}
		}
		if where[column], err = e.Value(&d.vars); err != nil {
			return nil, refuse(entry.Pos.String(), "the row filter on %q needs %s, which failed: %v", column, e.Text, err)
		}
	}
	return where, nil
}

// applyData holds a tool call to its data_access, for each seat in turn.
func (d *decision) applyData() error {
	if d.kind != action.Tool {
		return nil
	}
	var done [][]action.DataAccess
	for i := range d.seats {
		s := &d.seats[i]
		grants, open, maxRows, err := d.dataGrants(s)
		if err != nil {
			return err
		}
		if d.about.SQL == nil && len(grants) == 0 {
			continue
		}
		if open {
			grants = append(grants, anyTable(s.matched))
		}
		if maxRows == 0 && slices.ContainsFunc(done, func(other []action.DataAccess) bool { return reflect.DeepEqual(other, grants) }) {
			continue
		}
		done = append(done, grants)
		if d.about.SQL != nil {
			err = d.confineStatement(s, grants, int(maxRows))
		} else {
			err = d.confineCall(s, grants)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// outside notes that the call falls outside data_access, which is to be unmatched, or refuses it.
func (d *decision) outside(s *seat, grants []action.DataAccess, r *data.Refusal) error {
	at := cmp.Or(grants[0].Rule, d.v.Rule)
	if !r.Unmatched {
		return refuse(at, "%s", r.Reason)
	}
	d.unmatched = append(d.unmatched, finding{seat: s, part: &d.main, reason: r.Reason, at: at})
	return nil
}

func (d *decision) confineStatement(s *seat, grants []action.DataAccess, maxRows int) error {
	text, err := d.statement()
	if err != nil {
		return err
	}
	db := d.rules.databases[d.about.SQL]
	j := data.Statement(d.ctx, db, text, grants, maxRows)
	if j.Refusal != nil {
		if err := d.outside(s, grants, j.Refusal); err != nil {
			return err
		}
		// Should a pass unlock it, masks and row filters still apply.
		if j = data.Statement(d.ctx, db, text, append(grants, data.AnyTable()), maxRows); j.Refusal != nil {
			f := d.unmatched[len(d.unmatched)-1]
			return refuse(f.at, "%s", f.reason)
		}
	}
	if d.after.Scrub = d.after.Scrub || j.Scrub; !j.Changed {
		return nil
	}
	args := maps.Clone(d.vars.Args)
	args[d.about.SQL.Arg] = j.SQL
	return d.setArgs(args)
}

func (d *decision) confineCall(s *seat, grants []action.DataAccess) error {
	tables, _, r := data.Arguments(d.vars.Args, grants)
	if r != nil {
		if err := d.outside(s, grants, r); err != nil {
			return err
		}
		grants = append(grants, data.AnyTable())
	}
	if data.Cuts(grants) {
		d.after.Cuts, d.after.Tables, d.v.TextOnly = append(d.after.Cuts, grants), tables, true
	}
	return nil
}

// checkBulk refuses one action that is aimed at too many targets.
func (d *decision) checkBulk(s *seat) error {
	most := s.Limits.Bulk
	if most == nil {
		return nil
	}
	at := s.Limits.Pos.String()
	if d.bulk != "" {
		return refuse(at, "%s, which limits.bulk refuses", d.bulk)
	}
	aimed := len(d.v.Touches.Targets)
	for _, t := range d.touched {
		if t.byTool && t.op != action.Read {
			aimed++
		}
	}
	if int64(aimed) > *most {
		return &refusal{reason: fmt.Sprintf("this is aimed at %d targets, and limits.bulk allows %d", aimed, *most), at: at}
	}
	return nil
}

// LoadSchemas reads each schema file now, so that a bad one shows before the first statement.
func (g *Gate) LoadSchemas(ctx context.Context) error {
	rules := g.rules.Load()
	for _, tool := range rules.Tools {
		if tool.SQL == nil || !filepath.IsAbs(tool.SQL.Schema) {
			continue
		}
		if err := rules.databases[tool.SQL].Load(ctx); err != nil {
			return &policy.Error{Pos: tool.Pos, Message: err.Error(), Hint: "the schema is a file of CREATE TABLE and CREATE VIEW statements"}
		}
	}
	return nil
}
