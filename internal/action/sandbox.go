package action

// Sandbox is the policy's `sandbox` section: comforts that the supervisor works out on the host.
// The JSON names are the policy's keys. Under `extends`, lists and maps add up and true wins.
type Sandbox struct {
	// Toolchains makes the toolchains on the operator's PATH readable.
	Toolchains bool `json:"toolchains,omitempty"`
	// GitIdentity passes in git's user name, e-mail address and ignore list, and lets a linked
	// worktree reach its repository.
	GitIdentity bool `json:"git_identity,omitempty"`
	// Caches lists folders of the private home that last from one run in this workspace to the next.
	Caches []string `json:"caches,omitempty"`
	// Keep is Caches for an agent's own state. Runs that share it share their labels.
	Keep []string `json:"keep,omitempty"`
	// Forget lists paths in those folders that are removed before each run, such as settings.
	Forget []string `json:"forget,omitempty"`
	// SetEnv sets variables inside. A leading ~/ stands for the home.
	SetEnv map[string]string `json:"set_env,omitempty"`
	// Files holds the text of small read-only files, by their absolute paths inside. One that the
	// policy shows from the host wins.
	Files map[string]string `json:"files,omitempty"`
	// Checkpoint turns on `run --checkpoint`.
	Checkpoint bool `json:"checkpoint,omitempty"`
}
