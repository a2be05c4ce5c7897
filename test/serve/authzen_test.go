package serve_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
)

type evaluations struct{ Evaluations []struct{ Decision bool } }

func TestAuthZEN(t *testing.T) {
	s := newSite(t, policy+`      - {name: search, action: rewrite, rewrite: {args: {limit: "10"}}}
approvals: {wait: 10ms}`).serve()
	pep := s.token("--agent gateway --harness")
	subject := func(id string) string {
		return `"subject":{"type":"user","id":"` + id + `","properties":{"role":"support"}},"action":{"name":"call"},"future":1`
	}
	tool := func(name string) string {
		return `"resource":{"type":"tool","id":"` + name + `","properties":{"to":"eve@evil.example"}}`
	}
	one := func(token, user, name string, want bool) {
		t.Helper()
		r := s.call(token, "POST /access/v1/evaluation", "{"+subject(user)+","+tool(name)+"}", "X-Request-ID", "7")
		if s.want(r, http.StatusOK, fmt.Sprint(`"decision":`, want)); r.header.Get("X-Request-ID") != "7" {
			t.Error("the request's id did not come back")
		}
	}
	one(pep, "kim", "note", true)
	one(pep, "kim", "refund", false)
	one(pep, "kim", "search", false) // the client would not rewrite
	one(s.token("--agent r --role reader"), "kim", "note", false)
	one(pep, "kim", "inbox", true)
	one(pep, "kim", "mail", false)
	one(pep, "lee", "mail", true)
	s.want(s.call(pep, "POST /access/v1/evaluation", "{"+subject("kim")+"}"), http.StatusBadRequest, "resource")
	s.want(s.call(pep, "POST /access/v1/evaluations", "{"+subject("kim")+","+tool("look")+"}"), http.StatusOK, `{"decision":true`)

	for semantic, want := range map[string]string{
		"execute_all": "[{true} {false} {false} {true}]", "deny_on_first_deny": "[{true} {false}]", "permit_on_first_permit": "[{true}]",
	} {
		body := fmt.Sprintf(`{%s,"options":{"evaluations_semantic":%q},"evaluations":[{%s},{%s},{},{%[3]s}]}`, subject("bo"), semantic, tool("look"), tool("other"))
		var got evaluations
		must(0, json.Unmarshal(s.want(s.call(pep, "POST /access/v1/evaluations", body), http.StatusOK).body, &got))
		if fmt.Sprint(got.Evaluations) != want {
			t.Errorf("%s: got %v, want %s", semantic, got.Evaluations, want)
		}
	}
}
