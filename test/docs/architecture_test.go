package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const module = "github.com/lidgate/lidgate"

func goList(t *testing.T, args ...string) string {
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = lidtest.Root(), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(out), module+"/internal/", "@")
}

// top returns the folder under internal/ that a package is in.
func top(pkg string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(pkg, "@"), "/")
	return name
}

// The rows of the architecture page's table are the layers, from the top.
func TestImportsPointDown(t *testing.T) {
	page, _ := os.ReadFile(filepath.Join(lidtest.Root(), "docs", "architecture.md"))
	layer := map[string]int{}
	for i, row := range regexp.MustCompile("(?m)^\\| (`\\w+/`[^|]*)\\|").FindAllStringSubmatch(string(page), -1) {
		for _, name := range regexp.MustCompile(`\w+`).FindAllString(row[1], -1) {
			layer[name] = i + 1
		}
	}
	never := map[string][]string{
		"door":    {"gate", "store"},              // a door evaluates no rule and opens no store
		"sandbox": {"policy", "store", "inspect"}, // it takes a plan
	}
	for line := range strings.Lines(goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./internal/...")) {
		words := strings.Fields(line)
		from := top(words[0])
		if layer[from] == 0 {
			t.Errorf("the architecture page lacks %s/", from)
		}
		for _, to := range words[1:] {
			if to[0] == '@' && top(to) != from && (layer[top(to)] <= layer[from] || slices.Contains(never[from], top(to))) {
				t.Errorf("%s imports %s", words[0], to)
			}
		}
	}
}

func TestThePublicPackageLeavesOutTheSandboxAndTheService(t *testing.T) {
	deps := strings.Fields(goList(t, "-deps", "."))
	if !slices.Contains(deps, "@gate") {
		t.Fatalf("it does not even use the gate: %v", deps)
	}
	for _, dep := range deps {
		if slices.Contains([]string{"@sandbox", "@run", "@serve", "@cli"}, dep) {
			t.Errorf("it pulls in %s", dep)
		}
	}
}
