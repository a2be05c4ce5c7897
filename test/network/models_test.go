//go:build linux

package network_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// provider is a mock of the three model APIs. It writes as much as a call's cap lets it.
type provider struct {
	tokens, calls atomic.Int64
}

const (
	fresh, cached = 10, 6 // each call's input
	longest       = 1100
)

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call struct {
		Stream     bool
		Options    map[string]bool `json:"stream_options"`
		Max        int64           `json:"max_tokens"`
		Completion int64           `json:"max_completion_tokens"`
		Output     int64           `json:"max_output_tokens"`
	}
	if r.Header.Get("Authorization") != "Bearer "+realKey && r.Header.Get("X-Api-Key") != realKey || json.NewDecoder(r.Body).Decode(&call) != nil {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	output := max(call.Max, call.Completion, call.Output)
	if output == 0 || output > longest {
		output = longest
	}
	p.calls.Add(1)
	p.tokens.Add(fresh + cached + output)
	whole, events := reply(r.URL.Path, output, call.Options["include_usage"])
	if !call.Stream {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, whole)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, data := range events {
		var event struct{ Type string }
		if _ = json.Unmarshal([]byte(data), &event); event.Type != "" {
			fmt.Fprintf(w, "event: %s\n", event.Type)
		}
		fmt.Fprintf(w, "data: %s\n\n", data)
		w.(http.Flusher).Flush()
	}
}

func reply(path string, output int64, withUsage bool) (whole string, events []string) {
	switch path {
	case "/v1/chat/completions":
		usage := fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}`, fresh+cached, output, cached)
		events = []string{`{"choices":[{"index":0,"delta":{"content":"hi"},"finish_reason":"length"}]}`}
		if withUsage {
			events = append(events, `{"choices":[],`+usage+`}`)
		}
		return `{"choices":[{"message":{"content":"hi"}}],` + usage + `}`, append(events, "[DONE]")
	case "/v1/responses":
		whole = fmt.Sprintf(`{"object":"response","status":"completed","output":[],"usage":{"input_tokens":%d,"output_tokens":%d,"input_tokens_details":{"cached_tokens":%d}}}`, fresh+cached, output, cached)
		return whole, []string{`{"type":"response.output_text.delta","delta":"hi"}`, `{"type":"response.completed","response":` + whole + `}`}
	}
	const message = `{"type":"message","content":[],"usage":{"input_tokens":%d,"cache_read_input_tokens":%d,"output_tokens":%d}}`
	return fmt.Sprintf(message, fresh, cached, output), []string{
		`{"type":"message_start","message":` + fmt.Sprintf(message, fresh, cached, 1) + `}`,
		fmt.Sprintf(`{"type":"message_delta","delta":{"stop_reason":"max_tokens"},"usage":{"output_tokens":%d}}`, output),
		`{"type":"message_stop"}`,
	}
}

func TestSDKsSpendUpToTheLimitAndNoMore(t *testing.T) {
	t.Parallel()
	// One price for every token makes the money limit the same 10,000 tokens.
	const prices = "\nmodels: {m: {usd_per_million: {input: 100, output: 100, cache_read: 100, cache_write: 100}}}\n"
	for api, limit := range map[string]string{"chat": "tokens: 10000", "responses": "cost_usd: 1", "messages": "tokens: 10000", "all": "cost_usd: 1"} {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			mock := new(provider)
			b := newBox(t, lidtest.Site(t, mock, "http/1.1"), withSecret+prices+"limits: {"+limit+"}", "KEY="+realKey)
			out, _ := b.sandboxed(node(t, "spend.js") + " PORT " + api).CombinedOutput() // a spent budget may end the run
			// What is left must be too little for a call's input; concurrent calls may leave one call's worth.
			least := map[bool]int64{false: 9700, true: 10000 - 3*(longest+200)}[api == "all"]
			if spent := mock.tokens.Load(); spent > 10000 || spent < least || !strings.Contains(string(out), "hi from call 1") {
				t.Errorf("%d calls spent %d tokens:\n%s", mock.calls.Load(), spent, out)
			}
		})
	}
}

func TestWhatCannotBeMeteredIsRefused(t *testing.T) {
	t.Parallel()
	mock := new(provider)
	b := newBox(t, lidtest.Site(t, mock, "http/1.1"), withSecret+"\nmodels: {m: {usd_per_million: {input: 100, output: 100}}}\nlimits: {cost_usd: 1}", "KEY="+realKey)
	b.run(`call() { curl -s -o /dev/null -w "$1 %{http_code}\n" -H "X-Api-Key: $KEY" --json "$3" https://api.test:PORT/v1/$2; }
		call priced chat/completions '{"model":"m","max_tokens":9}'
		call unpriced chat/completions '{"model":"x","max_tokens":9}'
		call batch messages/batches '{}'
		call hidden responses '{"model":"m","max_output_tokens":20,"previous_response_id":"r"}'`,
		"priced 200", "unpriced 403", "batch 403", "hidden 403")
	if mock.calls.Load() != 1 {
		t.Errorf("%d calls were sent", mock.calls.Load())
	}
}
