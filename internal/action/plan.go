package action

import "time"

// Plan is what a door must set up for a session.
type Plan struct {
	// Identity is the caller's, with its session, role and mode settled.
	Identity Identity `json:"identity"`
	// Policy is the version of the policy in force.
	Policy string `json:"policy"`
	// Brief tells the agent what it may do, must ask for and can unlock.
	Brief string `json:"brief,omitempty"`
	// Evidence says that some evidence rule serves this identity.
	Evidence bool `json:"evidence,omitempty"`

	// Tools are the offers that this identity could call or unlock.
	Tools []Offer `json:"tools,omitempty"`
	// Held are the offers that changed since they were accepted.
	Held    []Offer           `json:"held,omitempty"`
	Servers map[string]Server `json:"servers,omitempty"`

	// Files holds one list of rules for the agent and one for each delegator. All must agree.
	Files [][]FileRule `json:"files,omitempty"`
	// Env lists the variables, or globs of them, that are passed into the sandbox.
	Env []string `json:"env,omitempty"`
	// TraceCommands says that the policy restricts commands, so each one is an action.
	TraceCommands bool    `json:"trace_commands,omitempty"`
	Sandbox       Sandbox `json:"sandbox,omitzero"`
	Quota         Quota   `json:"quota,omitzero"`
	Network       Network `json:"network,omitzero"`
}

// Access is what a file rule says of a path.
type Access string

// The accesses. Each but the last two is a key of the policy's filesystem section.
const (
	ReadOnly  Access = "read_only"
	ReadWrite Access = "read_write"
	NoDelete  Access = "no_delete" // writing without removal
	NoExec    Access = "no_exec"   // grants nothing; withholds running
	Denied    Access = "denied"
	Protected Access = "protected" // grants nothing; withholds writing, as the host obeys this path
	Watched   Access = "watched"   // grants nothing; each open is recorded
	System    Access = "system"    // read-only, and there even when a folder above it is denied
	Locked    Access = "locked"    // as Protected, but no grant lifts it: the policy's own files
)

// FileRule is one rule about files.
type FileRule struct {
	// Path is absolute and may be a glob. It covers all that lies below it.
	Path   string `json:"path"`
	Access Access `json:"access"`
	Rule   string `json:"rule,omitempty"`
}

// Quota bounds a sandbox. Zero means no bound.
type Quota struct {
	Processes int64         `json:"processes,omitempty"`
	Memory    int64         `json:"memory,omitempty"`     // bytes
	CPU       float64       `json:"cpu,omitempty"`        // cores
	CPUTime   time.Duration `json:"cpu_time,omitempty"`   // summed over all processes
	TempSpace int64         `json:"temp_space,omitempty"` // bytes
	Duration  time.Duration `json:"duration,omitempty"`
}

// Network is what the egress proxy needs beside verdicts.
type Network struct {
	// Hosts gives names fixed addresses.
	Hosts   map[string]string `json:"hosts,omitempty"`
	CAFiles []string          `json:"ca_files,omitempty"`
	// Inspects says that some connection may be decrypted, so the sandbox must trust the run's CA.
	Inspects bool `json:"inspects,omitempty"`
	// HostPorts are the ports of the host's loopback that a rule names.
	HostPorts []uint16 `json:"host_ports,omitempty"`
	// Secrets is keyed by variable name. The key "ssh_agent" stands for the user's ssh agent.
	Secrets map[string]Secret `json:"secrets,omitempty"`
}

// Secret says where a real secret comes from and where it may go. The door fetches it.
type Secret struct {
	Endpoints []string `json:"endpoints"`
	File      string   `json:"file,omitempty"`
	Command   []string `json:"command,omitempty"`
	// Dir is where Command runs: the policy's folder, where the files that it names are locked.
	Dir string `json:"-"`
	// Header and Query name a further header, and a query parameter, that may carry it.
	Header string `json:"header,omitempty"`
	Query  string `json:"query,omitempty"`
	// Optional lets the run start when the secret is not set.
	Optional bool `json:"optional,omitempty"`
}

// Server is an MCP server that the policy names.
type Server struct {
	Command []string          `json:"command,omitempty"`
	URL     string            `json:"url,omitempty"`
	Env     map[string]string `json:"env,omitempty"`     // ${VAR} is expanded at the door
	Headers map[string]string `json:"headers,omitempty"` // likewise
	// Policy is the policy of the server's own sandbox.
	Policy string `json:"policy,omitempty"`
	// Timeout bounds one call, as a duration such as "2m".
	Timeout string `json:"timeout,omitempty"`
}
