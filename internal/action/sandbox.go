package action

// Sandbox is the policy's `sandbox` section: comforts that the supervisor works out on the host.
// The JSON names are the policy's keys. Under `extends`, lists and maps add up and true wins.
type Sandbox struct {
	// Toolchains makes the toolchains on the operator's PATH readable.
	Toolchains bool `json:"toolchains,omitempty"`
	// GitIdentity passes in git's user name and e-mail address.
	GitIdentity bool `json:"git_identity,omitempty"`
	// Keep lists paths under the private home that last from one run in this workspace to the next.
	Keep []string `json:"keep,omitempty"`
	// SetEnv sets variables inside.
	SetEnv map[string]string `json:"set_env,omitempty"`
	// Checkpoint turns on `run --checkpoint`.
	Checkpoint bool `json:"checkpoint,omitempty"`
}
