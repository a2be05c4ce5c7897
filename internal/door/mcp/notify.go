package mcp

import (
	"sync"

	"github.com/lidgate/lidgate/internal/action"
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
		return append(m.params.only("level", "logger"), data...), data != nil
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
		return m.params.only("uri"), srv.may(subscribeResource)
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

// tagged marks params or a result as part of the subscription r.
func (r *request) tagged(o object) object {
	return o.with("_meta", object{{metaSubscription, r.id}}.encode())
}

// subscription joins one subscriptions/listen of the client's to one at each server.
type subscription struct {
	request *request

	mu      sync.Mutex
	waiting map[*server]bool
	granted object
	early   []*message // what came before the last server's acknowledgement
}

func (s *session) listen(r *request) *message {
	sub := &subscription{request: r, waiting: map[*server]bool{}}
	filters, refusal := s.splitFilter(r)
	if refusal != nil {
		return r.refuse(*refusal)
	}
	for _, srv := range s.servers {
		sub.waiting[srv] = true
	}
	answers := each(s.servers, func(srv *server) *message {
		params := srv.withMeta(object{{"notifications", filters[srv].encode()}}, r.meta)
		answer := srv.exchange(r.ctx, &call{method: r.method, params: params, subscription: sub, patient: true})
		if len(s.servers) > 1 {
			sub.deliver(srv, &message{method: acknowledged}) // the others go on without it
		}
		return answer
	})
	if answers[0].failed() {
		return answers[0]
	}
	return success(r.tagged(nil))
}

// splitFilter judges what r subscribes to, and returns each server's share of it.
func (s *session) splitFilter(r *request) (map[*server]object, *action.Verdict) {
	wanted, filters := r.params.child("notifications"), map[*server]object{}
	for _, srv := range s.servers {
		filters[srv] = wanted.only("toolsListChanged", "promptsListChanged", "resourcesListChanged")
	}
	add := func(srv *server, key string, item []byte) {
		filters[srv] = union(filters[srv], object{{key, encodeList([][]byte{item})}})
	}
	uris, ids := wanted.list("resourceSubscriptions"), wanted.list("taskIds")
	if len(uris)+len(ids) > maxRemembered {
		return nil, new(denial("one subscription may name at most 1024 resources and tasks"))
	}
	for _, uri := range uris {
		srv := s.findResource(r, unquote(uri))
		rule := s.judge(r, srv, subscribeResource, object{{"uri", uri}}.encode())
		if !rule.Runs() {
			return nil, &rule.Verdict
		}
		if _, refusal := s.release(r.ctx, rule, r.method, success(nil)); refusal != nil {
			return nil, refusal
		}
		judged, _ := parseObject(rule.Args) // the gate gives an object
		add(srv, "resourceSubscriptions", quote(judged.text("uri")))
	}
	for _, id := range ids {
		if t := s.tasks.get(unquote(id)); t != nil {
			add(t.rule.server, "taskIds", quote(t.id))
		}
	}
	return filters, nil
}

// deliver sends the client one acknowledgement for all servers, and nothing ahead of it.
func (sub *subscription) deliver(srv *server, m *message) {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	r, out := sub.request, []*message{m}
	switch {
	case m.method == acknowledged:
		if !sub.waiting[srv] {
			return
		}
		sub.granted = union(sub.granted, m.params.child("notifications"))
		if delete(sub.waiting, srv); len(sub.waiting) > 0 {
			return
		}
		sub.granted = union(sub.granted, r.params.child("notifications").only("toolsListChanged"))
		out = append([]*message{{method: acknowledged, params: object{{"notifications", sub.granted.encode()}}}}, sub.early...)
		defer r.wantsTools.Store(string(sub.granted.get("toolsListChanged")) == "true")
	case len(sub.waiting) > 0:
		if len(sub.early) < maxRemembered {
			sub.early = append(sub.early, m)
		}
		return
	}
	for _, m := range out {
		r.from.notify(&message{method: m.method, params: r.tagged(m.params)})
	}
}
