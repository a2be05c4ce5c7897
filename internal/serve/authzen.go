package serve

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"

	strict "github.com/go-json-experiment/json"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
	"github.com/lidgate/lidgate/internal/identity"
)

const (
	maxEvaluations = 1000
	// maxAccess bounds a body. Its defaults may make as much as action.MaxMessage of it.
	maxAccess = 4 << 20
)

// entity is AuthZEN's subject or resource.
type entity struct {
	Type       string          `json:"type"`
	ID         string          `json:"id"`
	Properties json.RawMessage `json:"properties,omitempty"`
}

type operation struct {
	Name       string          `json:"name"`
	Properties json.RawMessage `json:"properties,omitempty"`
}

type evaluation struct {
	Subject  *entity         `json:"subject,omitempty"`
	Action   *operation      `json:"action,omitempty"`
	Resource *entity         `json:"resource,omitempty"`
	Context  json.RawMessage `json:"context,omitempty"`
}

func (e *evaluation) size() int {
	n := len(e.Context)
	for _, part := range []*entity{e.Subject, e.Resource} {
		if part != nil {
			n += len(part.Type) + len(part.ID) + len(part.Properties)
		}
	}
	if e.Action != nil {
		n += len(e.Action.Name) + len(e.Action.Properties)
	}
	return n
}

// batch is an evaluation that gives the defaults for others.
type batch struct {
	evaluation
	Evaluations []evaluation `json:"evaluations,omitempty"`
	Options     struct {
		Semantic string `json:"evaluations_semantic,omitempty"`
	} `json:"options,omitzero"`
}

type decision struct {
	Decision bool           `json:"decision"`
	Context  map[string]any `json:"context,omitempty"`
}

type decisions struct {
	Evaluations []decision `json:"evaluations"`
}

func (s *service) authzenMetadata(r *http.Request, _ *identity.Principal) (any, error) {
	base := s.base(r)
	return map[string]string{
		"policy_decision_point":       base,
		"access_evaluation_endpoint":  base + "/access/v1/evaluation",
		"access_evaluations_endpoint": base + "/access/v1/evaluations",
	}, nil
}

func (s *service) authzen(several bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id := r.Header.Get("X-Request-ID"); id != "" {
			w.Header().Set("X-Request-ID", id)
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxAccess)
		answer, err := s.access(r, several)
		if err != nil {
			api.Refuse(w, err)
			return
		}
		api.Reply(w, http.StatusOK, answer)
	})
}

func (s *service) access(r *http.Request, several bool) (any, error) {
	caller, err := s.caller(r)
	if err != nil {
		return nil, err
	}
	var raw json.RawMessage
	if err := api.Read(r, &raw); err != nil {
		return nil, err
	}
	var b batch
	if strict.Unmarshal(raw, &b) != nil { // unknown keys pass, as the standard requires
		return nil, api.Errorf(http.StatusBadRequest, "the body is not an AuthZEN request")
	}
	if several && len(b.Evaluations) > 0 {
		return s.evaluateAll(r.Context(), &caller, &b)
	}
	return s.evaluate(r.Context(), &caller, &b.evaluation)
}

func (s *service) evaluateAll(ctx context.Context, caller *api.Caller, b *batch) (all decisions, _ error) {
	if len(b.Evaluations) > maxEvaluations {
		return all, api.Errorf(http.StatusBadRequest, "a request may hold at most %d evaluations", maxEvaluations)
	}
	semantic := cmp.Or(b.Options.Semantic, "execute_all")
	untilDeny, untilPermit := semantic == "deny_on_first_deny", semantic == "permit_on_first_permit"
	if !untilDeny && !untilPermit && semantic != "execute_all" {
		return all, api.Errorf(http.StatusBadRequest, "unknown evaluations_semantic %q", action.Clip(semantic, 40))
	}
	size := 0
	for i := range b.Evaluations {
		e := &b.Evaluations[i]
		e.Subject, e.Action, e.Resource = cmp.Or(e.Subject, b.Subject), cmp.Or(e.Action, b.Action), cmp.Or(e.Resource, b.Resource)
		if e.Context == nil {
			e.Context = b.Context
		}
		size += e.size()
	}
	if size > action.MaxMessage {
		return all, api.Errorf(http.StatusRequestEntityTooLarge, "with their defaults filled in, the evaluations are larger than %d MiB", action.MaxMessage>>20)
	}
	for _, e := range b.Evaluations {
		d, err := s.evaluate(ctx, caller, &e)
		if err != nil {
			d.Context = map[string]any{"error": map[string]any{"status": http.StatusBadRequest, "message": err.Error()}}
		}
		all.Evaluations = append(all.Evaluations, d)
		if d.Decision && untilPermit || !d.Decision && untilDeny {
			break
		}
	}
	return all, nil
}

// evaluate decides one request. Its error says only that the request is malformed.
func (s *service) evaluate(ctx context.Context, caller *api.Caller, e *evaluation) (decision, error) {
	claimed, a, err := e.translate(caller.Identity.Session)
	if err != nil {
		return decision{}, api.Errorf(http.StatusBadRequest, "%v", err)
	}
	who, err := caller.Who(&claimed)
	if err != nil {
		return decision{}, err
	}
	v, err := s.gate.Decide(ctx, who, a)
	id := v.ID
	switch {
	case err != nil || !v.Runs():
	case v.Verdict == action.Rewrite || v.TextOnly:
		// A client may ignore all but the decision, and so would run the action unchanged.
		v.Verdict, v.Reason = action.Deny, "the policy allows this only with changed arguments or a cut result, which takes /v1/decide"
	case v.Finish:
		// No result will come, so the session takes the action's labels now.
		var settled action.Verdict
		if settled, err = s.gate.Finish(ctx, who, action.Result{ID: id}); !settled.Runs() {
			v = settled
		}
	}
	if err != nil {
		s.failed(err)
	}
	d := decision{Decision: err == nil && v.Runs(), Context: map[string]any{"id": id, "reason": v.Reason, "rule": v.Rule}}
	if len(v.Unlock) > 0 {
		d.Context["unlock"] = v.Unlock
	}
	return d, nil
}

// translate reads the subject as the user, and the action as a tool whose arguments are its
// properties, the resource and the context.
func (e *evaluation) translate(session string) (who action.Identity, a action.Action, _ error) {
	if e.Subject == nil || e.Action == nil || e.Resource == nil ||
		e.Subject.Type == "" || e.Subject.ID == "" || e.Action.Name == "" || e.Resource.Type == "" || e.Resource.ID == "" {
		return who, a, errors.New("an evaluation needs a subject and a resource, each with type and id, and an action with a name")
	}
	user, badSubject := action.DecodeObject(e.Subject.Properties)
	args, badAction := action.DecodeObject(e.Action.Properties)
	properties, badResource := action.DecodeObject(e.Resource.Properties)
	around, badContext := action.DecodeObject(e.Context)
	if err := cmp.Or(badSubject, badAction, badResource, badContext); err != nil {
		return who, a, fmt.Errorf("properties and context: %w", err)
	}
	user["name"], user["type"] = e.Subject.ID, e.Subject.Type
	who.User = user
	who.Role, _ = user["role"].(string)
	who.Task, _ = around["task"].(string)
	if who.Session, _ = around["session"].(string); who.Session == "" {
		// One subject's labels and budget must not fall on another.
		sum := sha256.Sum256([]byte(e.Subject.Type + "\n" + e.Subject.ID))
		who.Session = fmt.Sprintf("%s-%x", session, sum[:8])
	}
	if a.Tool = e.Action.Name; e.Resource.Type == "tool" {
		a.Tool = e.Resource.ID
		maps.Copy(args, properties)
	} else {
		args["resource"] = map[string]any{"type": e.Resource.Type, "id": e.Resource.ID, "properties": properties}
		args["context"] = around
	}
	var err error
	a.Args, err = action.Encode(args)
	return who, a, err
}
