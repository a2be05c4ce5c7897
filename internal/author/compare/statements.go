package compare

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
)

// statements maps each thing that a policy's settings and catalogue say to its key. A level says
// each level below it too, so that raising one only adds.
func statements(p *policy.Policy) map[string]string {
	set := p.Settings
	if set.Mode = ""; set.Otherwise == action.Deny {
		set.Otherwise = ""
	}
	leaves := flatten("", reflect.ValueOf(set), false)
	describe := func(section string, entries []policy.Described) {
		for _, d := range entries {
			for _, risk := range []action.Risk{action.L2, action.L3, action.L4} {
				if risk <= d.Risk {
					leaves = append(leaves, leaf{section + d.Name + ".risk", reflect.ValueOf("at least " + risk)})
				}
			}
			if d.Risk, d.Args = "", nil; d.Effect == action.Writes && section == "tools." && !policy.IsGlob(d.Name) {
				d.Effect = "" // as for a tool that is not described
			}
			leaves = append(leaves, flatten(section+d.Name, reflect.ValueOf(d.Description), false)...)
		}
	}
	describe("tools.", p.Tools)
	describe("endpoints.", p.Endpoints)
	for _, path := range p.Paths {
		leaves = append(leaves, flatten("paths."+path.Path, reflect.ValueOf(path.PathLabels), false)...)
	}
	// With no mode the policy holds as written, which is stricter only than bypass.
	modes := []action.Mode{action.ModeBypass, "", action.ModeAcceptEdits, action.ModeDefault, action.ModePlan}
	for _, says := range []string{"asks hold (not bypass)", "commands ask (accept-edits)", "edits ask (default)", "only reads run (plan)"}[:slices.Index(modes, p.Mode)] {
		leaves = append(leaves, leaf{"mode", reflect.ValueOf(says)})
	}
	for name, secret := range p.Secrets {
		if secret.File == "" && len(secret.Command) == 0 {
			leaves = append(leaves, leaf{"secrets." + name + ".from", reflect.ValueOf("the variable")})
		}
	}
	if p.Roles != nil {
		leaves = append(leaves, leaf{"roles", reflect.ValueOf("an unknown role is refused")})
	}
	all := map[string]string{}
	for _, l := range leaves {
		value := contents(p, fmt.Sprint(l.value))
		if policy.MatchAny(hidden, l.key) {
			value = "(not shown) " + digest([]byte(value))
		}
		all[l.key+": "+value] = l.key
	}
	return all
}

// contents takes the policy's folder out of a value. A file that the policy loads is known by its bytes too.
func contents(p *policy.Policy, value string) string {
	data, loaded := p.Bundle.Files[value]
	if p.Dir != "" && p.Dir != filepath.Dir(p.Dir) {
		value = strings.ReplaceAll(value, p.Dir+string(filepath.Separator), "./")
	}
	if loaded {
		value += " " + digest(data)
	}
	return value
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("#%x", sum[:8])
}
