package compare

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/policy"
)

// leaf is one value of a policy, under its keys.
type leaf struct {
	key   string
	value reflect.Value
}

func (l leaf) String() string { return fmt.Sprintf("%s: %v", l.key, l.value) }

// flatten lists every value that is set below v. Reflection keeps a new setting from going unnoticed.
func flatten(key string, v reflect.Value, ordered bool) (leaves []leaf) {
	switch {
	case !v.IsValid() || v.IsZero():
	case v.Kind() == reflect.Pointer && v.Elem().Kind() != reflect.Struct:
		return []leaf{{key, v.Elem()}} // zero is a limit too
	case v.Kind() == reflect.Pointer:
		return flatten(key, v.Elem(), ordered)
	case v.Type() == reflect.TypeFor[policy.Expr](), v.Type() == reflect.TypeFor[policy.Text]():
		return []leaf{{key, v.Field(0)}}
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.IsExported() && name != "-" {
				leaves = append(leaves, flatten(strings.Trim(key+"."+name, "."), value, name == "command")...)
			}
		}
	case v.Kind() == reflect.Map:
		for _, name := range slices.SortedFunc(slices.Values(v.MapKeys()), func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) }) {
			leaves = append(leaves, flatten(key+"."+name.String(), v.MapIndex(name), false)...)
		}
	case v.Kind() == reflect.Slice && !ordered:
		for i := range v.Len() {
			item := flatten("", v.Index(i), false)
			if len(item) == 1 && item[0].key == "" {
				leaves = append(leaves, leaf{key, item[0].value})
			} else {
				leaves = append(leaves, leaf{key, reflect.ValueOf(fmt.Sprint(item))})
			}
		}
	default:
		return []leaf{{key, v}}
	}
	return leaves
}

func texts(key string, v any) (all []string) {
	for _, l := range flatten(key, reflect.ValueOf(v), false) {
		all = append(all, l.String())
	}
	slices.Sort(all)
	return all
}

// same compares two values, but not where they were written.
func same(a, b any) bool { return slices.Equal(texts("", a), texts("", b)) }

// looser returns the numbers of narrow that wide lacks or has higher.
func looser(narrow, wide any) (found []string) {
	limits := flatten("", reflect.ValueOf(wide), false)
	for _, old := range flatten("", reflect.ValueOf(narrow), false) {
		i := slices.IndexFunc(limits, func(l leaf) bool { return l.key == old.key })
		if i < 0 || old.value.CanInt() && limits[i].value.Int() > old.value.Int() || old.value.CanFloat() && limits[i].value.Float() > old.value.Float() {
			found = append(found, old.String())
		}
	}
	return found
}

// rateHolds reports whether other is certain to keep within every window of rate.
func rateHolds(rate, other *policy.Rate) bool {
	return other != nil && (other.For == rate.For || other.For == "everyone") && !slices.ContainsFunc(rate.Windows(), func(w policy.Window) bool {
		return !slices.ContainsFunc(other.Windows(), func(o policy.Window) bool { return o.Most <= w.Most && o.Span >= w.Span })
	})
}

func (s sides) limits() (found []right) {
	for _, limit := range looser(s.narrow.Limits, s.wide.Limits) {
		found = append(found, right{"limits", s.lifted(limit), ""})
	}
	for _, rates := range []struct {
		key          string
		narrow, wide []*policy.Rate
	}{
		{"rate_limit", s.narrow.CallRates, s.wide.CallRates},
		{"network.rate_limit", s.narrow.NetworkRates, s.wide.NetworkRates},
		{"submissions", s.narrow.SubmitRates, s.wide.SubmitRates},
	} {
		for _, rate := range rates.narrow {
			if !slices.ContainsFunc(rates.wide, func(other *policy.Rate) bool { return rateHolds(rate, other) }) {
				found = append(found, right{"limits", s.lifted(strings.Join(texts(rates.key, rate), ", ")), ""})
			}
		}
		// A rate of submissions takes the place of the built-in one, so it may be the looser.
		if rates.key == "submissions" && len(rates.narrow) == 0 && len(rates.wide) > 0 {
			found = append(found, right{"limits", strings.Join(texts(rates.key, rates.wide), ", "), ""})
		}
	}
	return found
}

// surroundings compares what the sandbox is given: variables, fixed addresses and authorities.
func (s sides) surroundings() (found []right) {
	for _, name := range s.wide.Env {
		if len(s.narrow.Env) == 0 || !globsInclude(s.narrow.Env, []string{name}) {
			found = append(found, right{"execution", "env: " + name, ""})
		}
	}
	network := func(v *policy.View) []string {
		all := texts("hosts", v.Hosts)
		for _, file := range v.CAFiles {
			all = append(all, "ca_files: "+contents(v.Policy, file))
		}
		return all
	}
	for _, text := range without(network(s.wide), network(s.narrow)) {
		found = append(found, right{"network", text, ""})
	}
	// Without its fixed address, a host is wherever DNS says.
	for _, host := range slices.Sorted(maps.Keys(s.narrow.Hosts)) {
		if s.wide.Hosts[host] == "" {
			found = append(found, right{"network", s.lifted("a fixed address for " + host), ""})
		}
	}
	return found
}

func without(these, those []string) []string {
	return slices.DeleteFunc(these, func(text string) bool { return slices.Contains(those, text) })
}

// Which way a setting points. One that is in neither list is a gain whenever it is added or removed.
var (
	opening = []string{
		"otherwise", "secrets.*", "servers.*.command", "servers.*.url", "sources.*", "flow.*", "reviewer.*",
		"sandbox.toolchains", "sandbox.git_identity", "sandbox.caches", "sandbox.keep", "*.vouches", "endpoints.*.model", "alerts.off",
	}
	guarding = []string{
		"output.*", "audit.all", "audit.ship", "tests", "sandbox.forget", "sandbox.checkpoint", "servers.*.policy", "mode", "roles", "alerts.refusals.suspend",
		"*.labels", "*.risk", "*.public", "*.targets", "tools.*.path", "tools.*.reads", "tools.*.deletes", "tools.*.url", "tools.*.shell",
	}
	// hidden settings may hold a key, so only a digest of the value is shown.
	hidden = []string{"notify", "audit.ship", "reviewer.key", "*.headers.*", "servers.*.env.*", "sources.*.sql", "sandbox.set_env.*"}
)

// settings compares all that is the same for every role: the settings and the catalogue.
func settings(before, after *policy.Policy) (gains, losses []right) {
	old, now := statements(before), statements(after)
	for _, side := range []struct {
		has, lacks map[string]string
		added      bool
	}{{now, old, true}, {old, now, false}} {
		for _, text := range slices.Sorted(maps.Keys(side.has)) {
			key := side.has[text]
			if side.lacks[text] != "" {
				continue
			}
			section, _, _ := strings.Cut(key, ".")
			if slices.Contains([]string{"tools", "endpoints", "paths"}, section) {
				section = "catalogue"
			}
			r := right{section, map[bool]string{true: "now: ", false: "no longer: "}[side.added] + text, ""}
			if policy.MatchAny(guarding, key) && side.added || policy.MatchAny(opening, key) && !side.added {
				losses = append(losses, r)
			} else {
				gains = append(gains, r)
			}
		}
	}
	return gains, losses
}
