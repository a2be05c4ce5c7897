package action

import (
	"context"
	"encoding/json"
)

// Gate is all that a door knows. The local gate and its HTTP client both implement it.
//
// With an error, a returned verdict denies and its reason is fit to show the agent, so a door
// can enforce the verdict and log the error.
type Gate interface {
	// Open starts or rejoins a session and returns its plan. It may be called any number of times.
	Open(ctx context.Context, who Identity, o Opening) (Plan, error)
	// Decide judges and records an action. It blocks while the action is held for a person.
	Decide(ctx context.Context, who Identity, a Action) (Verdict, error)
	// Finish settles an action and returns what may be released of its result.
	Finish(ctx context.Context, who Identity, r Result) (Verdict, error)
	// Submit offers evidence for the refusal id. An allow means that the action now has a pass.
	Submit(ctx context.Context, who Identity, id string, evidence map[string]string) (Verdict, error)
	// Watch reports kills and new policies. The channel closes when ctx ends.
	Watch(ctx context.Context, who Identity) (<-chan Event, error)
}

// Opening is what a door says when it opens a session.
type Opening struct {
	// Door is "run", "mcp", "hook", "proxy", "api" or "library".
	Door string `json:"door,omitempty"`
	// Command is what `run` starts.
	Command []string `json:"command,omitempty"`
	// Resume names state that outlives a session, such as an agent's saved conversations.
	// Sessions that share it share their labels.
	Resume string `json:"resume,omitempty"`
	// Tools are the tools on offer, for the plan to sort into visible and held.
	Tools []Offer `json:"tools,omitempty"`
}

// Offer is one tool that a server lists.
type Offer struct {
	Server string `json:"server,omitempty"`
	Name   string `json:"name"`
	// Digest covers the description and schemas. The first one seen for a Source is accepted.
	Digest string `json:"digest,omitempty"`
	// Source tells apart servers that share a name: their command or URL.
	Source string `json:"source,omitempty"`
	// Reshaped is set by the gate when results may be cut or masked, and so no longer fit their schema.
	Reshaped bool `json:"reshaped,omitempty"`
}

// Result is how an action ended.
type Result struct {
	// ID is the verdict's. With neither it nor Of, Result is the agent's own reply, which is only masked.
	ID string `json:"id,omitempty"`
	// Of stands in for ID at a door that sees the result apart from the call, as a hook does.
	Of     *Action         `json:"of,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	// Parts is a result that comes as several JSON values, such as MCP's content blocks.
	Parts []json.RawMessage `json:"parts,omitempty"`
	// Failed says that the result is an error. A model call that failed is not charged.
	Failed bool `json:"failed,omitempty"`
	// Usage is what a model call used. Without it, the call is charged all that it reserved.
	Usage *Usage `json:"usage,omitempty"`
	// CostUSD is any other cost.
	CostUSD float64 `json:"cost_usd,omitempty"`
}

// Usage counts a model call's tokens. The four counts do not overlap.
type Usage struct {
	Input      int64 `json:"input,omitempty"`
	Output     int64 `json:"output,omitempty"`
	CacheRead  int64 `json:"cache_read,omitempty"`
	CacheWrite int64 `json:"cache_write,omitempty"`
}

// Event is news for a door.
type Event struct {
	// Stop says that the session is over: close its connections and end its sandbox.
	Stop   bool   `json:"stop,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Policy is the version of a policy that has just come into force.
	Policy string `json:"policy,omitempty"`
}
