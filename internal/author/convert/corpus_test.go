//go:build corpus

package convert

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/lidtest"
)

// reference is OpenShell's documented meaning, written apart from the importer.
type reference struct {
	Files *struct {
		Workdir bool     `yaml:"include_workdir"`
		RO      []string `yaml:"read_only"`
		RW      []string `yaml:"read_write"`
	} `yaml:"filesystem_policy"`
	Middlewares map[string]struct{ Endpoints struct{ Include []string } } `yaml:"network_middlewares"`
	Rules       map[string]struct {
		Binaries  []struct{ Path string }
		Endpoints []struct {
			Host, Protocol, Enforcement, Access string

			Port  int
			IPs   []string `yaml:"allowed_ips"`
			Rules []struct {
				Allow struct {
					Method, Path string

					Query map[string]string
				}
			}
		}
	} `yaml:"network_policies"`
}

func globbed(glob, separator, text string) bool {
	parts := strings.Split(glob, separator)
	for i, part := range parts {
		if parts[i] = strings.ReplaceAll(regexp.QuoteMeta(part), `\*`, "[^"+separator+"]*"); part == "**" {
			parts[i] = ".*"
		}
	}
	return regexp.MustCompile("^" + strings.Join(parts, regexp.QuoteMeta(separator)) + "$").MatchString(text)
}

type request struct {
	program, method, host, path, query string
	port                               int
}

// allows reports whether a request passes whatever address its host has, and whatever started its program.
func (ref *reference) allows(r request) bool {
	for _, m := range ref.Middlewares {
		if slices.ContainsFunc(m.Endpoints.Include, func(host string) bool { return globbed(host, ".", r.host) }) {
			return false // it may refuse, so no request is certain to pass
		}
	}
	var tunnelled, inspected, allowed bool
	for _, rule := range ref.Rules {
		own := slices.ContainsFunc(rule.Binaries, func(b struct{ Path string }) bool { return globbed(b.Path, "/", r.program) })
		for _, e := range rule.Endpoints {
			if e.Port != r.port || !globbed(e.Host, ".", r.host) {
				continue
			}
			if len(e.IPs) > 0 {
				return false
			}
			if e.Protocol == "" || e.Protocol == "tcp" {
				tunnelled = tunnelled || own
				continue
			}
			if inspected = inspected || e.Enforcement == "enforce" && e.Access != "full"; !own {
				continue
			}
			allowed = allowed || e.Enforcement != "enforce" && !ref.enforced(r) || e.Access == "full" ||
				strings.Contains(map[string]string{"read-only": "GET HEAD OPTIONS", "read-write": "GET HEAD OPTIONS POST PUT PATCH"}[e.Access], r.method)
			for _, x := range e.Rules {
				fits := (x.Allow.Method == "*" || x.Allow.Method == r.method) && globbed(x.Allow.Path, "/", r.path)
				for name, value := range x.Allow.Query {
					fits = fits && r.query == "?"+name+"="+value
				}
				allowed = allowed || fits
			}
		}
	}
	return allowed || tunnelled && !inspected
}

// enforced reports whether any rule enforces its request rules on the host.
func (ref *reference) enforced(r request) bool {
	for _, rule := range ref.Rules {
		for _, e := range rule.Endpoints {
			if e.Port == r.port && globbed(e.Host, ".", r.host) && e.Protocol != "" && e.Enforcement == "enforce" {
				return true
			}
		}
	}
	return false
}

// requests returns, for each binary and endpoint, requests within its rules and just outside them.
func (ref *reference) requests() (all []request) {
	sample := strings.NewReplacer("**", "p/q", "*", "x").Replace
	for _, rule := range ref.Rules {
		for _, e := range rule.Endpoints {
			targets := [][2]string{{"/", ""}, {"/some/thing", ""}}
			for _, x := range e.Rules {
				path := sample(x.Allow.Path)
				targets = append(targets, [2]string{path, ""}, [2]string{strings.TrimSuffix(path, "/") + "/more", ""})
				for name, value := range x.Allow.Query {
					targets = append(targets, [2]string{path, "?" + name + "=" + value}, [2]string{path, "?" + name + "=other"})
				}
			}
			for _, b := range rule.Binaries {
				r := request{program: sample(b.Path), host: sample(e.Host), port: e.Port}
				for _, target := range targets {
					for _, r.method = range []string{"GET", "POST", "DELETE"} {
						r.path, r.query = target[0], target[1]
						all = append(all, r)
					}
				}
				r.method = "GET"
				program, host, port := r, r, r
				program.program, host.host, port.port = "/opt/other/tool", "sub."+r.host, r.port+1
				all = append(all, program, host, port)
			}
		}
	}
	return append(all, request{program: "/usr/bin/curl", method: "GET", host: "unlisted.test", port: 443, path: "/"})
}

func TestOpenShellCorpus(t *testing.T) {
	files, _ := filepath.Glob(lidtest.Corpus(t, "openshell/*.yaml"))
	counts := map[bool]int{}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			data, err := os.ReadFile(file)
			var ref reference
			if err != nil || yaml.Unmarshal(data, &ref) != nil {
				t.Fatal("cannot read the source", err)
			}
			decide, _ := imported(t, string(data), Options{})
			check := func(a action.Action, want bool) {
				if v := decide(a); v.Runs() != want {
					t.Errorf("%s by %q: %s (%s), but the source allows it: %v", a.Target(), a.Program, v.Verdict, v.Reason, want)
				}
				counts[want]++
			}
			for _, r := range ref.requests() {
				check(action.Action{HTTP: fmt.Sprintf("%s https://%s:%d%s%s", r.method, r.host, r.port, r.path, r.query), Program: r.program}, ref.allows(r))
			}
			check(action.Action{Read: "/root/unlisted"}, false)
			check(action.Action{Write: "/project/x"}, ref.Files == nil || ref.Files.Workdir)
			if ref.Files == nil {
				return
			}
			for _, path := range slices.Concat(ref.Files.RO, ref.Files.RW) {
				// It is a container's, so of the host's only the base system is there.
				check(action.Action{Read: path + "/x"}, slices.Contains([]string{"/usr", "/bin", "/lib", "/lib64"}, path))
				check(action.Action{Write: path + "/x"}, false)
			}
		})
	}
	if t.Logf("%d files: %d allowed and %d refused actions", len(files), counts[true], counts[false]); counts[true] == 0 {
		t.Error("nothing was checked")
	}
}
