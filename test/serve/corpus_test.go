//go:build corpus

package serve_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// todoPolicy states the working group's to-do scenario. Its requests carry only a subject's id, and
// the directory is the policy's to know: here, by the part of the id that tells the five apart.
const todoPolicy = `
rules:
  - tools:
      - {name: [can_read_user, can_read_todos], action: allow}
      - name: can_create_todo
        action: allow
        when: '["CiRmZDA2", "CiRmZDE2", "CiRmZDI2"].exists(editor, user.name.startsWith(editor))'
      - {name: [can_update_todo, can_delete_todo], action: allow, when: user.name.startsWith("CiRmZDA2")}
      - name: [can_update_todo, can_delete_todo]
        action: allow
        when: >-
          user.name.startsWith("CiRmZDE2") && args.resource.properties.ownerID == "morty@the-citadel.com" ||
          user.name.startsWith("CiRmZDI2") && args.resource.properties.ownerID == "summer@the-smiths.com"
`

func TestAuthZENVectors(t *testing.T) {
	var vectors struct {
		Evaluation []struct {
			Request  json.RawMessage
			Expected bool
		}
		Evaluations []struct {
			Request  json.RawMessage
			Expected []struct{ Decision bool }
		}
	}
	must(0, json.Unmarshal(must(os.ReadFile(lidtest.Corpus(t, "authzen/todo-decisions.json"))), &vectors))
	if len(vectors.Evaluation) == 0 || len(vectors.Evaluations) == 0 {
		t.Fatal("there are no vectors")
	}
	s := newSite(t, todoPolicy).serve()
	pep := s.token("--agent todo --harness")
	for _, v := range vectors.Evaluation {
		s.want(s.call(pep, "POST /access/v1/evaluation", string(v.Request)), http.StatusOK, fmt.Sprint(`"decision":`, v.Expected))
	}
	for _, v := range vectors.Evaluations {
		var got evaluations
		must(0, json.Unmarshal(s.call(pep, "POST /access/v1/evaluations", string(v.Request)).body, &got))
		if !slices.Equal(got.Evaluations, v.Expected) {
			t.Errorf("%s: got %v, want %v", v.Request, got.Evaluations, v.Expected)
		}
	}
	t.Logf("%d vectors", len(vectors.Evaluation)+len(vectors.Evaluations))
}
