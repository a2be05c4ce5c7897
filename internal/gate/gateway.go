package gate

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/store"
)

// In the sandbox a hook sees an MCP call or a fetch, and the gateway or the proxy then sees it again.
// The agent can make up what a hook says, so that next door still judges all of the action. It is
// spared only the very counts that were made, and the very question that was answered.

// maxForeseen bounds the requests of one call that are carried to the proxy.
const maxForeseen = 32

// settled is the body of a pass that is carried to the next door.
type settled struct {
	Time     time.Time `json:"time"`
	Entries  []string  `json:"entries"`
	Question string    `json:"question,omitempty"`
	Approved string    `json:"approved,omitempty"`
}

func offeredKey(session, server string) string { return join("offered", session, server) }

// keepOffers notes which tools the gateway offers a sandbox, for its hooks to tell them by.
func (d *decision) keepOffers(tx *store.Tx, offers []action.Offer) error {
	if !d.who.Place.Sandboxed {
		return nil
	}
	names := map[string][]string{}
	for _, offer := range offers {
		names[offer.Server] = append(names[offer.Server], offer.Name)
	}
	for server, tools := range names {
		if err := tx.Keep(offeredKey(d.who.Session, server), d.who.Session, []byte(strings.Join(tools, "\n")), d.now.Add(7*24*time.Hour)); err != nil {
			return err
		}
	}
	return nil
}

// flattened is a name as any agent may spell it inside its own name for a tool.
func flattened(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return '_'
	}, name)
}

// servedTool returns the call that a name such as mcp__crm__refund stands for, if one fits best.
// The agent's settings may call the server anything, so the name need only end in a tool on offer.
func (d *decision) servedTool() (call action.Action, ok bool) {
	given := flattened(d.act.Tool)
	if !strings.HasPrefix(given, "mcp_") {
		return call, false
	}
	best := 0
	consider := func(server, tool string) {
		before, fits := strings.CutSuffix(given, "_"+flattened(tool))
		score := len(tool)
		if strings.HasSuffix(strings.TrimSuffix(before, "_"), "_"+flattened(server)) {
			score += maxName
		}
		if fits && tool != "" && score >= best {
			call, ok, best = action.Action{Server: server, Tool: tool, Args: d.act.Args}, score > best, score
		}
	}
	for server := range d.rules.Servers {
		offered, _ := d.store.View(d.ctx).Kept(offeredKey(d.who.Session, server), d.who.Session, d.now) // at worst it counts twice
		for tool := range strings.SplitSeq(string(offered), "\n") {
			consider(server, tool)
		}
		if rest, named := strings.CutPrefix(strings.TrimLeft(d.act.Tool[len("mcp"):], "_"), server+"_"); named && len(offered) == 0 {
			consider(server, strings.TrimPrefix(rest, "_"))
		}
	}
	return call, ok
}

// coming returns the actions that the gateway or the proxy will make of a hook's call.
func (d *decision) coming() (actions []action.Action) {
	if d.kind != action.Tool || !d.who.Place.Sandboxed || d.act.Server != "" || d.act.Dry || d.submitting {
		return nil
	}
	if call, ok := d.servedTool(); ok {
		return []action.Action{call}
	}
	for _, p := range d.parts {
		if p.Kind == action.HTTP && len(actions) < maxForeseen {
			actions = append(actions, action.Action{HTTP: p.Method + " " + p.URL.String()})
		}
	}
	return actions
}

// foresee judges a hook's call as the next door will, and takes on what that would ask.
func (d *decision) foresee() {
	for _, a := range d.coming() {
		a.Dry = true
		next := d.begin(d.ctx, d.rules, &d.who, &a)
		err := next.judge()
		if err != nil && len(next.unmatched) == 0 {
			continue // that door will refuse it in its own words
		}
		// Evidence comes before a question, and an approver must see the arguments that will run.
		if d.next = append(d.next, next); err != nil || canonical(next.act.Args) != canonical(a.Args) {
			next.asks = nil
		}
		if len(next.asks) > 0 {
			d.asks, d.v.Risk = append(slices.Clone(next.asks), d.asks...), max(d.v.Risk, next.v.Risk)
			d.matched = append(d.matched, next.matched...) // for their approvers
		}
	}
}

func (d *decision) asksForNext() bool {
	return slices.ContainsFunc(d.next, func(next *decision) bool { return len(next.asks) > 0 })
}

// question stands for why a person is asked, and who may answer.
func (d *decision) question() string {
	pieces := []string{string(d.v.Risk), join(d.approverGroups...)}
	for _, f := range d.asks {
		pieces = append(pieces, f.at, f.reason)
	}
	return digest(pieces...)
}

// carryOn issues a pass for each foreseen action. What was counted once goes with the first alone.
func (d *decision) carryOn(tx *store.Tx) (err error) {
	for i, next := range d.next {
		s := settled{Time: d.now}
		if i == 0 {
			s.Entries = d.bill.Entries()
		}
		if len(next.asks) > 0 && d.v.Approved != "" {
			s.Question, s.Approved = next.question(), d.v.Approved
		}
		if len(s.Entries) == 0 && s.Approved == "" {
			continue
		}
		pass := d.pass(carriedPass, next.approvalDigest(), d.now.Add(carriedLife))
		if pass.Body, err = json.Marshal(s); err != nil {
			return err
		}
		if err := tx.IssuePass(pass); err != nil {
			return err
		}
	}
	return nil
}

// spendSettled finds what a hook has settled of the gateway's call or the proxy's request.
func (d *decision) spendSettled(tx *store.Tx) error {
	foreseeable := d.kind == action.Tool && d.act.Server != "" || d.kind == action.HTTP && d.act.Body == nil
	if d.settled = (settled{}); !foreseeable || !d.who.Place.Sandboxed {
		return nil
	}
	pass, err := tx.SpendPass(d.holder(), d.approvalDigest(), carriedPass, d.now)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(pass.Body, &d.settled)
}
