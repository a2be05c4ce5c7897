package mcp

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/lidgate/lidgate/internal/action"
)

// From 2026-07-28 on, headers mirror parts of the body. The gateway decides on the body alone,
// refuses headers that disagree with it, and writes its own from what was judged.
const (
	headerSession = "Mcp-Session-Id"
	headerVersion = "Mcp-Protocol-Version"
	headerMethod  = "Mcp-Method"
	headerName    = "Mcp-Name"
	headerParam   = "Mcp-Param-"
)

// mirror returns the headers that m must carry, given those of its arguments.
func mirror(m *message, arguments http.Header) http.Header {
	version := m.params.child("_meta").text(metaVersion)
	if version == "" {
		return nil
	}
	header := http.Header{headerVersion: {encodeHeader(version)}, headerMethod: {encodeHeader(m.method)}}
	key := "name"
	switch m.method {
	case readResource:
		key = "uri"
	case "tasks/get", "tasks/update", "tasks/cancel":
		key = "taskId"
	case "tools/call", getPrompt:
	default:
		return header
	}
	header.Set(headerName, encodeHeader(m.params.text(key)))
	for name, values := range arguments {
		header[name] = values
	}
	return header
}

func (r *request) checkHeaders() *message {
	if r.from.header == nil {
		return nil
	}
	version := r.from.header.Get(headerVersion)
	switch {
	case r.version != "":
		return r.compareHeaders(mirror(r.message, nil))
	case version >= stateless:
		return failure(codeInvalidParams, "_meta lacks %s", metaVersion)
	case version != "" && !slices.Contains(revisions, version):
		return badVersion(version)
	}
	return nil
}

func (r *request) checkArgumentHeaders(s *schema, args []byte) *message {
	if r.from.header == nil || r.version == "" {
		return nil
	}
	want := s.headers(args)
	for name := range s.mirrored {
		if want[name] == nil && r.from.header[name] != nil {
			return failure(codeHeaderMismatch, "the header %s has no argument to match", name)
		}
	}
	return r.compareHeaders(want)
}

func (r *request) compareHeaders(want http.Header) *message {
	for name, values := range want {
		if got := r.from.header[name]; len(got) != 1 || !sameHeader(got[0], values[0]) {
			return failure(codeHeaderMismatch, "the header %s is missing or does not match the body", name)
		}
	}
	return nil
}

func sameHeader(a, b string) bool {
	a, okA := decodeHeader(a)
	b, okB := decodeHeader(b)
	return okA && okB && a == b
}

const base64Start, base64End = "=?base64?", "?="

func encodeHeader(value string) string {
	_, disguised := inBase64(value)
	if disguised || strings.TrimSpace(value) != value || strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) {
		return base64Start + base64.StdEncoding.EncodeToString([]byte(value)) + base64End
	}
	return value
}

func decodeHeader(value string) (string, bool) {
	digits, encoded := inBase64(value)
	if !encoded {
		return value, true
	}
	data, err := base64.StdEncoding.DecodeString(digits)
	return string(data), err == nil
}

func inBase64(value string) (string, bool) {
	digits, starts := strings.CutPrefix(value, base64Start)
	digits, ends := strings.CutSuffix(digits, base64End)
	return digits, starts && ends
}

// schema is what the gateway needs of a tool's input schema.
type schema struct {
	// spellings maps each argument's folded name to the ways that the tool spells it.
	spellings map[string][]string
	// mirrored maps a header to the path of the argument that it mirrors.
	mirrored map[string][]string
}

func readSchema(text []byte) *schema {
	s := &schema{spellings: map[string][]string{}, mirrored: map[string][]string{}}
	root, _ := parseObject(text)
	s.addProperties(root, nil)
	return s
}

func (s *schema) addProperties(parent object, path []string) {
	var properties map[string]json.RawMessage
	_ = json.Unmarshal(parent.get("properties"), &properties) // a schema need have none
	for name, text := range properties {
		if path == nil {
			folded := action.FoldCase(name)
			s.spellings[folded] = append(s.spellings[folded], name)
		}
		property, _ := parseObject(text)
		below := append(slices.Clip(path), name)
		if header := property.text("x-mcp-header"); httpguts.ValidHeaderFieldName(header) {
			s.mirrored[http.CanonicalHeaderKey(headerParam+header)] = below
		}
		s.addProperties(property, below)
	}
}

// checkSpelling refuses an argument that differs from one of the tool's only in letter case. A rule
// would not see it, and many servers would.
func (s *schema) checkSpelling(args []byte) (err error) {
	isName := false
	return split(args, '{', func(value []byte) error {
		if isName = !isName; !isName {
			return nil
		}
		name := unquote(value)
		if known := s.spellings[action.FoldCase(name)]; known != nil && !slices.Contains(known, name) {
			return fmt.Errorf("the tool spells the argument %q as %q", name, known[0])
		}
		return nil
	})
}

// headers returns the headers that mirror args.
func (s *schema) headers(args []byte) http.Header {
	if len(s.mirrored) == 0 {
		return nil
	}
	header := http.Header{}
	root, _ := action.Decode(args) // the gate refuses what this cannot read
	for name, path := range s.mirrored {
		value := root
		for _, step := range path {
			parent, _ := value.(map[string]any)
			value = parent[step]
		}
		if text, ok := scalarText(value); ok {
			header.Set(name, encodeHeader(text))
		}
	}
	return header
}

func scalarText(value any) (string, bool) {
	switch value := value.(type) {
	case string:
		return value, true
	case json.Number:
		return value.String(), true
	case bool:
		return strconv.FormatBool(value), true
	}
	return "", false
}
