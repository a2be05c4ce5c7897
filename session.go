package lidgate

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/remote"
)

// Session is one run of an agent. It is safe for concurrent use, and needs no closing.
type Session struct {
	gate  *Gate
	who   Identity
	brief string
	// caller is the token of the agent that this one acts for, which a server must see each time.
	caller string
}

// Session starts a session, or rejoins the one that who names. Take who from your own records or
// sign-in, never from the model's words. With a server, what its token fixes wins.
func (g *Gate) Session(ctx context.Context, who Identity) (*Session, error) {
	who.Vouches = true // the program that embeds the gate is trusted, unlike its model
	return (&Session{gate: g, who: who}).open(ctx)
}

func (s *Session) open(ctx context.Context) (*Session, error) {
	plan, err := s.gate.gate.Open(s.context(ctx), s.who, action.Opening{Door: "library"})
	if err != nil {
		return nil, err
	}
	if s.brief = plan.Brief; s.caller == "" { // a server adds the caller anew to each call
		s.who = plan.Identity
	}
	return s, nil
}

func (s *Session) context(ctx context.Context) context.Context {
	if s.caller == "" {
		return ctx
	}
	return remote.WithCaller(ctx, s.caller)
}

// For returns the session as it acts for the agent that holds token. Each action must then be
// allowed for both, and they share budgets and labels.
func (s *Session) For(ctx context.Context, token string) (*Session, error) {
	if token == "" {
		return nil, errors.New("the caller's token is empty")
	}
	if s.caller != "" {
		return nil, errors.New("the session already acts for a caller")
	}
	acting := &Session{gate: s.gate, who: s.who}
	var err error
	if s.gate.tokens == nil {
		acting.caller = token
	} else if acting.who, err = s.gate.tokens.ActFor(ctx, s.who, token); err != nil {
		return nil, err
	}
	return acting.open(ctx)
}

// ID returns the session's id, as `lidgate log --session` and `lidgate kill --session` take it.
func (s *Session) ID() string { return s.who.Session }

// Brief returns, for a system prompt, what the agent may do, must ask for and can unlock.
func (s *Session) Brief() string { return s.brief }

// Tools returns those of the named tools that the agent could call or unlock.
func (s *Session) Tools(ctx context.Context, names ...string) ([]string, error) {
	opening := action.Opening{Door: "library"}
	for _, name := range names {
		opening.Tools = append(opening.Tools, action.Offer{Name: name})
	}
	plan, err := s.gate.gate.Open(s.context(ctx), s.who, opening)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !slices.ContainsFunc(plan.Tools, func(o action.Offer) bool { return o.Name == name })
	}), nil
}

// Prompt reports the user's own text. The flow guard trusts the targets that it names.
func (s *Session) Prompt(ctx context.Context, text string) Verdict {
	return s.Decide(ctx, Action{Prompt: text})
}

// Decide judges and records any action, and waits while it is held for a person. The caller
// enforces the verdict. Any error gives one that denies, with the reason.
func (s *Session) Decide(ctx context.Context, a Action) Verdict {
	return enforced(s.gate.gate.Decide(s.context(ctx), s.who, a))
}

// Submit offers evidence for the refusal id. If the verdict runs, the refused action has a pass,
// and the agent should repeat it.
func (s *Session) Submit(ctx context.Context, id string, evidence map[string]string) Verdict {
	return enforced(s.gate.gate.Submit(s.context(ctx), s.who, id, evidence))
}

// Mask returns the agent's reply as the policy lets the user see it. A reply that holds something
// the policy blocks is an error.
func (s *Session) Mask(ctx context.Context, reply string) (string, error) {
	v := s.finish(ctx, action.Result{Result: quote(reply)})
	if !v.Runs() {
		return "", errors.New(v.Reason)
	}
	return text(v.Result), nil
}

// finish goes on after ctx ends: an action that has run must be settled.
func (s *Session) finish(ctx context.Context, r action.Result) Verdict {
	return enforced(s.gate.gate.Finish(context.WithoutCancel(s.context(ctx)), s.who, r))
}

func enforced(v Verdict, err error) Verdict {
	if err != nil && (v.Runs() || v.Reason == "") {
		return action.Denial(err)
	}
	return v
}

func quote(s string) json.RawMessage {
	quoted, _ := action.Encode(s) // a string always has a JSON form
	return quoted
}

// text returns a string's contents, and any other value as JSON.
func text(value json.RawMessage) string {
	if len(value) == 0 || value[0] != '"' {
		return string(value)
	}
	contents, _ := jsontext.AppendUnquote(nil, value) // its only error is bad Unicode, which it replaces
	return string(contents)
}
