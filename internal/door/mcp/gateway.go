// Package mcp is the door for the Model Context Protocol: a gateway between one client and any
// number of servers.
//
// It relays messages rather than re-typing them, so it speaks the revision that both ends speak.
// A request that the gate judges is rebuilt from the judged values, and a method that the gateway
// does not know is never relayed.
package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

// DefaultTimeout is how long a server may stay silent about a call.
const DefaultTimeout = 2 * time.Minute

// Gateway guards MCP servers. Each client gets its own connection to each of them.
type Gateway struct {
	Gate action.Gate
	// Names limits the gateway to these of the policy's servers.
	Names []string
	// Servers, when set, stands in for the policy's servers.
	Servers map[string]action.Server
	// Timeout serves where a server has none of its own. Zero means DefaultTimeout.
	Timeout time.Duration
	// Origins are the web origins, beside loopback ones, that may call over HTTP.
	Origins []string
	// Version is what the gateway reports as its own when it fronts several servers.
	Version string
	// Stderr takes the servers' standard error and the gateway's warnings, from several goroutines.
	Stderr io.Writer
}

func (g *Gateway) warn(format string, args ...any) {
	if g.Stderr != nil {
		_, _ = fmt.Fprintln(g.Stderr, "lidgate: "+action.Printable(fmt.Sprintf(format, args...)))
	}
}

// open starts a session with the named servers, or with all. notify takes the messages for the
// client that belong to none of its requests.
func (g *Gateway) open(ctx context.Context, who action.Identity, names []string, notify func(*message)) (*session, error) {
	plan, err := g.Gate.Open(ctx, who, action.Opening{Door: "mcp"})
	if err != nil {
		return nil, err
	}
	s := newSession(ctx, g, plan.Identity, notify)
	if err := s.start(&plan, names); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// Check returns what is wrong with the gateway's servers, given the policy's. It starts none.
func (g *Gateway) Check(servers map[string]action.Server) error {
	return (&session{gateway: g}).addServers(&action.Plan{Servers: servers}, nil)
}

func (s *session) addServers(plan *action.Plan, names []string) error {
	configs := s.gateway.Servers
	if configs == nil {
		configs = plan.Servers
	}
	known := s.gateway.Names
	if len(known) == 0 {
		known = slices.Collect(maps.Keys(configs))
	}
	if len(names) == 0 {
		names = known
	}
	if len(names) == 0 {
		return errors.New("the policy names no MCP server\n  hint: list one under `servers`, or give --url or -- CMD")
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		config, found := configs[name]
		if !found || !slices.Contains(known, name) {
			have := strings.Join(slices.Sorted(maps.Keys(configs)), ", ")
			return fmt.Errorf("no MCP server named %q is on offer\n  hint: the policy has: %s; a command goes after --",
				action.Clip(name, 80), cmp.Or(have, "none"))
		}
		srv, err := newServer(s, name, config, plan)
		if err != nil {
			return fmt.Errorf("MCP server %q: %w", name, err)
		}
		s.servers = append(s.servers, srv)
	}
	return nil
}

func (s *session) start(plan *action.Plan, names []string) error {
	if err := s.addServers(plan, names); err != nil {
		return err
	}
	events, err := s.gateway.Gate.Watch(s.ctx, s.who)
	if err != nil {
		return err
	}
	if err := s.loadRights(s.ctx); err != nil {
		return err
	}
	go s.watch(events)
	return nil
}

// The methods that the gate judges as tools of the same name.
const (
	readResource      = "resources/read"
	subscribeResource = "resources/subscribe"
	getPrompt         = "prompts/get"
	complete          = "completion/complete"
	sample            = "sampling/createMessage"
	elicit            = "elicitation/create"
	listRoots         = "roots/list"
)

var judgedMethods = []string{readResource, subscribeResource, getPrompt, complete, sample, elicit, listRoots}

// rights is what the policy in force lets the session see.
type rights struct {
	brief    string
	evidence bool
	methods  map[offerKey]bool
}

type offerKey struct{ server, name string }

func (s *session) loadRights(ctx context.Context) error {
	var offers []action.Offer
	for _, srv := range s.servers {
		for _, method := range judgedMethods {
			offers = append(offers, action.Offer{Server: srv.name, Name: method})
		}
	}
	plan, err := s.gateway.Gate.Open(ctx, s.who, action.Opening{Door: "mcp", Tools: offers})
	if err != nil {
		return err
	}
	r := &rights{brief: plan.Brief, evidence: plan.Evidence, methods: map[offerKey]bool{}}
	for _, offer := range plan.Tools {
		r.methods[offerKey{offer.Server, offer.Name}] = true
	}
	s.rights.Store(r)
	return nil
}

// may reports whether the session could use the method on srv at all. The gate judges each use.
func (srv *server) may(method string) bool {
	return srv.session.rights.Load().methods[offerKey{srv.name, method}]
}

func (s *session) watch(events <-chan action.Event) {
	for event := range events {
		switch {
		case event.Stop:
			s.stop(stopError(cmp.Or(event.Reason, "the session was stopped")))
		case event.Policy != "":
			s.policyChanged()
		}
	}
}

// stopError is the gate's reason for ending a session.
type stopError string

func (e stopError) Error() string { return string(e) }

func (s *session) policyChanged() {
	if err := s.loadRights(s.ctx); err != nil {
		s.rights.Store(&rights{})
		s.gateway.warn("reading the new policy: %v", err)
	}
	s.tools.Store(nil)
	s.announceTools()
}
