package mcp

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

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

// sameHeader reports whether the header a says what b does.
func sameHeader(a, b string) bool {
	a, okA := decodeHeader(a)
	b, okB := decodeHeader(b)
	return okA && okB && (a == b || integer(a) == b)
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
			value = field(value, step)
		}
		if number, ok := value.(json.Number); ok {
			value = integer(string(number))
		}
		if text, ok := scalarText(value); ok {
			header.Set(name, encodeHeader(text))
		}
	}
	return header
}

// integer writes a whole number, such as 42.0 or 1e3, in plain digits. Other text stays as it is.
func integer(text string) string {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n == math.Trunc(n) && math.Abs(n) < 1<<53 {
		return strconv.FormatInt(int64(n), 10)
	}
	return text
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
