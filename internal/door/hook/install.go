package hook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"mvdan.cc/sh/v3/syntax"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// orBlock makes a missing or killed program block too, as every agent does on status 2.
const orBlock = " || exit 2"

// Installation is one agent's hooks in one project.
type Installation struct {
	Agent string `json:"agent"`
	// File holds the hooks, and is relative to the project.
	File    string `json:"file"`
	Command string `json:"command"`
	// Advice is what the user must still do.
	Advice []string `json:"advice,omitempty"`

	dir      string
	protocol *protocol
	text     []byte
}

// Prepare works out an agent's settings in the project dir with hooks that run program. It keeps
// all else in them, in its order, and writes nothing.
func Prepare(agent, dir, program string) (*Installation, error) {
	p, err := protocolOf(agent)
	if err != nil {
		return nil, err
	}
	quoted, err := syntax.Quote(filepath.ToSlash(program), syntax.LangPOSIX)
	if err != nil {
		return nil, err
	}
	in := &Installation{Agent: agent, File: p.settings, Command: quoted + " hook " + agent + orBlock, Advice: p.advice, dir: dir, protocol: p}
	old, err := os.ReadFile(filepath.Join(dir, in.File))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if in.text, err = in.merge(withoutBOM(old)); err != nil {
		return nil, fmt.Errorf("%s is left as it is, since it is not plain JSON of the expected shape: %w", in.File, err)
	}
	return in, nil
}

func (in *Installation) merge(old []byte) ([]byte, error) {
	settings, err := readMembers(old)
	if err != nil {
		return nil, err
	}
	hooks, err := readMembers(settings.get("hooks"))
	if err != nil {
		return nil, fmt.Errorf("hooks: %w", err)
	}
	for _, event := range in.protocol.events {
		var entries []json.RawMessage
		if list := hooks.get(event.name); list != nil {
			if err := json.Unmarshal(list, &entries); err != nil {
				return nil, fmt.Errorf("hooks.%s is not a list", event.name)
			}
		}
		var flags string
		entries = slices.DeleteFunc(entries, func(entry json.RawMessage) bool {
			added, ours := in.flagsOf(entry)
			flags = cmp.Or(added, flags)
			return ours
		})
		entries = append(entries, encode(in.protocol.entry(strings.TrimSuffix(in.Command, orBlock)+flags+orBlock)))
		hooks.set(event.name, encode(entries))
	}
	if in.Agent == "cursor" && settings.get("version") == nil {
		settings.set("version", encode(1))
	}
	settings.set("hooks", hooks.encode())
	var text bytes.Buffer
	err = json.Indent(&text, settings.encode(), "", "  ")
	return append(text.Bytes(), '\n'), err
}

// flagsOf returns the flags that the user has added to an entry, if an earlier install wrote it.
func (in *Installation) flagsOf(entry json.RawMessage) (flags string, ours bool) {
	var e struct {
		Command string
		Hooks   []struct{ Command string }
	}
	if json.Unmarshal(entry, &e) == nil && len(e.Hooks) == 1 {
		e.Command = e.Hooks[0].Command
	}
	if _, rest, found := strings.Cut(e.Command, " hook "+in.Agent); found && strings.HasSuffix(rest, orBlock) {
		return strings.TrimSuffix(rest, orBlock), true
	}
	return "", false
}

// Write saves the settings in one step. A link to them stays a link.
func (in *Installation) Write() error {
	name, mode := paths.Real(filepath.Join(in.dir, in.File)), fs.FileMode(0o644)
	if info, err := os.Stat(name); err == nil {
		mode = info.Mode().Perm()
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	temp := name + "." + action.NewID()
	defer os.Remove(temp)
	if err := os.WriteFile(temp, in.text, mode); err != nil {
		return err
	}
	return os.Rename(temp, name)
}

// Verify runs the installed command as the agent would, on a call that every policy refuses and on a harmless one.
func (in *Installation) Verify(ctx context.Context, home string) error {
	for _, file := range []string{filepath.Join(in.dir, strings.TrimSuffix(in.File, ".json")+".local.json"), filepath.Join(in.dir, in.File), filepath.Join(home, in.File)} {
		var settings struct {
			DisableAllHooks bool
			HooksConfig     struct{ Enabled *bool }
		}
		data, _ := os.ReadFile(file) // a file that cannot be read turns nothing off
		if json.Unmarshal(withoutBOM(data), &settings) == nil && (settings.DisableAllHooks || settings.HooksConfig.Enabled != nil && !*settings.HooksConfig.Enabled) {
			return fmt.Errorf("%s turns all hooks off", file)
		}
	}
	const refused = "Lidgate refused this"
	if out := in.try(ctx, "lidgate approve self-test"); !strings.Contains(out, refused) {
		return fmt.Errorf("`%s` did not give a verdict: %s", in.Command, action.Clip(out, 500))
	}
	if strings.Contains(in.try(ctx, "pwd"), refused) {
		in.Advice = append(in.Advice, "the policy refuses even `pwd`: to allow this agent's tools, add "+in.Agent+" to its extends")
	}
	return nil
}

// try returns what the installed command prints about a shell line.
func (in *Installation) try(ctx context.Context, line string) string {
	p := in.protocol
	cmd := exec.CommandContext(ctx, "sh", "-c", in.Command)
	cmd.Dir, cmd.Env = in.dir, os.Environ()
	if p.folderVariable != "" {
		cmd.Env = append(cmd.Env, p.folderVariable+"="+in.dir)
	}
	cmd.Stdin = bytes.NewReader(encode(object{
		"hook_event_name": p.events[slices.IndexFunc(p.events, func(e event) bool { return e.stage == before })].name,
		"session_id":      "init-" + action.NewID(), "cwd": in.dir, "tool_name": p.shellTool, "tool_input": object{"command": line},
	}))
	out, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Sprintf("%v: %s", err, bytes.TrimSpace(out))
	}
	return string(out)
}

// members is a JSON object that keeps its order, and its values as they were written.
type members []member

type member struct {
	name  string
	value json.RawMessage
}

func readMembers(data []byte) (m members, err error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, nil
	}
	var values map[string]json.RawMessage
	if err := json.Unmarshal(data, &values); err != nil || values == nil {
		return nil, err
	}
	dec := jsontext.NewDecoder(bytes.NewReader(data))
	for _, err = dec.ReadToken(); err == nil && dec.PeekKind() != '}'; err = dec.SkipValue() {
		name, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
		m = append(m, member{name.String(), values[name.String()]})
	}
	return m, err
}

func (m members) index(name string) int {
	return slices.IndexFunc(m, func(one member) bool { return one.name == name })
}

func (m members) get(name string) json.RawMessage {
	if i := m.index(name); i >= 0 {
		return m[i].value
	}
	return nil
}

func (m *members) set(name string, value json.RawMessage) {
	if i := m.index(name); i >= 0 {
		(*m)[i].value = value
	} else {
		*m = append(*m, member{name, value})
	}
}

func (m members) encode() json.RawMessage {
	parts := make([]string, len(m))
	for i, one := range m {
		parts[i] = string(encode(one.name)) + ":" + string(one.value)
	}
	return json.RawMessage("{" + strings.Join(parts, ",") + "}")
}
