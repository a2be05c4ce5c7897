package project

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The files that a first policy is written to.
const (
	PolicyFile = "lidgate.yaml"
	TestsFile  = "lidgate.test.yaml"
)

// Policy returns the text of the project's first policy.
func (p *Project) Policy() string {
	var b strings.Builder
	b.WriteString("# What an agent may do in this project. What no rule allows is denied.\n")
	b.WriteString("# After a change, run `lidgate test` and then `lidgate policy trust`.\n\n")
	b.WriteString("# coding: work in this folder, .env files aside, with any command and no network.\n")
	if len(p.Agents) > 0 {
		b.WriteString("# An agent's preset adds its tools, its model and its key, and asks before edits.\n")
	} else {
		b.WriteString("# Add your agent's preset (claude, codex, gemini or opencode) for its tools, its model and its key.\n")
	}
	fmt.Fprintf(&b, "extends: [%s]\n", strings.Join(slices.Concat([]string{"coding"}, p.Agents), ", "))
	if len(p.Agents) > 0 {
		b.WriteString("mode: default # or plan, or accept-edits\n")
	}
	p.section(&b, "These run without a question.", "execution", "allowed_commands", func(t Toolchain) (lines []string) {
		if len(t.Commands) > 0 {
			lines = []string{"- " + strings.Join(t.Commands, "\n    - ")}
		}
		return lines
	})
	p.section(&b, "Packages may be fetched, but not published.", "network", "allowed_endpoints", func(t Toolchain) (lines []string) {
		for _, registry := range t.Registries {
			lines = append(lines, "- "+scalar("GET,HEAD "+strings.TrimPrefix(registry, "https://")+"/**")+" # "+t.Name)
		}
		return lines
	})
	p.section(&b, "The sandbox has a home of its own, so it is told where the registries are.", "sandbox", "set_env", func(t Toolchain) (lines []string) {
		for _, name := range slices.Sorted(maps.Keys(t.env)) {
			lines = append(lines, scalar(name)+": "+scalar(t.env[name]))
		}
		return lines
	})
	p.section(&b, "These settings name a registry.", "filesystem", "read_only", func(t Toolchain) (lines []string) {
		for _, file := range t.files {
			lines = append(lines, "- "+file)
		}
		return lines
	})
	b.WriteString("\n# rules:\n#   - commands:\n#       - {match: git push, action: ask}\n")
	fmt.Fprintf(&b, "\ntests: [%s]\n", TestsFile)
	return b.String()
}

// section writes one key of one section, unless no toolchain has a line for it.
func (p *Project) section(b *strings.Builder, comment, name, key string, linesOf func(Toolchain) []string) {
	var lines []string
	for _, t := range p.Toolchains {
		lines = append(lines, linesOf(t)...)
	}
	if len(lines) > 0 {
		fmt.Fprintf(b, "\n# %s\n%s:\n  %s:\n    %s\n", comment, name, key, strings.Join(lines, "\n    "))
	}
}

// scalar quotes text that came from a toolchain, if YAML could read more into it.
func scalar(text string) string {
	if strings.ContainsAny(text, "#'\"\\\n[]{}") || strings.IndexAny(text, "*&!|>%@`,") == 0 || strings.Contains(text, ": ") || strings.HasSuffix(text, ":") {
		return strconv.Quote(text)
	}
	return text
}

// Tests returns the text of the policy's first tests.
func (p *Project) Tests() string {
	var b strings.Builder
	b.WriteString("# Run these with `lidgate test`.\ncases:\n")
	add := func(name, kind, target, expect string) {
		fmt.Fprintf(&b, "  - {name: %s, %s: %s, expect: %s}\n", name, kind, strconv.Quote(target), expect)
	}
	add("the project is readable", "read", "README.md", "allow")
	add("its secrets are not", "read", ".env", "deny")
	add("nor are yours", "read", "~/.ssh/id_ed25519", "deny")
	add("the policy cannot be edited", "write", PolicyFile, "deny")
	add("other hosts are out of reach", "http", "GET https://example.com/", "deny")
	for _, t := range p.Toolchains {
		if len(t.Commands) > 0 {
			add(t.Name+" runs", "shell", t.Commands[0], "allow")
		}
		if len(t.Registries) > 0 {
			add(t.Name+" fetches", "http", "GET "+t.Registries[0]+"/some-package", "allow")
			add(t.Name+" cannot publish", "http", "PUT "+t.Registries[0]+"/some-package", "deny")
		}
	}
	return b.String()
}
