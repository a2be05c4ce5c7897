package mcp

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

// maxAsks bounds what one server may have asked of the client at a time.
const maxAsks = 64

// roundTTL is how long a client has to come back with the input that a server wants.
const roundTTL = 10 * time.Minute

// judgeAsk judges what srv wants of the client, and returns the params to show the client.
func (srv *server) judgeAsk(ctx context.Context, method string, params object) (*ruling, object) {
	s, rule := srv.session, &ruling{server: srv}
	if method != sample && method != elicit && method != listRoots {
		rule.Verdict = denial(fmt.Sprintf("a server may not ask the client for %q", action.Clip(method, 80)))
		return rule, nil
	}
	args := params.without("_meta", "task").encode()
	if rule.Verdict = s.decide(ctx, action.Action{Tool: method, Server: srv.name, Args: args}); !rule.Runs() {
		return rule, nil
	}
	judged, _ := parseObject(rule.Args) // the gate gives an object
	for _, key := range [...]string{"messages", "systemPrompt", "message"} {
		if !judged.has(key) {
			continue
		}
		masked := s.mask(judged.get(key))
		if masked == nil {
			s.abandon(rule)
			return &ruling{Verdict: denial("what the server asks holds data that the policy blocks")}, nil
		}
		judged = judged.with(key, masked)
	}
	return rule, append(judged, params.only("_meta")...)
}

// answerAsk handles a request from a server of a revision before 2026-07-28.
func (srv *server) answerAsk(ctx context.Context, m *message, notify func(*message)) *message {
	if m.method == "ping" {
		return success(nil)
	}
	rule, params := srv.judgeAsk(ctx, m.method, m.params)
	if !rule.Runs() {
		return refusalError(rule.Verdict)
	}
	answer, err := srv.session.askClient(ctx, &message{method: m.method, params: params}, notify)
	if err != nil {
		srv.session.abandon(rule)
		return failure(codeInternal, "%v", err)
	}
	answer, refusal := srv.session.release(ctx, rule, m.method, answer)
	if refusal != nil {
		return refusalError(*refusal)
	}
	return answer
}

func (s *session) askClient(ctx context.Context, m *message, notify func(*message)) (*message, error) {
	answer := make(chan *message, 1)
	s.mu.Lock()
	s.lastAsk++
	m.id = []byte(strconv.Itoa(s.lastAsk))
	s.asks[string(m.id)] = answer
	s.mu.Unlock()
	notify(m)
	select {
	case a := <-answer:
		return a, a.unreadable
	case <-ctx.Done():
		s.answered(&message{id: m.id})
		s.notify(cancellation(m.id))
		return nil, context.Cause(ctx)
	}
}

func cancellation(id []byte) *message {
	return &message{method: "notifications/cancelled", params: object{{"requestId", id}}}
}

// answered hands a response of the client's to whoever waits for it.
func (s *session) answered(m *message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting, found := s.asks[string(m.id)]
	if found {
		delete(s.asks, string(m.id))
		waiting <- m
	}
	return found
}

// judgeURLElicitations judges the requests that revision 2025-11-25 lets a server put in an error.
func (srv *server) judgeURLElicitations(ctx context.Context, answer *message) *action.Verdict {
	if !answer.failed() || answer.code() != codeURLElicitation {
		return nil
	}
	data := answer.err.child("data")
	items := data.list("elicitations")
	for i, item := range items {
		params, _ := parseObject(item)
		rule, params := srv.judgeAsk(ctx, elicit, params)
		if !rule.Runs() {
			return &rule.Verdict
		}
		srv.session.abandon(rule)
		items[i] = params.encode()
	}
	answer.err = answer.err.with("data", object{{"elicitations", encodeList(items)}}.encode())
	return nil
}

// input is a request that a server embedded in a result, and that the gate let through.
type input struct {
	rule         *ruling
	method       string
	asked, shown []byte
}

func (srv *server) inputKey(taskID, name string) string {
	return string(encode([]string{srv.name, taskID, name}))
}

// nextRound passes on a result that asks for more input, and keeps the ruling for the retry.
func (s *session) nextRound(r *request, rule *ruling, result object) *message {
	out := result.only("requestState").with("resultType", quote("input_required"))
	requests, refusal := rule.server.judgeInputs(r.ctx, "", result)
	if refusal != nil {
		s.abandon(rule)
		return r.refuse(*refusal)
	}
	if rule.expires.IsZero() {
		rule.expires = time.Now().Add(roundTTL)
	}
	s.rounds.put(rule.round(result.get("requestState")), rule)
	return success(append(out, requests...))
}

// judgeInputs returns the inputRequests of a result or a task, as the client may see them.
func (srv *server) judgeInputs(ctx context.Context, taskID string, result object) (object, *action.Verdict) {
	if !result.has("inputRequests") {
		return nil, nil
	}
	requests, err := parseObject(result.get("inputRequests"))
	if err != nil || len(requests) > maxAsks {
		return nil, new(denial(fmt.Sprintf("the server's inputRequests are malformed, or more than %d", maxAsks)))
	}
	for i, m := range requests {
		key := srv.inputKey(taskID, m.name)
		in := srv.session.inputs.get(key)
		if in == nil || taskID == "" || !bytes.Equal(in.asked, m.value) { // each poll of a task repeats them
			asked := requests.child(m.name)
			rule, params := srv.judgeAsk(ctx, asked.text("method"), asked.child("params"))
			if !rule.Runs() {
				return nil, &rule.Verdict
			}
			in = &input{rule, asked.text("method"), m.value, asked.only("method").with("params", params.encode()).encode()}
			srv.session.inputs.put(key, in)
		}
		requests[i].value = in.shown
	}
	return object{{"inputRequests", requests.encode()}}, nil
}

func checkInputs(text []byte) error {
	responses, err := parseObject(text)
	if len(responses) > maxAsks {
		return fmt.Errorf("there are more than %d", maxAsks)
	}
	for _, m := range responses {
		if _, err := parseObject(m.value); err != nil {
			return fmt.Errorf("%q: %w", action.Clip(m.name, 80), err)
		}
	}
	return err
}

// passInputs returns the inputResponses of r, as srv may see them.
func (srv *server) passInputs(r *request, taskID string) (object, *action.Verdict) {
	if !r.params.has("inputResponses") {
		return nil, nil
	}
	responses := r.params.child("inputResponses")
	for i, m := range responses {
		response := responses.child(m.name)
		method := answeredMethod(response)
		in := srv.session.inputs.take(srv.inputKey(taskID, m.name))
		if in == nil || in.method != method { // a client may answer what nobody asked
			in = &input{}
			if in.rule, _ = srv.judgeAsk(r.ctx, method, nil); !in.rule.Runs() {
				return nil, &in.rule.Verdict
			}
		}
		released, refusal := srv.session.release(r.ctx, in.rule, method, success(response))
		if refusal != nil {
			return nil, refusal
		}
		responses[i].value = released.result.encode()
	}
	return object{{"inputResponses", responses.encode()}}, nil
}

// answeredMethod tells a response by its shape, the one that grants a server the most coming first.
func answeredMethod(response object) string {
	switch {
	case response.has("roots"):
		return listRoots
	case response.has("role") || response.has("model"):
		return sample
	}
	return elicit
}
