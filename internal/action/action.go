// Package action holds Lidgate's vocabulary as types: who tries what, the verdict, and the gate
// that joins them. The JSON forms are public: `check -`, policy tests and the HTTP API share them.
package action

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Kind says which sort of thing an action is.
type Kind string

// The kinds. Each is also the JSON key that holds the action.
const (
	Tool    Kind = "tool"
	HTTP    Kind = "http"
	Connect Kind = "connect"
	Exec    Kind = "exec"
	Shell   Kind = "shell"
	Read    Kind = "read"
	Write   Kind = "write"
	Delete  Kind = "delete"
	Prompt  Kind = "prompt"
)

// Action is one thing that an agent tries. Exactly one of the first nine fields is set.
type Action struct {
	Tool    string   `json:"tool,omitempty"`
	HTTP    string   `json:"http,omitempty"`    // "METHOD URL"
	Connect string   `json:"connect,omitempty"` // "host:port"
	Exec    []string `json:"exec,omitempty"`
	Shell   string   `json:"shell,omitempty"`
	Read    string   `json:"read,omitempty"`
	Write   string   `json:"write,omitempty"`
	Delete  string   `json:"delete,omitempty"`
	Prompt  string   `json:"prompt,omitempty"` // the user's own text

	// Server is the MCP server that offers Tool.
	Server string `json:"server,omitempty"`
	// Args is a tool's arguments, or stands for an HTTP request's JSON body.
	Args json.RawMessage `json:"args,omitempty"`
	// Dir is the folder that relative paths start from; the default is the workspace.
	Dir string `json:"dir,omitempty"`
	// Program is the real path of the program that is started, or that opens the connection.
	Program string `json:"program,omitempty"`
	// Body is an HTTP request's body, nil when it has none.
	Body *Body `json:"body,omitempty"`
	// Opaque says that a connection, asked about again after Route.Sniff, does not speak HTTP.
	Opaque bool `json:"opaque,omitempty"`
	// Refused is the door's own reason to refuse, such as a private address. The gate records a deny.
	Refused string `json:"refused,omitempty"`

	// Dry asks for an explained verdict that holds, spends and records nothing.
	Dry bool `json:"dry,omitempty"`
	// DoorAsks says that the door can put an ask to the user itself. The gate then answers ask
	// instead of holding the action, where that user's word is enough.
	DoorAsks bool `json:"door_asks,omitempty"`
	// Links maps paths to their real paths. A door whose files the gate cannot see sets it,
	// empty at first, and fills in what Needs.Links asks for.
	Links map[string]string `json:"links,omitzero"`
	// Process is what the sandbox saw of the program. A door must never take it from an agent.
	Process *Process `json:"process,omitempty"`
}

// Body is the body of an HTTP request.
type Body struct {
	Type string `json:"type,omitempty"` // the Content-Type header
	// Encoding is the Content-Encoding header. Data stays as it was sent.
	Encoding string `json:"encoding,omitempty"`
	Data     []byte `json:"data,omitempty"`
	// Unread says that Data is not filled yet; the gate asks for it with Needs.Body.
	Unread bool `json:"unread,omitempty"`
	// Stream says that Data cannot be had: an upgrade, or more than MaxBody. It gets no pass.
	Stream bool `json:"stream,omitempty"`
}

// MaxBody is the largest request body that is buffered to be judged.
const MaxBody = 32 << 20

// Process describes Action.Program as the sandbox's supervisor found it.
type Process struct {
	// Names are the names under which the operator's PATH reaches the program, from folders that
	// the sandbox cannot write. A rule that allows a bare name matches only these.
	Names []string `json:"names,omitempty"`
	// Serves names the allowed program whose helper or interpreter this one is.
	Serves string `json:"serves,omitempty"`
	// Approved is the Verdict.Approved of the command that this program is, or serves. It makes a
	// command, its helpers and their connections one question.
	Approved string `json:"approved,omitempty"`
}

// Kind returns what a is, or an error unless it is exactly one thing.
func (a *Action) Kind() (Kind, error) {
	var found Kind
	for _, k := range [...]struct {
		kind Kind
		set  bool
	}{
		{Tool, a.Tool != ""}, {HTTP, a.HTTP != ""}, {Connect, a.Connect != ""},
		{Exec, len(a.Exec) > 0}, {Shell, a.Shell != ""}, {Read, a.Read != ""},
		{Write, a.Write != ""}, {Delete, a.Delete != ""}, {Prompt, a.Prompt != ""},
	} {
		if !k.set {
			continue
		}
		if found != "" {
			return "", fmt.Errorf("an action is one thing, but this has both %q and %q", found, k.kind)
		}
		found = k.kind
	}
	if found == "" {
		return "", errors.New("an action needs one of tool, http, connect, exec, shell, read, write, delete or prompt")
	}
	return found, nil
}

// Target names what a is aimed at, in one line of the agent's own text.
func (a *Action) Target() string {
	if len(a.Exec) > 0 {
		return strings.Join(a.Exec, " ")
	}
	return a.Tool + a.HTTP + a.Connect + a.Shell + a.Read + a.Write + a.Delete
}

// Effect is what an action does to the world.
type Effect string

// The effects.
const (
	Reads   Effect = "read"
	Writes  Effect = "write"
	Deletes Effect = "delete"
	Sends   Effect = "send"
)

// Graver reports whether e does more to the world than other. Any effect is graver than none.
func (e Effect) Graver(other Effect) bool {
	order := []Effect{Reads, Writes, Sends, Deletes}
	return slices.Index(order, e) > slices.Index(order, other)
}

// Risk is a level from L1 to L4. The levels order as their names do.
type Risk string

// The levels: L1 runs, L2 is recorded durably, L3 needs one approver and L4 two.
const (
	L1 Risk = "L1"
	L2 Risk = "L2"
	L3 Risk = "L3"
	L4 Risk = "L4"
)

// The labels that a session picks up from what it reads.
const (
	Private   = "private"
	Untrusted = "untrusted"
)
