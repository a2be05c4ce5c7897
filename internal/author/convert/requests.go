package convert

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/author/draft"
	"github.com/lidgate/lidgate/internal/policy"
)

// requestRule is an allow or deny rule of an OpenShell endpoint.
type requestRule struct {
	Method, Path string

	Query map[string]any `yaml:"query"`
	Rest  others         `yaml:",inline"`
}

// textMessage is OpenShell's method for what a WebSocket client sends.
const textMessage = "WEBSOCKET_TEXT"

// enforces reports whether an endpoint's request rules refuse anything. By default they only audit.
func (m *importer) enforces(g *grant) bool {
	return m.Enforce || g.Enforcement != "" && g.Enforcement != "audit"
}

func (m *importer) allowRequests(g *grant) {
	var rules []requestRule
	for _, r := range g.Rules {
		rules = append(rules, r.Allow)
	}
	presets := map[string]string{"full": "*", "read-only": "GET,HEAD,OPTIONS", "read-write": "GET,HEAD,OPTIONS,POST,PUT,PATCH"}
	if g.Protocol == "websocket" {
		presets = map[string]string{"full": "*", "read-only": "GET", "read-write": "*"}
	}
	if methods := presets[g.Access]; !m.enforces(g) {
		if rules = []requestRule{{Method: "*", Path: "/**"}}; methods != "*" || len(g.DenyRules) > 0 {
			m.Note("differs from how it reads: %s only audits its rules, so any request is allowed; --enforce holds it to them", g)
		}
	} else if len(rules) == 0 && methods != "" {
		rules = []requestRule{{Method: methods, Path: "/**"}}
	} else if len(rules) == 0 {
		m.leaveOut(g.String(), "it has no rules, and no access that is known")
	}
	if g.Protocol == "websocket" {
		rules = m.upgrades(g, rules)
	}
	for _, r := range rules {
		query, known := queryCondition(r.Query, false)
		// A path that is not canonical matches no request there, and here it would.
		canonical, _ := action.CanonicalPath(r.Path)
		if !known || len(r.Rest) > 0 || r.Method == "" || (r.Path != canonical || r.Path == "") && r.Path != "**" || strings.ContainsAny(r.Path, " ?[]{}\\$#") {
			m.leaveOut(fmt.Sprintf("%s %s of %s", r.Method, r.Path, g), "an endpoint cannot say that")
			continue
		}
		when := strings.Join(slices.Concat(selection(g), query), " && ")
		m.Add(draft.Entry{List: draft.Endpoints, Verdict: action.Allow, Text: match(r.Method, g, oneOrMore(r.Path)), When: when, Programs: g.programs, Why: g.rule})
	}
}

func match(method string, g *grant, path string) string {
	if method = strings.ToUpper(method) + " "; method == "* " || method == " " {
		method = ""
	}
	return method + g.address + "/" + strings.TrimPrefix(path, "/")
}

// upgrades keeps the WebSocket upgrades after which every message is allowed, since Lidgate does not judge those.
func (m *importer) upgrades(g *grant, rules []requestRule) (kept []requestRule) {
	for _, r := range rules {
		free := slices.ContainsFunc(rules, func(text requestRule) bool {
			return (text.Method == "*" || text.Method == textMessage) && len(text.Rest) == 0 && (text.Path == r.Path || text.Path == "/**" || text.Path == "**") &&
				(text.Query == nil || fmt.Sprint(text.Query) == fmt.Sprint(r.Query))
		})
		switch {
		case r.Method == textMessage:
		case free:
			r.Method = "GET"
			kept = append(kept, r)
		default:
			m.leaveOut("the WebSocket "+r.Path+" of "+g.String(), "Lidgate cannot refuse its messages once it is open")
		}
	}
	return kept
}

// denyRequests writes an endpoint's denies, for every program. What an endpoint cannot say, it denies more widely.
func (m *importer) denyRequests(g *grant) {
	deny := draft.Entry{List: draft.Endpoints, Verdict: action.Deny, Why: g.rule}
	if !m.enforces(g) && len(g.DenyRules) > 0 {
		m.leaveOut("the deny_rules of "+g.String(), "they only audit; --enforce keeps them")
	}
	for _, r := range g.DenyRules {
		if !m.enforces(g) || g.Protocol != "rest" && g.Protocol != "websocket" && g.inspected() {
			continue
		}
		segments := strings.Split(cmp.Or(r.Path, "/**"), "/")
		for i, segment := range segments {
			if strings.ContainsAny(segment, " ?[]{}\\$#") {
				segments[i] = "*"
			}
		}
		if r.Method == textMessage {
			r.Method = "GET"
		}
		query, _ := queryCondition(r.Query, true)
		deny.Text, deny.When = match(r.Method, g, oneOrMore(strings.Join(segments, "/"))), strings.Join(query, " && ")
		m.Add(deny)
	}
	if !g.EncodedSlash && unknownTerms(g) == "" {
		deny.Text, deny.When, deny.Why = match("*", g, "/**"), `request.path.contains("%2F")`, g.rule+": no allow_encoded_slash"
		m.Add(deny)
	}
}

// selection returns the conditions under which g, of the endpoints on its host, is the one that judges a request.
func selection(g *grant) (conditions []string) {
	selects := func(path string) string {
		if folder, ok := strings.CutSuffix(path, "/**"); ok {
			return matches("request.path", starsAsRegexp(folder, ".*")+"(/.*)?")
		}
		return matches("request.path", starsAsRegexp(path, ".*"))
	}
	weight := func(path string) int { return len(strings.Trim(strings.ReplaceAll(path, "*", ""), "/")) }
	if weight(g.Path) > 0 {
		conditions = append(conditions, selects(g.Path))
	}
	for _, other := range g.sharing {
		if other.inspected() && weight(other.Path) > weight(g.Path) {
			conditions = append(conditions, "!"+selects(other.Path))
		}
	}
	return conditions
}

// queryCondition returns a condition for each parameter that it can carry over, and whether that was
// all. A repeated parameter falls outside an allow, and within a deny.
func queryCondition(query map[string]any, deny bool) (conditions []string, whole bool) {
	whole = true
	for _, name := range slices.Sorted(maps.Keys(query)) {
		globs, isList := asOthers(query[name])["any"].([]any)
		if !isList {
			globs = []any{query[name]}
		}
		var choices []string
		for _, glob := range globs {
			if text := fmt.Sprint(glob); !strings.ContainsAny(text, `[]{}\`) {
				choices = append(choices, valueRegexp(text))
			}
		}
		if len(choices) == 0 || len(choices) < len(globs) {
			whole = false
			continue
		}
		value, form := fmt.Sprintf("request.query[%q]", name), "%q in request.query && type(%s) == string && %s"
		if deny {
			form = "%q in request.query && (type(%s) != string || %s)"
		}
		conditions = append(conditions, fmt.Sprintf(form, name, value, matches(value, strings.Join(choices, "|"))))
	}
	return conditions, whole
}

// valueRegexp reads a glob whose separator is the dot.
func valueRegexp(glob string) string {
	parts := strings.Split(glob, ".")
	for i, part := range parts {
		if parts[i] = regexp.QuoteMeta(part); part == "**" {
			parts[i] = ".*"
		} else if policy.IsGlob(part) {
			parts[i] = strings.ReplaceAll(starsAsRegexp(part, "[^.]*"), `\?`, "[^.]")
		}
	}
	return strings.Join(parts, `\.`)
}
