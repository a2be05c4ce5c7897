package gate

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/store"
)

// In the sandbox a hook sees an MCP call under the agent's name for it, and the gateway then sees it
// under the server's. The agent can make up what a hook says, so the gateway still judges all of the
// call. It is spared only the very counts that were made, and the very question that was answered.

// settled is the body of a pass that is carried to the gateway.
type settled struct {
	Time     time.Time `json:"time"`
	Entries  []string  `json:"entries"`
	Question string    `json:"question,omitempty"`
	Approved string    `json:"approved,omitempty"`
}

// servedTool reads a name such as mcp__crm__refund. It reports false unless that fits one server alone.
func (d *decision) servedTool() (server, tool string, ok bool) {
	found := 0
	for name := range d.rules.Servers {
		for _, gap := range []string{"__", "_"} {
			if rest, cut := strings.CutPrefix(d.act.Tool, "mcp"+gap+name+gap); cut {
				server, tool, found = name, rest, found+1
			}
		}
	}
	return server, tool, found == 1
}

// foreseeGateway judges a hook's call as the gateway will, and takes on what that would ask.
func (d *decision) foreseeGateway() {
	if d.kind != action.Tool || !d.who.Place.Sandboxed || d.act.Server != "" || d.act.Dry || d.submitting {
		return
	}
	server, tool, ok := d.servedTool()
	if !ok {
		return
	}
	next := d.begin(d.ctx, d.rules, &d.who, &action.Action{Server: server, Tool: tool, Args: d.act.Args, Dry: true})
	err := next.judge()
	if err != nil && len(next.unmatched) == 0 {
		return // the gateway will refuse it in its own words
	}
	// Evidence comes before a question, and an approver must see the arguments that will run.
	if d.next = next; err != nil || canonical(next.act.Args) != canonical(d.act.Args) {
		next.asks = nil
	}
	if len(next.asks) > 0 {
		d.asks, d.v.Risk = append(slices.Clone(next.asks), d.asks...), max(d.v.Risk, next.v.Risk)
		d.matched = append(d.matched, next.matched...) // for their approvers
	}
}

func (d *decision) asksForGateway() bool { return d.next != nil && len(d.next.asks) > 0 }

// question stands for why a person is asked, and who may answer.
func (d *decision) question() string {
	pieces := []string{string(d.v.Risk), join(d.approverGroups...)}
	for _, f := range d.asks {
		pieces = append(pieces, f.at, f.reason)
	}
	return digest(pieces...)
}

func (d *decision) carryToGateway(tx *store.Tx) (err error) {
	if d.next == nil {
		return nil
	}
	s := settled{Time: d.now, Entries: d.bill.Entries()}
	if d.asksForGateway() && d.v.Approved != "" {
		s.Question, s.Approved = d.next.question(), d.v.Approved
	}
	if len(s.Entries) == 0 && s.Approved == "" {
		return nil
	}
	pass := d.pass(carriedPass, d.next.approvalDigest(), d.now.Add(carriedLife))
	if pass.Body, err = json.Marshal(s); err != nil {
		return err
	}
	return tx.IssuePass(pass)
}

// spendSettled finds what a hook has settled of the gateway's call.
func (d *decision) spendSettled(tx *store.Tx) error {
	if d.settled = (settled{}); d.kind != action.Tool || d.act.Server == "" || !d.who.Place.Sandboxed {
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
