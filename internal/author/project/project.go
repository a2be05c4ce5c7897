// Package project looks at a project and words a first policy for it.
package project

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Project is what was found in a folder.
type Project struct {
	Toolchains []Toolchain `json:"toolchains"`
	Agents     []string    `json:"agents"`
}

// Toolchain is one of a project's toolchains.
type Toolchain struct {
	Name string `json:"name"`
	// Commands build and test the project.
	Commands []string `json:"commands,omitempty"`
	// Registries are the URLs below which it fetches packages. They hold no credentials.
	Registries []string `json:"registries,omitempty"`
	// Advice says what the user must still do.
	Advice string `json:"advice,omitempty"`

	env   map[string]string // what points it at them inside the sandbox
	files []string          // or the settings that do
}

// Look finds the toolchains of the project in dir, and asks each for its registry. It runs none of the project's code.
func Look(ctx context.Context, dir, home string) []Toolchain {
	at := place{ctx: ctx, dir: dir, home: home}
	kinds := []struct {
		name, marks string
		look        func(*Toolchain)
	}{
		{"npm", "package.json", at.npm},
		{"go", "go.mod go.work", at.golang},
		{"pip", "pyproject.toml requirements.txt setup.py setup.cfg", at.pip},
		{"cargo", "Cargo.toml", at.cargo},
		{"make", "Makefile", at.make},
	}
	found := make([]Toolchain, len(kinds))
	var asking sync.WaitGroup
	for i, kind := range kinds {
		if slices.ContainsFunc(strings.Fields(kind.marks), at.has) {
			found[i] = Toolchain{Name: kind.name, env: map[string]string{}}
			asking.Go(func() { kind.look(&found[i]) })
		}
	}
	asking.Wait()
	return slices.DeleteFunc(found, func(t Toolchain) bool { return t.Name == "" })
}

// Agents returns those of the agents named that are installed, or have settings in dir.
func Agents(dir string, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, err := exec.LookPath(name)
		return err != nil && !(place{dir: dir}).has("."+name)
	})
}

type place struct {
	ctx       context.Context
	dir, home string
}

func (p place) has(name string) bool {
	_, err := os.Stat(filepath.Join(p.dir, name))
	return err == nil
}

// read returns a file's text, or nothing unless it is a plain file of a sane size.
func read(name string) []byte {
	const most = 4 << 20
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > most {
		return nil
	}
	data, _ := os.ReadFile(name)
	return []byte(strings.TrimPrefix(string(data), "\uFEFF"))
}

// usualTasks are the scripts and targets that run without a question.
var usualTasks = []string{"test", "lint", "check", "typecheck", "build"}

func (p place) npmCommands() (commands []string) {
	manager := "npm"
	if p.has("pnpm-lock.yaml") {
		manager = "pnpm"
	} else if p.has("yarn.lock") {
		manager = "yarn"
	}
	var manifest struct{ Scripts map[string]string }
	_ = json.Unmarshal(read(filepath.Join(p.dir, "package.json")), &manifest) // a broken one names no scripts
	for _, task := range usualTasks {
		if manifest.Scripts[task] == "" {
			continue
		}
		if task == "test" {
			commands = append(commands, manager+" test")
		}
		commands = append(commands, manager+" run "+task)
	}
	return commands
}

func (p place) make(t *Toolchain) {
	text := "\n" + string(read(filepath.Join(p.dir, "Makefile")))
	for _, task := range usualTasks {
		if strings.Contains(text, "\n"+task+":") {
			t.Commands = append(t.Commands, "make "+task)
		}
	}
}
