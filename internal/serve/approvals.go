package serve

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
	"github.com/lidgate/lidgate/internal/identity"
	"github.com/lidgate/lidgate/internal/store"
)

const (
	// recentRecords is how much of a session's past comes with a request.
	recentRecords = 10
	// maxListed is the largest request that a list holds whole, so that no agent can bury the others' requests.
	maxListed = 32 << 10
)

// Approval is a request as a person sees it.
type Approval struct {
	ID      string    `json:"id"`
	Status  string    `json:"status"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
	Session string    `json:"session"`
	Agent   string    `json:"agent"`
	Role    string    `json:"role"`
	User    string    `json:"user"`
	Target  string    `json:"target"`
	action.Held
	// Shown is the action as text that hides nothing. Show it, and not Target or Action.
	Shown Shown `json:"shown"`

	// Votes names those who have approved, and Answerer whoever rejected.
	Votes    []string `json:"votes,omitempty"`
	Answerer string   `json:"answerer,omitempty"`
	Note     string   `json:"note,omitempty"`
	// CannotApprove and CannotReject say why this caller may not.
	CannotApprove string `json:"cannot_approve,omitempty"`
	CannotReject  string `json:"cannot_reject,omitempty"`
	// Abridged says that a list left out the action, which is too large. Its own route has it.
	Abridged bool `json:"abridged,omitempty"`
	// Recent is what the session did just before, the oldest first. A list leaves it out.
	Recent []action.Record `json:"recent,omitempty"`
}

// Shown holds an action's text, with control and look-alike characters escaped.
type Shown struct {
	Who    string `json:"who"`
	Target string `json:"target"`
	// Args is indented JSON.
	Args   string `json:"args,omitempty"`
	Reason string `json:"reason"`
}

// Answer is the body of an approval or a rejection.
type Answer struct {
	Note string `json:"note,omitempty"`
}

func newApproval(r *store.Request, p *identity.Principal, abridged bool) (Approval, error) {
	who := &r.Identity
	a := Approval{
		ID: r.ID, Status: r.Status, Created: r.Created, Expires: r.Expires, Votes: r.Votes, Answerer: r.Answerer, Note: r.Note,
		Session: who.Session, Agent: who.Agent, Role: who.Role, User: who.User.Name(),
	}
	if err := json.Unmarshal(r.Body, &a.Held); err != nil {
		return a, fmt.Errorf("request %s is damaged: %w", r.ID, err)
	}
	if abridged {
		a.Action, a.Touches, a.Reason = action.Action{}, action.Touches{}, action.Clip(a.Reason, 1000)
		a.Abridged, a.Target = true, a.Summary
		a.Shown = Shown{showWho(who), action.Printable(a.Summary), "too large for a list: `lidgate approvals " + a.ID + "` shows it", action.Printable(a.Reason)}
	} else {
		a.Target = a.Action.Target()
		a.Shown = Shown{showWho(who), showTarget(&a.Action), showArgs(a.Action.Args), action.Printable(a.Reason)}
	}
	if err := p.MayApprove(r); err != nil {
		a.CannotApprove = err.Error()
	}
	if err := p.MayReject(r); err != nil {
		a.CannotReject = err.Error()
	}
	return a, nil
}

func showWho(who *action.Identity) string {
	text := who.Agent
	if who.Role != "" {
		text += " (" + who.Role + ")"
	}
	if name := who.User.Name(); name != "" {
		text += " for " + name
	}
	for _, link := range slices.Backward(who.Chain) {
		text += ", from " + strings.TrimSpace(link.Agent+" ("+link.Role+")")
	}
	return action.Printable(strings.TrimSpace(strings.ReplaceAll(text, " ()", "")))
}

// showTarget quotes a command's words where a space would hide their edges.
func showTarget(a *action.Action) string {
	kind, _ := a.Kind() // the gate holds only what is one thing
	text := a.Target()
	if kind == action.Exec {
		words := slices.Clone(a.Exec)
		for i, word := range words {
			if word == "" || strings.ContainsAny(word, " \t\n'\"\\") {
				words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
			}
		}
		text = strings.Join(words, " ")
	}
	return action.Printable(string(kind) + " " + text)
}

// showArgs writes the arguments afresh, so that an escape cannot disguise a plain word.
func showArgs(args json.RawMessage) string {
	value, err1 := action.Decode(args)
	plain, err2 := action.Encode(value)
	if err1 != nil || err2 != nil {
		return action.Printable(string(args))
	}
	// Many values, nested deep, would be over a hundred times as large with their indents.
	var indented bytes.Buffer
	if indents(value, 0) > 2*len(plain)+4096 || json.Indent(&indented, plain, "", "  ") != nil {
		return action.Printable(string(plain))
	}
	lines := strings.Split(indented.String(), "\n")
	for i := range lines {
		lines[i] = action.Printable(lines[i])
	}
	return strings.Join(lines, "\n")
}

// indents adds up the depths of all that is in a value.
func indents(value any, depth int) int {
	sum := depth
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			sum += indents(item, depth+1)
		}
	case map[string]any:
		for _, item := range v {
			sum += indents(item, depth+1)
		}
	}
	return sum
}

func (s *service) approvals(r *http.Request, p *identity.Principal) (any, error) {
	pending, err := s.store.View(r.Context()).PendingRequests(time.Now())
	if err != nil {
		return nil, err
	}
	list := []Approval{}
	for i := range pending {
		if !p.Sees(&pending[i]) {
			continue
		}
		a, err := newApproval(&pending[i], p, len(pending[i].Body) > maxListed)
		if err != nil {
			return nil, err
		}
		list = append(list, a)
	}
	return list, nil
}

func (s *service) approval(r *http.Request, p *identity.Principal) (any, error) {
	id := r.PathValue("id")
	request, err := s.store.View(r.Context()).Request(id, time.Now())
	if err == nil && !p.Sees(&request) {
		err = store.ErrNotFound
	}
	if err != nil {
		return nil, missing(err, "request", id)
	}
	a, err := newApproval(&request, p, false)
	if err != nil || a.Session == "" {
		return a, err
	}
	before, err := s.store.List(r.Context(), store.Filter{Session: a.Session, Until: a.Created, Newest: true, Limit: recentRecords})
	for _, sealed := range slices.Backward(before) {
		a.Recent = append(a.Recent, sealed.Record)
	}
	return a, err
}

func (s *service) answer(approve bool) func(*http.Request, *identity.Principal) (any, error) {
	return func(r *http.Request, p *identity.Principal) (any, error) {
		var body Answer
		if err := api.Read(r, &body); err != nil {
			return nil, err
		}
		request, err := s.identities.Answer(r.Context(), p, r.PathValue("id"), approve, body.Note)
		if err != nil {
			return nil, missing(err, "request", r.PathValue("id"))
		}
		return newApproval(&request, p, false)
	}
}
