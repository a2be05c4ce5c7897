package mcp

import (
	"context"
	"errors"
	"sync"

	"github.com/lidgate/lidgate/internal/action"
)

// tagged marks params or a result as part of the subscription r.
func (r *request) tagged(o object) object {
	return o.with("_meta", object{{metaSubscription, r.id}}.encode())
}

// subscription joins one subscriptions/listen of the client's to one at each server.
type subscription struct {
	request *request

	mu      sync.Mutex
	waiting map[*server]bool
	// serving holds the servers that have granted something.
	serving map[*server]bool
	granted object
	early   []*message // what came before the last server's acknowledgement
}

func (s *session) listen(r *request) *message {
	sub := &subscription{request: r, waiting: map[*server]bool{}, serving: map[*server]bool{}}
	filters, refusal := s.splitFilter(r)
	if refusal != nil {
		return r.refuse(*refusal)
	}
	for _, srv := range s.servers {
		sub.waiting[srv] = true
	}
	// Once one server's share ends, all of it does, so that the client knows to subscribe again.
	ctx, end := context.WithCancel(r.ctx)
	defer end()
	answers := each(s.servers, func(srv *server) *message {
		params := srv.withMeta(object{{"notifications", filters[srv].encode()}}, r.meta)
		answer := srv.exchange(ctx, &call{method: r.method, params: params, subscription: sub, patient: true})
		if len(s.servers) > 1 {
			sub.deliver(srv, &message{method: acknowledged}) // the others go on without one that never started
		}
		sub.mu.Lock()
		defer sub.mu.Unlock()
		if sub.serving[srv] {
			end()
		}
		return answer
	})
	if r.wantsTools.Load() {
		<-ctx.Done() // a new policy changes the tools, whatever the servers do
	}
	if len(answers) == 1 && answers[0].failed() {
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
		return nil, new(action.Denial(errors.New("one subscription may name at most 1024 resources and tasks")))
	}
	for _, uri := range uris {
		srv := s.findResource(r, unquote(uri))
		rule := srv.judge(r.ctx, subscribeResource, object{{"uri", uri}}.encode())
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
		granted := m.params.child("notifications")
		sub.granted, sub.serving[srv] = union(sub.granted, granted), len(granted) > 0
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
