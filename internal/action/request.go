package action

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Request is the one JSON shape of an action: who tries it and, for a replay, what it returned.
type Request struct {
	Identity
	Action
	Result json.RawMessage `json:"result,omitempty"`
}

// ParseRequest reads one request. A key that it does not know is an error, since a misspelt
// "role" or "args" would otherwise be judged as something else.
func ParseRequest(text []byte) (*Request, error) {
	if len(text) > MaxMessage {
		return nil, fmt.Errorf("it is larger than %d MiB", MaxMessage>>20)
	}
	var r struct {
		Request
		ID jsontext.Value `json:"id"` // the caller's own
	}
	// The gate refuses duplicate keys among the arguments, with a verdict.
	if err := jsonv2.Unmarshal(text, &r, jsonv2.RejectUnknownMembers(true), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && strings.Count(string(syntax.JSONPointer), "/") > MaxDepth {
			return nil, fmt.Errorf("bad JSON: nested deeper than %d levels", MaxDepth)
		}
		fault, ok := errors.AsType[*jsonv2.SemanticError](err)
		switch {
		case !ok:
			return nil, fmt.Errorf("bad JSON: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
		case fault.JSONPointer == "":
			return nil, errors.New("an action is one JSON object, on a line of its own")
		case errors.Is(fault.Err, jsonv2.ErrUnknownName):
			return nil, fmt.Errorf("unknown key %q", Clip(fault.JSONPointer.LastToken(), 80))
		}
		return nil, fmt.Errorf("%q has a value of the wrong type; an action is a JSON object", Clip(fault.JSONPointer.LastToken(), 80))
	}
	_, err := r.Kind()
	return &r.Request, err
}

// Over returns the identity with what it leaves out taken from base.
func (who Identity) Over(base Identity) Identity {
	base.Agent, base.Role, base.Mode = cmp.Or(who.Agent, base.Agent), cmp.Or(who.Role, base.Role), cmp.Or(who.Mode, base.Mode)
	base.Session, base.Task, base.Place = cmp.Or(who.Session, base.Session), cmp.Or(who.Task, base.Task), cmp.Or(who.Place, base.Place)
	if who.User != nil {
		base.User = who.User
	}
	if who.Chain != nil {
		base.Chain = who.Chain
	}
	return base
}

// Replay decides a request and, unless that denies, finishes it with its result.
func Replay(ctx context.Context, g Gate, who Identity, r *Request) (Verdict, error) {
	v, err := g.Decide(ctx, who, r.Action)
	if err != nil || v.Verdict == Deny || len(r.Result) == 0 || r.Dry {
		return v, err
	}
	finished, err := g.Finish(ctx, who, Result{ID: v.ID, Result: r.Result})
	if v.Result, v.Warning = finished.Result, finished.Warning; !finished.Runs() {
		v.Result, _ = Encode(finished.Reason) // that is what the model would see
	}
	return v, err
}
