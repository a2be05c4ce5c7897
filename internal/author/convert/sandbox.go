package convert

import (
	"net/netip"
	"path"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lidgate/lidgate/internal/author/draft"
)

// sandboxSettings is sandbox-runtime's file, and the sandbox section of Claude Code's.
type sandboxSettings struct {
	Network struct {
		Allowed []string `yaml:"allowedDomains"`
		Denied  []string `yaml:"deniedDomains"`
		Rest    others   `yaml:",inline"`
	} `yaml:"network"`
	Filesystem struct {
		AllowRead  []string `yaml:"allowRead"`
		DenyRead   []string `yaml:"denyRead"`
		AllowWrite []string `yaml:"allowWrite"`
		DenyWrite  []string `yaml:"denyWrite"`
		Rest       others   `yaml:",inline"`
	} `yaml:"filesystem"`
	Credentials struct {
		Files []struct{ Path string } `yaml:"files"`
		Rest  others                  `yaml:",inline"`
	} `yaml:"credentials"`
	Rest others `yaml:",inline"`
}

func (m *importer) sandboxRuntime(data []byte) error {
	var s sandboxSettings
	if err := yaml.Unmarshal(data, &s); err != nil {
		return err
	}
	m.Add(draft.Entry{List: draft.ReadOnly, Text: "/", Why: "sandbox-runtime reads all that it does not deny"})
	m.Note("differs from Lidgate's habit: every file that is not denied is readable, as it was; narrow read_only: [/] if you can")
	m.Add(draft.Entry{List: draft.AllowedCommands, Text: "*", Why: "sandbox-runtime has no rules on commands"})
	m.sandbox("", &s)
	m.settleFiles()
	return nil
}

func (m *importer) sandbox(prefix string, s *sandboxSettings) {
	f := &s.Filesystem
	add := func(list draft.List, why string, names ...string) {
		for _, name := range names {
			m.Add(draft.Entry{List: list, Text: plainPath(name), Why: why})
		}
	}
	add(draft.ReadWrite, "allowWrite", f.AllowWrite...)
	add(draft.ReadOnly, "allowRead", f.AllowRead...)
	add(draft.Protected, "denyWrite", f.DenyWrite...)
	add(draft.Protected, "sandbox-runtime never lets these be written", "/**/.{bashrc,bash_profile,zshrc,zprofile,profile,gitconfig,gitmodules,ripgreprc}")
	add(draft.Denied, "denyRead", f.DenyRead...)
	for _, file := range s.Credentials.Files {
		add(draft.Denied, "credentials", file.Path)
	}
	// A proxy of the user's own may refuse more than the lists say.
	if s.Network.Rest.has("httpProxyPort", "socksProxyPort", "mitmProxy") && len(s.Network.Allowed) > 0 {
		m.leaveOut(prefix+"network.allowedDomains", "a proxy of your own judges that traffic, and Lidgate cannot know its rules")
		s.Network.Allowed = nil
	}
	for _, domain := range s.Network.Allowed {
		if !isHost(domain) {
			m.leaveOut("the domain "+domain, "it is not a host")
			continue
		}
		m.Add(draft.Entry{List: draft.AllowedEndpoints, Text: anyPort(domain)})
	}
	for _, domain := range s.Network.Denied {
		m.Add(draft.Entry{List: draft.DeniedEndpoints, Text: anyPort(domain)})
	}
	m.leaveOutKeys(prefix, s.Rest, "enabled", "$schema")
	m.leaveOutKeys(prefix+"network.", s.Network.Rest)
	m.leaveOutKeys(prefix+"filesystem.", f.Rest)
	m.leaveOutKeys(prefix+"credentials.", s.Credentials.Rest)
}

// plainPath keeps a path's globs, and keeps its first character from meaning more here.
func plainPath(name string) string {
	clean := path.Clean(name)
	if name == "" {
		return "" // the loader refuses it, where "." would be the whole workspace
	} else if clean[0] == '$' || clean[0] == '~' && clean != "~" && !strings.HasPrefix(name, "~/") {
		return "./" + clean
	}
	return clean
}

// anyPort gives a domain with no port every port.
func anyPort(domain string) string {
	if address, err := netip.ParseAddr(domain); err == nil && address.Is6() {
		domain = "[" + domain + "]"
	}
	if strings.LastIndexByte(domain, ':') > strings.LastIndexByte(domain, ']') {
		return domain
	}
	return domain + ":*"
}
