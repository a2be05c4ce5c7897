package soak

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const (
	initialize  = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"soak","version":"1"}}}`
	initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	allowed     = `"verdict":"allow"`
	denied      = `"verdict":"deny"`
	// burst is how often a round repeats a cheap call.
	burst = 5
)

func (l *load) processes() []*process { return []*process{l.run, l.mcp, l.serve} }

func (l *load) playRound() {
	for _, step := range []func(){l.sandbox, l.gateway, l.api, l.serviceMCP, l.sidecar, l.hooks, l.evidence, l.approvals} {
		step()
	}
	l.round++
}

func (l *load) want(answer string, texts ...string) string {
	l.t.Helper()
	l.answers++
	for _, text := range texts {
		if !strings.Contains(answer, text) {
			l.t.Fatalf("round %d: no %s in: %s", l.round, text, answer)
		}
	}
	return answer
}

// field returns the first string with this key in a JSON text.
func (l *load) field(text, key string) string {
	l.t.Helper()
	_, rest, found := strings.Cut(text, `"`+key+`":"`)
	if !found {
		l.t.Fatalf("round %d: no %s in: %s", l.round, key, text)
	}
	value, _, _ := strings.Cut(rest, `"`)
	return value
}

// fresh returns a name that has not been used, so that a cache without a bound shows.
func (l *load) fresh() string { return fmt.Sprint("n", l.answers) }

// text returns a response's body, or why there is none.
func text(response *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func (l *load) send(token, method, address, body, mcpSession string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(l.t.Context(), method, address, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if mcpSession != "" {
		request.Header.Set("Mcp-Session-Id", mcpSession)
	}
	return (&http.Client{Timeout: patience}).Do(request)
}

func (l *load) call(token, method, path, body string) string {
	return text(l.send(token, method, l.service+path, body, ""))
}

func (l *load) decide(token, action string) string {
	return l.call(token, "POST", "/v1/decide", action)
}

func (l *load) goroutines() int {
	return numberAfter(l.t, l.call(l.approver, "GET", "/metrics", ""), "go_goroutines ")
}

// pages are a tunnelled, an inspected and a refused request, and a part of each one's answer.
func (l *load) pages() (addresses, answers []string) {
	name := l.fresh()
	return []string{"https://other.test:" + l.site + "/t" + name, "https://api.test:" + l.site + "/open/i" + name, "https://api.test:" + l.site + "/" + name},
		[]string{`"t` + name, `"i` + name, denied}
}

func (l *load) sandbox() {
	addresses, answers := l.pages()
	l.want(l.run.ask("curl -sS "+strings.Join(addresses, " ")), answers...)
	l.want(l.run.ask("cat notes; rm notes "+l.fresh()), "some notes", "denied")
}

func (l *load) callTools(send func(string) string) {
	const call = `{"jsonrpc":"2.0","id":%[1]q,"method":"tools/call","params":{"name":%[2]q,"arguments":{"key":%[1]q}}}`
	for range burst {
		l.want(send(fmt.Sprintf(call, l.fresh(), "lookup")), "found ")
	}
	l.want(send(fmt.Sprintf(call, l.fresh(), "erase")), `"isError":true`)
}

func (l *load) gateway() { l.callTools(l.mcp.ask) }

// serviceMCP opens and ends a session, and with it a server process.
func (l *load) serviceMCP() {
	response, err := l.send(l.agent, "POST", l.service+"/mcp", initialize, "")
	l.want(text(response, err), "protocolVersion")
	send := func(method, body string) string {
		return text(l.send(l.agent, method, l.service+"/mcp", body, response.Header.Get("Mcp-Session-Id")))
	}
	send("POST", initialized)
	l.callTools(func(call string) string { return send("POST", call) })
	send("DELETE", "")
}

// api uses a new session in each round, as a harness does for each job.
func (l *load) api() {
	session := l.fresh()
	for range burst {
		verdict := l.want(l.decide(l.harness, fmt.Sprintf(`{"session":%q,"tool":"lookup","args":{"key":%q}}`, session, l.fresh())), allowed)
		result := fmt.Sprintf(`{"session":%q,"id":%q,"result":"found kim@example.com"}`, session, l.field(verdict, "id"))
		l.want(l.call(l.harness, "POST", "/v1/results", result), "found ")
	}
	l.want(l.decide(l.agent, `{"tool":"`+l.fresh()+`"}`), denied)
}

func (l *load) sidecar() {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(lidtest.SiteCA() + text(l.send(l.agent, "GET", "http://"+l.proxy+"/ca.pem", "", ""))))
	client := &http.Client{Timeout: patience, Transport: &http.Transport{
		Proxy:             http.ProxyURL(&url.URL{Scheme: "http", Host: l.proxy, User: url.UserPassword("agent", l.agent)}),
		TLSClientConfig:   &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		ForceAttemptHTTP2: l.round%2 == 0,
	}}
	defer client.CloseIdleConnections()
	addresses, answers := l.pages()
	for i, address := range addresses {
		l.want(text(client.Get(address)), answers[i])
	}
}

// hooks takes turns between the local store and the service.
func (l *load) hooks() {
	env := ""
	if l.round%2 == 0 {
		env = "LIDGATE_SERVER=" + l.service + " LIDGATE_TOKEN=" + l.agent
	}
	event := fmt.Sprintf(`{"hook_event_name":"PreToolUse","session_id":"s","cwd":%q,"tool_name":"Bash","tool_input":{"command":"rm %s"}}`, l.host.Work, l.fresh())
	l.want(l.host.Shell(env+" exec $lidgate hook claude <<<'"+event+"'").Output, `"deny"`, "is denied")
}

func (l *load) evidence() {
	task := `{"task":"` + l.fresh() + `"}`
	remind := `{"tool":"remind","args":` + task + `}`
	refusal := l.want(l.decide(l.agent, remind), denied, "unlock")
	l.want(l.call(l.agent, "POST", "/v1/decisions/"+l.field(refusal, "id")+"/evidence", task), allowed)
	l.want(l.decide(l.agent, remind), allowed)
}

// approvals holds a call, and approves or rejects it in turn.
func (l *load) approvals() {
	refund, verdict := `{"tool":"refund","args":{"order":"`+l.fresh()+`"}}`, make(chan string, 1)
	go func() { verdict <- l.decide(l.agent, refund) }()
	var pending string
	for !strings.Contains(pending, `"id"`) {
		select {
		case early := <-verdict:
			l.t.Fatalf("round %d: the call was not held: %s", l.round, early)
		case <-time.After(10 * time.Millisecond):
			pending = l.call(l.approver, "GET", "/v1/approvals", "")
		}
	}
	answer, expected := "/approve", allowed
	if l.round%2 == 0 {
		answer, expected = "/reject", denied
	}
	l.call(l.approver, "POST", "/v1/approvals/"+l.field(pending, "id")+answer, "{}")
	l.want(<-verdict, expected)
}
