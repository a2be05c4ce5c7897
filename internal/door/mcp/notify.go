package mcp

import (
	"slices"
)

const (
	toolsChanged = "notifications/tools/list_changed"
	acknowledged = "notifications/subscriptions/acknowledged"
)

// notified passes on what the client may see of a server's notification. about is the call that it
// belongs to, if any.
func (srv *server) notified(m *message, about *call) {
	params, relay := srv.screen(m)
	if !relay {
		return
	}
	if meta := m.params.child("_meta").only(metaTask); meta != nil {
		params = params.with("_meta", meta.encode())
	}
	switch out := (&message{method: m.method, params: params}); {
	case about != nil && about.subscription != nil:
		about.subscription.deliver(srv, out)
	case m.method != acknowledged:
		srv.notifier(about)(out)
	}
}

// notifier returns the way to the client for a message that belongs to the call, if any.
func (srv *server) notifier(about *call) func(*message) {
	if about != nil && about.from != nil {
		return about.from.from.notify
	}
	return srv.session.notify
}

func (srv *server) screen(m *message) (params object, relay bool) {
	s := srv.session
	switch m.method {
	case "notifications/progress":
		return append(m.params.only("progressToken", "progress", "total"), srv.remark(m.params, "message")...), true
	case "notifications/message":
		data := srv.remark(m.params, "data")
		return slices.Concat(m.params.only("level"), srv.remark(m.params, "logger"), data), data != nil
	case toolsChanged:
		s.tools.Store(nil)
		return nil, true
	case "notifications/prompts/list_changed":
		s.prompts.Store(nil)
		return nil, srv.may(getPrompt)
	case "notifications/resources/list_changed":
		s.resources.Store(nil)
		return nil, srv.may(readResource)
	case "notifications/resources/updated":
		uri := s.mask(m.params.get("uri"))
		return object{{"uri", uri}}, uri != nil && srv.may(subscribeResource)
	case "notifications/elicitation/complete":
		return m.params.only("elicitationId"), srv.may(elicit)
	case acknowledged:
		return m.params.only("notifications"), true
	case "notifications/tasks", "notifications/tasks/status":
		// Judging what a task asks may wait for a person, so the client polls for that instead.
		if t := s.tasks.get(m.params.text("taskId")); t != nil && t.rule.server == srv && !m.params.has("inputRequests") {
			status, refusal := t.status(s.ctx, m.params)
			return status, refusal == nil
		}
	}
	return nil, false
}

// remark returns the member of o in which a server says something outside a result, masked. It is
// left out once the policy has cut a result of that server, whose other fields it may hold.
func (srv *server) remark(o object, name string) object {
	if !o.has(name) || srv.cut.Load() {
		return nil
	}
	if masked := srv.session.mask(o.get(name)); masked != nil {
		return object{{name, masked}}
	}
	return nil
}

// announceTools tells the client that its list of tools is out of date.
func (s *session) announceTools() {
	if s.initialized.Load() {
		s.notify(&message{method: toolsChanged})
	}
	var listening []*request
	s.mu.Lock()
	for r := range s.requests {
		if r.wantsTools.Load() {
			listening = append(listening, r)
		}
	}
	s.mu.Unlock()
	for _, r := range listening {
		r.from.notify(&message{method: toolsChanged, params: r.tagged(nil)})
	}
}
