package action

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Word is one of the four verdicts. Any other value, the zero value included, denies.
type Word string

// The verdicts.
const (
	Allow   Word = "allow"
	Deny    Word = "deny"
	Ask     Word = "ask"
	Rewrite Word = "rewrite"
)

// Verdict is the gate's answer.
type Verdict struct {
	ID      string `json:"id,omitempty"`
	Verdict Word   `json:"verdict"`
	Reason  string `json:"reason,omitempty"`
	// Rule is the file and line of the rule that decided.
	Rule   string `json:"rule,omitempty"`
	Owner  string `json:"owner,omitempty"`
	Effect Effect `json:"effect,omitempty"`
	Risk   Risk   `json:"risk,omitempty"`
	// Args is what runs: a door passes on these arguments, not the ones it was given.
	Args json.RawMessage `json:"args,omitempty"`
	// Result and Parts are what the model may see of Result.Result and Result.Parts.
	Result json.RawMessage   `json:"result,omitempty"`
	Parts  []json.RawMessage `json:"parts,omitempty"`
	// Warning is text to show the model beside the result.
	Warning string   `json:"warning,omitempty"`
	Unlock  []Unlock `json:"unlock,omitempty"`
	Touches Touches  `json:"touches"`
	// RetryAfter is the seconds until a rate limit lets the action through.
	RetryAfter int `json:"retry_after,omitempty"`
	// Stop says that the session is over: killed, or its budget spent.
	Stop bool `json:"stop,omitempty"`
	// Monitored says that only monitoring let the action through.
	Monitored bool `json:"monitored,omitempty"`
	// Approved is set when a person approved this action. See Process.Approved.
	Approved string `json:"approved,omitempty"`

	// Finish says that the door must call Finish before it releases the result.
	Finish bool `json:"finish,omitempty"`
	// TextOnly says that results are cut to fields, so the door must withhold images and the like.
	TextOnly bool `json:"text_only,omitempty"`
	// Needs is set, on an unrecorded deny, when the gate wants the same action with more filled in.
	Needs *Needs `json:"needs,omitempty"`
	// Route tells the egress proxy how to carry a connection or request.
	Route *Route `json:"route,omitempty"`
	// Explain is filled for a dry run.
	Explain *Explain `json:"explain,omitempty"`
}

// Unlock names an evidence rule that could lift a refusal, and what to submit for it.
type Unlock struct {
	Evidence string   `json:"evidence"`
	Submit   []string `json:"submit"`
	// About says in the policy's words what the evidence must show.
	About string `json:"about,omitempty"`
}

// Touches lists the parts of an action, whatever the verdict.
type Touches struct {
	Tables  []string `json:"tables,omitempty"`
	Columns []string `json:"columns,omitempty"`
	// Written lists the tables that are changed or altered.
	Written   []string   `json:"written,omitempty"`
	Commands  [][]string `json:"commands,omitempty"`
	Reads     []string   `json:"reads,omitempty"`
	Writes    []string   `json:"writes,omitempty"`
	Deletes   []string   `json:"deletes,omitempty"`
	Endpoints []string   `json:"endpoints,omitempty"`
	Targets   []string   `json:"targets,omitempty"`
}

// Needs is what the gate lacks to decide.
type Needs struct {
	Body  bool     `json:"body,omitempty"`
	Links []string `json:"links,omitempty"`
}

// Route is the part of a verdict that only a door for HTTP reads.
type Route struct {
	// Inspect says that a connection must speak HTTP, and that each request is an action.
	Inspect bool `json:"inspect,omitempty"`
	// Sniff says to inspect a connection if it speaks HTTP, and else to ask again with Opaque set.
	Sniff bool `json:"sniff,omitempty"`
	// Named says that a rule names the host outright, so it may have a loopback or private address.
	Named bool `json:"named,omitempty"`
	// Secrets names the secrets that may go with this request, or "ssh_agent" for a connection.
	Secrets []string `json:"secrets,omitempty"`
	// Meter names the model API whose usage the proxy must report to Finish.
	Meter string `json:"meter,omitempty"`
	// Masks says that the policy masks output, for a door that guards the service which answers.
	Masks bool `json:"masks,omitempty"`
	// Body, when set, is sent unencoded in place of the request's body.
	Body []byte `json:"body,omitempty"`
	// Upstream, when set, is the base URL that gets the request in place of its own host.
	Upstream string `json:"upstream,omitempty"`
}

// Explain says why a dry run ended as it did.
type Explain struct {
	Overrode    []Citation `json:"overrode,omitempty"`
	NearestMiss *Citation  `json:"nearest_miss,omitempty"`
	// Matched lists the position of every rule that matched, for coverage.
	Matched []string `json:"matched,omitempty"`
}

// Citation points at a rule.
type Citation struct {
	Rule    string `json:"rule"`
	Verdict Word   `json:"verdict"`
	Text    string `json:"text"`
	Why     string `json:"why,omitempty"`
}

// Runs reports whether the action may run.
func (v *Verdict) Runs() bool { return v.Verdict == Allow || v.Verdict == Rewrite }

// Refusal words a refusal for a model. submit says how this door takes evidence.
func (v *Verdict) Refusal(submit func(id string, u Unlock) string) string {
	var b strings.Builder
	b.WriteString("Lidgate refused this: " + v.Reason)
	if v.Rule != "" {
		fmt.Fprintf(&b, " (%s)", v.Rule)
	}
	if v.RetryAfter > 0 {
		fmt.Fprintf(&b, "\nTry again in %d s.", v.RetryAfter)
	}
	for _, u := range v.Unlock {
		fmt.Fprintf(&b, "\nThe evidence %q can unlock it once", u.Evidence)
		if u.About != "" {
			fmt.Fprintf(&b, " (%s)", u.About)
		}
		fmt.Fprintf(&b, ": %s, then repeat the same action.", submit(v.ID, u))
	}
	return b.String()
}

// ProveCommand is the Refusal wording for a door whose agent has a shell.
func ProveCommand(id string, u Unlock) string {
	command := "run `lidgate prove " + id
	for _, name := range u.Submit {
		command += " " + name + "=VALUE"
	}
	return command + "`"
}
