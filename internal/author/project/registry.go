package project

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

// ask returns what a toolchain prints, or "" if it is missing or fails. It runs in the home folder,
// where the project cannot choose the program that answers.
func (p place) ask(argv ...string) string {
	ctx, cancel := context.WithTimeout(p.ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	// These keep go from fetching a toolchain, let cargo print its settings, and keep pip's lines whole.
	cmd.Dir, cmd.Env, cmd.WaitDelay = p.home, append(os.Environ(), "GOTOOLCHAIN=local", "RUSTC_BOOTSTRAP=1", "COLUMNS=2000"), time.Second
	out, err := cmd.Output()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(out))
}

// add notes a registry and returns its URL without credentials, or "" if it is no web address.
// With wholeHost, the packages may lie beside the index and not below it.
func (t *Toolchain) add(raw string, wholeHost bool) string {
	parsed, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return ""
	}
	parsed.User, parsed.RawQuery, parsed.Fragment = nil, "", ""
	u, err := action.ParseURL(parsed.String())
	if err != nil || strings.Contains(u.Path, "*") {
		return ""
	}
	clean := u.String()
	if wholeHost {
		u.Path = "/"
	}
	if base := strings.TrimSuffix(u.String(), "/"); !slices.Contains(t.Registries, base) {
		t.Registries = append(t.Registries, base)
	}
	return clean
}

func (t *Toolchain) setEnv(name, value string) {
	if value != "" {
		t.env[name] = value
	}
}

func (p place) npm(t *Toolchain) {
	t.Commands = p.npmCommands()
	var config map[string]any
	_ = json.Unmarshal([]byte(p.ask("npm", "config", "list", "--json")), &config) // no answer, no registry
	if config["registry"] == nil {
		config = map[string]any{"registry": p.ask("npm", "config", "get", "registry")}
	}
	// npm would put the user's variables, secrets among them, into an address that the project chose.
	for line := range strings.Lines(string(read(filepath.Join(p.dir, ".npmrc")))) {
		key, value, _ := strings.Cut(line, "=")
		key, words := strings.TrimSpace(key), strings.Fields(value)
		if len(words) > 0 && !strings.Contains(line, "${") && os.Getenv("npm_config_"+key)+os.Getenv(strings.ToUpper("npm_config_"+key)) == "" {
			config[key] = strings.Trim(words[0], `"'`)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if address, _ := config[key].(string); key == "registry" {
			t.setEnv("npm_config_registry", t.add(address, false))
		} else if strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry") {
			t.setEnv("npm_config_"+key, t.add(address, false))
		}
	}
}

func (p place) golang(t *Toolchain) {
	t.Commands = []string{"go build", "go test", "go vet"}
	proxies, sums, _ := strings.Cut(p.ask("go", "env", "GOPROXY", "GOSUMDB"), "\n")
	var usable []string
	for proxy := range strings.FieldsFuncSeq(proxies, func(r rune) bool { return r == ',' || r == '|' }) {
		if address := t.add(proxy, false); address != "" {
			usable = append(usable, strings.TrimSuffix(address, "/"))
		}
	}
	t.setEnv("GOPROXY", strings.Join(usable, ","))
	// Without these, the names of private modules would go to a public server.
	for _, name := range []string{"GONOPROXY", "GONOSUMDB"} {
		t.setEnv(name, p.ask("go", "env", name))
	}
	// The form is NAME[+KEY] [URL].
	switch words := strings.Fields(sums); {
	case len(words) == 2:
		t.setEnv("GOSUMDB", words[0]+" "+t.add(words[1], false))
	case len(words) == 1:
		if name, _, _ := strings.Cut(words[0], "+"); name != "off" {
			t.add("https://"+name, false)
		}
		t.setEnv("GOSUMDB", words[0])
	}
}

// pipHosts prints the host of pip's own default index, and the one on which that keeps its files.
const pipHosts = "from pip._internal.models.index import PyPI as p; print(p.netloc, p.file_storage_domain)"

func (p place) pip(t *Toolchain) {
	t.Commands = []string{"pytest", "python3 -m pytest", "python -m pytest"}
	// Only its help shows the index in force whether or not one is configured.
	help := p.ask("pip", "install", "--help")
	if help == "" {
		help = p.ask("python3", "-I", "-m", "pip", "install", "--help")
	}
	_, rest, _ := strings.Cut(help, "--index-url <url>")
	_, rest, _ = strings.Cut(rest, "(default")
	index, _, _ := strings.Cut(rest, ")")
	index = t.add(strings.Join(strings.Fields(strings.TrimPrefix(index, ":")), ""), true)
	t.setEnv("PIP_INDEX_URL", index)
	if host, files, found := strings.Cut(p.ask("python3", "-I", "-c", pipHosts), " "); found && strings.HasPrefix(index, "https://"+host+"/") {
		t.add("https://"+files, true)
	}
}

// mayHoldSecret looks for a token, a password in an address, or variables that builds are given.
func mayHoldSecret(settings []byte) bool {
	return regexp.MustCompile(`(?i)token|secret|passw|@|\benv\b`).Match(settings)
}

func (p place) cargo(t *Toolchain) {
	t.Commands = []string{"cargo build", "cargo check", "cargo test", "cargo clippy"}
	var config struct {
		Source, Registries map[string]struct{ Registry, Index string }
	}
	_ = json.Unmarshal([]byte(p.ask("cargo", "-Zunstable-options", "config", "get", "--format=json")), &config) // no answer, no registry
	for _, table := range []map[string]struct{ Registry, Index string }{config.Source, config.Registries} {
		for _, name := range slices.Sorted(maps.Keys(table)) {
			t.add(strings.TrimPrefix(table[name].Registry+table[name].Index, "sparse+"), true)
		}
	}
	home := os.Getenv("CARGO_HOME")
	if home == "" {
		home = filepath.Join(p.home, ".cargo")
	}
	configured := len(t.Registries) > 0
	if settings := read(filepath.Join(p.home, ".cargo", "config.toml")); configured && mayHoldSecret(settings) {
		t.Advice = "~/.cargo/config.toml may hold a secret, so it stays hidden; name the registry in this project's .cargo/config.toml"
	} else if configured && settings != nil {
		t.files = []string{"~/.cargo/config.toml"}
	}
	// Cargo prints no default, but keeps each index that it has used as HOST-HASH, with the address of its downloads.
	indexes, _ := filepath.Glob(filepath.Join(home, "registry", "index", "*-*", "config.json"))
	for _, name := range indexes {
		var index struct{ DL string }
		if json.Unmarshal(read(name), &index) != nil {
			continue
		}
		if folder := filepath.Base(filepath.Dir(name)); len(config.Source) == 0 { // or else it is replaced
			t.add("https://"+folder[:strings.LastIndexByte(folder, '-')], true)
		}
		downloads, _, _ := strings.Cut(index.DL, "{")
		t.add(downloads, true)
	}
}
