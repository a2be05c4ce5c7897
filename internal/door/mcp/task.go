package mcp

import (
	"context"
	"errors"

	"github.com/lidgate/lidgate/internal/action"
)

// task is a call whose result comes later. A client can reach only the tasks of its own session.
type task struct {
	id, method string
	rule       *ruling
}

func (t *task) release(ctx context.Context, answer *message) (*message, *action.Verdict) {
	return t.rule.server.session.release(ctx, t.rule, t.method, answer)
}

func (s *session) startTask(r *request, rule *ruling, result object) *message {
	status := result
	if r.version == "" {
		status = result.child("task")
	}
	t := &task{id: status.text("taskId"), method: r.method, rule: rule}
	if other := s.tasks.get(t.id); t.id == "" || other != nil && other.rule.server != rule.server {
		s.abandon(rule)
		return r.refuse(action.Denial(errors.New("the server's task has no id, or the id of another server's task")))
	}
	rule.Args, rule.Touches = nil, action.Touches{}
	s.tasks.put(t.id, t, 0)
	status, refusal := t.status(r.ctx, status)
	switch {
	case refusal != nil:
		return r.refuse(*refusal)
	case r.version == "":
		return success(object{{"task", status.encode()}})
	}
	return success(status.with("resultType", quote("task")))
}

// status returns what the client may see of a task's state. From 2026-07-28 on, that holds the
// task's result and what it wants of the client.
func (t *task) status(ctx context.Context, state object) (object, *action.Verdict) {
	srv := t.rule.server
	out := state.only("taskId", "status", "createdAt", "lastUpdatedAt", "ttl", "ttlMs", "pollInterval", "pollIntervalMs")
	out = append(out, srv.remark(state, "statusMessage")...)
	requests, refusal := srv.judgeInputs(ctx, t.id, state, true)
	if refusal != nil || !state.has("result") && !state.has("error") {
		return append(out, requests...), refusal
	}
	outcome, refusal := t.release(ctx, &message{result: state.child("result"), err: state.child("error")})
	switch {
	case refusal != nil:
		result := stamp(verdictResult(*refusal, refusalText(*refusal)))
		return out.with("status", quote("completed")).with("result", result.encode()), nil
	case outcome.failed():
		return out.with("error", outcome.err.encode()), nil
	}
	return out.with("result", outcome.result.encode()), nil
}

const tasksExtension = "io.modelcontextprotocol/tasks"

func (s *session) useTask(r *request) *message {
	if r.version != "" && !r.meta.child(metaCapabilities).child("extensions").has(tasksExtension) {
		required := object{{"extensions", object{{tasksExtension, []byte("{}")}}.encode()}}
		return failure(codeNoCapability, "the client did not declare the extension %s", tasksExtension).
			withData(object{{"requiredCapabilities", required.encode()}})
	}
	t := s.tasks.get(r.params.text("taskId"))
	if t == nil {
		return failure(codeInvalidParams, "this session has no task %q", action.Clip(r.params.text("taskId"), 80))
	}
	srv := t.rule.server
	responses, refusal := srv.passInputs(r, t.id)
	if refusal != nil {
		return r.refuse(*refusal)
	}
	params := srv.withMeta(responses.with("taskId", quote(t.id)), r.meta)
	answer, err := srv.call(r.ctx, &call{method: r.method, params: params, from: r, patient: r.method == "tasks/result"})
	switch {
	case err != nil:
		return s.fail(r, err)
	case r.method == "tasks/result":
		answer, refusal = t.release(r.ctx, answer)
	case answer.failed():
		answer = &message{err: union(srv.remark(answer.err, "message"), failure(answer.code(), "%s failed", r.method).err)}
	default:
		answer.result, refusal = t.status(r.ctx, answer.result)
	}
	if refusal != nil {
		return r.refuse(*refusal)
	}
	return answer
}

func (s *session) listTasks(r *request) *message {
	var items [][]byte
	for _, e := range s.gather(r, r.method, "tasks", func(srv *server) bool { return srv.offers("tasks") }).entries {
		if t := s.tasks.get(e.name); t != nil && t.rule.server == e.server {
			if status, refusal := t.status(r.ctx, e.definition); refusal == nil {
				items = append(items, status.encode())
			}
		}
	}
	return success(object{{"tasks", encodeList(items)}})
}
