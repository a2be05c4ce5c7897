// Package model reads the requests and responses of model APIs: what a call can cost at most, and
// what it did cost. It does no I/O.
package model

import (
	"net/http"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
)

// The APIs that can be metered. Each is a value of action.Route.Meter.
const (
	Chat       = "openai-chat"
	Responses  = "openai-responses"
	Embeddings = "openai-embeddings"
	Messages   = "anthropic-messages"
)

// Route says what a request to a model provider is: a call of one of the APIs, paid but beyond
// metering, or free. Whatever may start work and is not known to be free counts as paid, and so
// does an upgrade. The path is canonical, and is read as a lenient server would.
func Route(method, path string, upgrade bool) (api string, paid bool) {
	if upgrade {
		return "", true
	}
	if method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions || method == http.MethodDelete {
		return "", false
	}
	path = action.LoosePath(path)
	ends := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(path, suffix) })
	}
	switch {
	case ends("/chat/completions"):
		return Chat, true
	case ends("/responses"):
		return Responses, true
	case ends("/embeddings"):
		return Embeddings, true
	case ends("/v1/messages"):
		return Messages, true
	case ends("/count_tokens", "/input_tokens", "/moderations", "/cancel", "/v1/files", "/oauth/token"):
		return "", false
	}
	// Under /api, agents send their providers telemetry and settings.
	return "", !strings.HasPrefix(path, "/api/") || strings.HasPrefix(path, "/api/v") || ends("/chat", "/generate", "/embed", "/completions")
}
