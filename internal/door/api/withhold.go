package api

import (
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/inspect/pii"
)

// planForAgent leaves out how the sandbox is built and where secrets come from.
func planForAgent(p *action.Plan) action.Plan {
	servers := map[string]action.Server{}
	for name, s := range p.Servers {
		servers[name] = action.Server{Command: s.Command, URL: s.URL, Timeout: s.Timeout}
	}
	return action.Plan{
		Identity: p.Identity, Policy: p.Policy, Brief: p.Brief, Evidence: p.Evidence,
		Tools: p.Tools, Held: p.Held, Servers: servers,
	}
}

// withoutCredentials puts a variable in place of each credential that the policy spells out for a
// server. A door that is to start that server itself then needs the variable, and says so.
func withoutCredentials(servers map[string]action.Server) map[string]action.Server {
	safe := make(map[string]action.Server, len(servers))
	for name, s := range servers {
		s.URL, s.Env, s.Headers = withheld(name, "url", s.URL), withheldEach(name, s.Env), withheldEach(name, s.Headers)
		safe[name] = s
	}
	return safe
}

func withheldEach(server string, values map[string]string) map[string]string {
	safe := make(map[string]string, len(values))
	for key, value := range values {
		safe[key] = withheld(server, key, value)
	}
	return safe
}

func withheld(server, key, value string) string {
	variable := strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToUpper(server+"_"+key))
	named := slices.ContainsFunc([]string{"AUTH", "COOKIE", "CREDENTIAL", "KEY", "PASS", "SECRET", "TOKEN"}, func(word string) bool {
		return strings.Contains(strings.ToUpper(key), word)
	})
	if value == "" || strings.Contains(value, "${") || !named && pii.Text(value) == value {
		return value
	}
	return "${MCP_" + variable + "}"
}

// withholdMatches leaves only the globs in a list of files that has any. What they matched is on
// the gate's host, whose folders are not an agent's to list.
func withholdMatches(t *action.Touches) {
	glob := func(path string) bool { return strings.ContainsAny(path, "*?[{") }
	for _, list := range [...]*[]string{&t.Reads, &t.Writes, &t.Deletes} {
		if slices.ContainsFunc(*list, glob) {
			*list = slices.DeleteFunc(slices.Clone(*list), func(path string) bool { return !glob(path) })
		}
	}
}
