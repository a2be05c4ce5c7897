// Package compare says which rights a new policy gains and loses. What it cannot be sure of is a gain.
package compare

import (
	"cmp"
	"slices"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
)

// The directions of a change.
const (
	Gained = "gained"
	Lost   = "lost"
)

// Change is one right that was gained or lost.
type Change struct {
	Change string `json:"change"`
	// Roles is empty when the change is for every role. "" stands for an agent with none.
	Roles   []string `json:"roles"`
	Section string   `json:"section"`
	What    string   `json:"what"`
	// Rule is the place of the entry, in the policy that has it.
	Rule string `json:"rule,omitempty"`
}

// right is something that one policy permits and the other may not.
type right struct{ section, what, rule string }

// Policies lists the gains, and then the losses. Load both as portable, so that their relative
// paths start from the same place.
func Policies(before, after *policy.Policy, place action.Place) []Change {
	roles := slices.Concat(before.RoleNames(), after.RoleNames())
	slices.Sort(roles)
	roles = slices.Compact(roles)
	gains, losses := settings(before, after)
	return slices.Concat(
		changes(Gained, gains, roles, func(role string) []right { return beyond(view(before, role), view(after, role), role, place, true) }),
		changes(Lost, losses, roles, func(role string) []right { return beyond(view(after, role), view(before, role), role, place, false) }))
}

// view gives a role that the policy does not know no rights at all.
func view(p *policy.Policy, role string) *policy.View {
	if v, err := p.View(role); err == nil {
		return v
	}
	return &policy.View{Policy: &policy.Policy{}}
}

func changes(direction string, everyone []right, roles []string, of func(role string) []right) []Change {
	var order []right
	holders := map[right][]string{}
	for _, role := range roles {
		for _, r := range slices.Concat(of(role), everyone) {
			if holders[r] == nil {
				order = append(order, r)
			}
			if !slices.Contains(holders[r], role) {
				holders[r] = append(holders[r], role)
			}
		}
	}
	var all []Change
	for _, r := range order {
		c := Change{direction, holders[r], r.section, r.what, r.rule}
		if len(c.Roles) == len(roles) {
			c.Roles = []string{}
		}
		all = append(all, c)
	}
	slices.SortStableFunc(all, func(a, b Change) int {
		return cmp.Or(slices.Compare(a.Roles, b.Roles), cmp.Compare(a.Section, b.Section))
	})
	return all
}

// beyond returns what wide permits a role and narrow may not. With gain, wide is the new policy.
func beyond(narrow, wide *policy.View, role string, place action.Place, gain bool) []right {
	if wide.Policy.Version == "" {
		return nil // wide does not know the role
	}
	s := sides{narrow, wide, gain}
	return slices.Concat(s.rules(), s.ceiling(role), s.files(place), s.limits(), s.evidence(), s.surroundings())
}

type sides struct {
	narrow, wide *policy.View
	gain         bool
}

// lifted words a restriction that narrow has and wide lacks.
func (s sides) lifted(restriction string) string {
	if s.gain {
		return "no longer: " + restriction
	}
	return "now: " + restriction
}
