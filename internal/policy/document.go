package policy

import (
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

// Document is one policy file as it is written. The json tags are its keys.
type Document struct {
	Extends []Text `json:"extends"`
	Scope
	Tools     map[string]Description `json:"tools"`
	Endpoints map[string]Description `json:"endpoints"`
	Paths     map[string]PathLabels  `json:"paths"`
	Roles     []Role                 `json:"roles"`
	Rules     []Block                `json:"rules"`
	Evidence  []*Evidence            `json:"evidence"`
	Settings
}

// Scope holds the sections that a block of rules may also have, for its roles alone.
type Scope struct {
	Filesystem Filesystem `json:"filesystem"`
	Network    Network    `json:"network"`
	Execution  Execution  `json:"execution"`
	Limits     Limits     `json:"limits"`
}

// Text is a string and where it was written.
type Text struct {
	Value string
	Pos   Pos
}

// Filesystem is the short form for files.
type Filesystem struct {
	ReadOnly  []Text `json:"read_only"`
	ReadWrite []Text `json:"read_write"`
	NoDelete  []Text `json:"no_delete"`
	NoExec    []Text `json:"no_exec"`
	Denied    []Text `json:"denied"`
	Protected []Text `json:"protected"`
	Watched   []Text `json:"watched"`
	System    []Text `json:"system"`
}

// Network is the short form for endpoints.
type Network struct {
	Allowed   []Text          `json:"allowed_endpoints"`
	Denied    []Text          `json:"denied_endpoints"`
	RateLimit *Rate           `json:"rate_limit"`
	Hosts     map[string]Text `json:"hosts"`
	CAFiles   []Text          `json:"ca_files"`
}

// Execution is the short form for commands.
type Execution struct {
	Allowed []Text   `json:"allowed_commands"`
	Denied  []Text   `json:"denied_commands"`
	Env     []string `json:"env"`
}

// Description says what a tool or endpoint is. It grants nothing.
type Description struct {
	Pos    Pos           `json:"-"`
	Effect action.Effect `json:"effect" enum:"read,write,delete,send"`
	Risk   action.Risk   `json:"risk" enum:"L1,L2,L3,L4"`
	Labels []string      `json:"labels" enum:"private,untrusted"`
	// Targets names the arguments that say whom or what the action is aimed at.
	Targets []string `json:"targets"`
	// Vouches names the fields of the result whose values count as trusted targets.
	Vouches []string `json:"vouches"`
	Public  bool     `json:"public"`
	// Model marks a model's endpoint, to which a request is no send.
	Model bool `json:"model"`
	// Args lists the tool's arguments, for lint.
	Args []string `json:"args"`

	// These name the arguments that expand into parts.
	Path    []string `json:"path"`
	Reads   []string `json:"reads"`   // paths that are only read, whatever the effect
	Deletes []string `json:"deletes"` // paths that are removed, whatever the effect
	Dir     string   `json:"dir"`     // the folder that the other arguments start from
	URL     []string `json:"url"`
	Shell   string   `json:"shell"`
	SQL     *SQL     `json:"sql"`
}

// SQL says that an argument is a statement.
type SQL struct {
	Arg     string `json:"arg" required:""`
	Dialect string `json:"dialect" required:"" enum:"postgres,mysql,sqlite"`
	// Schema is a DDL file, or the name of a source.
	Schema string `json:"schema"`
}

// PathLabels describes a path.
type PathLabels struct {
	Pos    Pos      `json:"-"`
	Labels []string `json:"labels" enum:"private,untrusted"`
}

// Role is a name that an identity can have.
type Role struct {
	Pos  Pos    `json:"-"`
	Name string `json:"name" required:""`
	// Tools is a ceiling: nothing outside it can be granted. Left out, there is none.
	Tools     []string `json:"tools"`
	Delegates []Text   `json:"delegates"`
}

// Block is a group of rules for some roles.
type Block struct {
	Role      []Text      `json:"role" narrows:""`
	Owner     string      `json:"owner"`
	Reason    string      `json:"reason"`
	Tools     []ToolRule  `json:"tools"`
	Endpoints []MatchRule `json:"endpoints"`
	Commands  []MatchRule `json:"commands"`
	Scope
}

// Terms is what every long-form rule may say.
type Terms struct {
	Pos       Pos         `json:"-"`
	Verdict   action.Word `json:"action" required:"" enum:"allow,deny,ask,rewrite"`
	When      *Expr       `json:"when"`
	Reason    string      `json:"reason"`
	Owner     string      `json:"owner"`
	Risk      action.Risk `json:"risk" enum:"L1,L2,L3,L4"`
	Approvers []string    `json:"approvers" narrows:""`
	RateLimit *Rate       `json:"rate_limit"`
	Limits    *Budget     `json:"limits"`
	Rewrite   *Rewrite    `json:"rewrite"`
}

// ToolRule is a rule about tools.
type ToolRule struct {
	Name       []string      `json:"name" narrows:""`
	Server     []string      `json:"server" narrows:""`
	Effect     action.Effect `json:"effect" enum:"read,write,delete,send"`
	DataAccess []DataAccess  `json:"data_access" narrows:""`
	Text       string        `json:"text" enum:"allow,deny"`
	Terms
}

// MatchRule is a rule about endpoints or commands.
type MatchRule struct {
	Match    []Text   `json:"match" required:""`
	Programs []string `json:"programs" narrows:""`
	Terms
}

// Rewrite changes an action before it is judged.
type Rewrite struct {
	Args    map[string]*Expr `json:"args"`
	MaxRows int64            `json:"max_rows"`
}

// DataAccess is one entry of a tool rule's data_access list.
type DataAccess struct {
	Pos        Pos              `json:"-"`
	Table      []string         `json:"table" narrows:""`
	Fields     []string         `json:"fields" narrows:""`
	Mask       []string         `json:"mask"`
	Where      map[string]*Expr `json:"where"`
	Operations []string         `json:"operations" narrows:""`
	Functions  []string         `json:"functions"`
	Text       string           `json:"text" enum:"allow,deny"`
}

// Evidence is a way to earn a pass.
type Evidence struct {
	Pos     Pos             `json:"-"`
	Name    string          `json:"name" required:""`
	Role    []Text          `json:"role" narrows:""`
	About   string          `json:"about"`
	Owner   string          `json:"owner"`
	Unlocks Unlocks         `json:"unlocks" required:""`
	Submit  []string        `json:"submit"`
	Facts   map[string]Fact `json:"facts"`
	Checks  []Check         `json:"checks"`
	Review  *Review         `json:"review"`
	Consume *Consume        `json:"consume"`
	// Reusable evidence is checked afresh each time, and never used up.
	Reusable bool          `json:"reusable"`
	TTL      time.Duration `json:"ttl"`

	rules []*Rule
}

// Unlocks says which actions evidence can unlock.
type Unlocks struct {
	Tool     []Text `json:"tool"`
	Endpoint []Text `json:"endpoint"`
	Command  []Text `json:"command"`
	// When narrows that, by what can be known without any fact.
	When *Expr `json:"when"`
}

// Fact is one lookup in a source.
type Fact struct {
	Pos    Pos  `json:"-"`
	Source Text `json:"source" required:""`
	// Query is SQL for a database, a path for an HTTP source, or further words for a command.
	Query string `json:"query"`
	// Bind gives further :names a value.
	Bind map[string]*Expr `json:"bind"`
}

// Check is one condition on the facts.
type Check struct {
	Expect *Expr  `json:"expect" required:""`
	Else   string `json:"else"`
}

// Review is a question that a model may answer with no.
type Review struct {
	Question string  `json:"question" required:""`
	About    []*Expr `json:"about" required:""`
}

// Consume names what single-use evidence uses up.
type Consume struct {
	Kind string `json:"kind" required:""`
	ID   *Expr  `json:"id" required:""`
}
