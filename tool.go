package lidgate

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
)

// Result is how a guarded call ended.
type Result struct {
	// Text is what to hand to the model: the result, the tool's error, or the refusal.
	Text string
	// Value is the result as JSON, cut and masked. It is nil when IsError is set.
	Value json.RawMessage
	// IsError says that the call was refused or failed.
	IsError bool
	// Verdict is the gate's word on the call, or its refusal to release the result.
	Verdict Verdict
}

// Guard returns a function that runs tool only as the policy allows, and releases only what the
// policy lets out of its result or error. In must have a JSON object as its form: that is what is
// judged, and after a rewrite the tool gets the new arguments.
func Guard[In, Out any](name string, tool func(context.Context, In) (Out, error)) func(context.Context, *Session, In) Result {
	return func(ctx context.Context, s *Session, in In) Result {
		args, err := action.Encode(in)
		if err != nil {
			return refusal(action.Denial(fmt.Errorf("the arguments have no JSON form: %w", err)))
		}
		if s == nil {
			return refusal(Verdict{Verdict: Deny, Reason: "the call has no session"})
		}
		v := s.Decide(ctx, Action{Tool: name, Args: args})
		if !v.Runs() {
			return refusal(v)
		}
		var value []byte
		if in, err = judged(in, args, v.Args); err == nil {
			var out Out
			if out, err = tool(ctx, in); err == nil {
				value, err = action.Encode(out)
			}
		}
		if err != nil {
			value = quote(err.Error())
		}
		return s.release(ctx, v, action.Result{ID: v.ID, Result: value, Failed: err != nil})
	}
}

// judged returns the arguments that the gate let through, given those that it was asked about.
func judged[In any](in In, asked, final []byte) (In, error) {
	if bytes.Equal(asked, final) {
		return in, nil
	}
	before, _ := action.DecodeObject(asked) // the gate has read both
	after, _ := action.DecodeObject(final)
	if reflect.DeepEqual(before, after) {
		return in, nil
	}
	var rewritten In
	dec := json.NewDecoder(bytes.NewReader(final))
	dec.UseNumber()
	dec.DisallowUnknownFields() // dropping what a rewrite added would undo it
	if err := dec.Decode(&rewritten); err != nil {
		return rewritten, fmt.Errorf("the rewritten arguments do not fit the tool: %w", err)
	}
	return rewritten, nil
}

func (s *Session) release(ctx context.Context, v Verdict, r action.Result) Result {
	if v.Finish {
		released := s.finish(ctx, r)
		if !released.Runs() {
			return refusal(released)
		}
		r.Result, v.Warning = released.Result, released.Warning
	}
	result := Result{Text: text(r.Result), IsError: r.Failed, Verdict: v}
	if !r.Failed {
		result.Value = r.Result
	}
	if v.Warning != "" {
		result.Text += "\n\n" + v.Warning
	}
	return result
}

func refusal(v Verdict) Result {
	return Result{IsError: true, Verdict: v, Text: v.Refusal(func(id string, u Unlock) string {
		return fmt.Sprintf("submit %s as evidence for the id %s", strings.Join(u.Submit, ", "), id)
	})}
}
