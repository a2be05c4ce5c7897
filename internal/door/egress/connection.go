package egress

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/lidgate/lidgate/internal/action"
)

// connection is one client's connection to one destination.
type connection struct {
	*Proxy
	ctx     context.Context // closes the client and the servers when it ends
	cancel  context.CancelFunc
	client  *stream
	to      server
	program string
	process *action.Process

	// connecting says that the client waits for the answer to its CONNECT.
	connecting bool
	// refusal, when set, answers every request.
	refusal func(*http.Request) *http.Response

	mu       sync.Mutex
	running  map[*action.Action]bool // the actions under way, and whether each outlasts an ask
	tunneled bool
	signs    bool       // the ssh agent may sign for this destination
	early    *earlyConn // made before the first request
}

// earlyConn is a connection to the destination that waits for its first request.
type earlyConn struct {
	net.Conn
	secured bool
}

func (p *Proxy) connection(client net.Conn, host string, port uint16) *connection {
	c := &connection{Proxy: p, client: asStream(client), to: server{host: host, port: port}, running: map[*action.Action]bool{}}
	c.ctx, c.cancel = context.WithCancel(p.ctx)
	return c
}

// run calls serve while c counts as open. It closes the client unless serve keeps it.
func (c *connection) run(serve func() (keep bool)) {
	keep := false
	client := c.client
	stop := context.AfterFunc(c.ctx, func() { _ = client.Close() })
	admitted := c.admit(c)
	defer func() {
		if fault := recover(); fault != nil { // one connection must not end the sandbox
			slog.Error("the egress proxy failed on a connection", "to", c.to.String(), "fault", fault)
		}
		if stop(); !keep {
			_ = client.Close()
		}
		c.cancel()
		if admitted {
			c.release(c)
		}
	}()
	if admitted {
		keep = serve()
	} else if c.ctx.Err() == nil {
		c.refuse(c.connect(), "this session has too many connections open")
	}
}

// hold closes conn when c ends, or when the returned connection is closed.
func (c *connection) hold(conn net.Conn) *stream {
	s := asStream(conn)
	s.forget = context.AfterFunc(c.ctx, func() { _ = s.Conn.Close() })
	return s
}

func (c *connection) connect() action.Action {
	return action.Action{Connect: c.to.String(), Program: c.program, Process: c.process}
}

// decide asks the gate. The verdict's Route is never nil.
func (c *connection) decide(ctx context.Context, a action.Action) action.Verdict {
	v, err := c.cfg.Gate.Decide(ctx, c.cfg.Identity, a)
	if err != nil {
		v = denial(v, err)
	}
	if v.Route == nil {
		v.Route = new(action.Route)
	}
	if !v.Runs() && v.Needs == nil && !a.Dry && c.cfg.Refused != nil && ctx.Err() == nil {
		c.cfg.Refused(a, v)
	}
	return v
}

// denial makes sure that a verdict which came with an error denies, and says why.
func denial(v action.Verdict, err error) action.Verdict {
	if v.Runs() || v.Reason == "" {
		v.Reason = "the gate failed: " + err.Error()
	}
	v.Verdict, v.Needs = action.Deny, nil
	return v
}

// refuse has the gate record a refusal whose cause only the proxy can see.
func (p *Proxy) refuse(a action.Action, reason string) action.Verdict {
	a.Refused, a.Body = reason, nil
	v, _ := p.cfg.Gate.Decide(p.ctx, p.cfg.Identity, a) // recorded or not, it is refused
	v = action.Verdict{ID: v.ID, Verdict: action.Deny, Reason: reason, Rule: v.Rule}
	if p.cfg.Refused != nil {
		p.cfg.Refused(a, v)
	}
	return v
}

// finish settles an action, even one whose client has gone.
func (c *connection) finish(r action.Result) action.Verdict {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), headTimeout)
	defer cancel()
	v, err := c.cfg.Gate.Finish(ctx, c.cfg.Identity, r)
	if err != nil {
		return denial(v, err)
	}
	return v
}

// judgeConnection asks about the connection itself, and settles it: its labels count from now on.
func (c *connection) judgeConnection(opaque bool) action.Verdict {
	a := c.connect()
	a.Opaque = opaque
	c.track(&a, true) // before the verdict, so that no new policy slips in between
	v := c.decide(c.ctx, a)
	if v.Runs() && v.Finish {
		if settled := c.finish(action.Result{ID: v.ID}); settled.Verdict == action.Deny {
			v = settled
		}
	}
	if untrack := c.track(&a, v.Approved != ""); !v.Runs() {
		untrack()
	}
	return v
}

// carry enforces the verdict on the connection itself.
func (c *connection) carry() {
	v := c.judgeConnection(false)
	if !v.Runs() {
		c.turnAway(refusing(v))
		return
	}
	inspect := v.Route.Inspect || c.dialer.Load().wantsRequests(c.to)
	c.mu.Lock()
	c.to.named, c.tunneled = v.Route.Named, !inspect
	c.signs = slices.Contains(v.Route.Secrets, sshAgent)
	c.mu.Unlock()
	switch {
	case !inspect && (v.Route.Named || !v.Route.Sniff):
		c.tunnel(v.Route.Sniff)
	case !c.establish():
	case inspect:
		c.inspect(v.Route.Named && v.Route.Upstream == "")
	default:
		c.listenFirst()
	}
}

// establish answers a CONNECT.
func (c *connection) establish() bool {
	if !c.connecting {
		return true
	}
	c.connecting = false
	_, err := c.client.Write([]byte("HTTP/1.1 200 OK\r\n\r\n"))
	return err == nil
}

// unreached answers for a server that could not be reached, or that the guard refused.
func (c *connection) unreached(a action.Action, err error) func(*http.Request) *http.Response {
	if refused, ok := errors.AsType[refusedError](err); ok {
		return refusing(c.refuse(a, string(refused)))
	}
	return failing(http.StatusBadGateway, "Lidgate got no answer from "+c.to.String()+": "+c.secrets.Load().scrubText(err.Error()))
}

// track lists a among the actions that a new policy must allow, until the result is called.
// With approved, a policy that would now ask about it lets it be.
func (c *connection) track(a *action.Action, approved bool) (done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[a] = approved
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.running, a)
	}
}

// recheck closes c unless the policy in force allows all that is under way on it.
func (c *connection) recheck() {
	c.mu.Lock()
	running, tunneled, named := maps.Clone(c.running), c.tunneled, c.to.named
	c.mu.Unlock()
	for a, approved := range running {
		dry := *a
		dry.Dry = true
		v := c.decide(c.ctx, dry)
		switch {
		case v.Runs() && a.Connect != "" && (tunneled && v.Route.Inspect || named && !v.Route.Named):
			c.refuse(*a, "a new policy has other rules for this connection: connect again")
		case v.Runs() && a.Connect != "":
			c.mu.Lock()
			c.signs = slices.Contains(v.Route.Secrets, sshAgent)
			c.mu.Unlock()
			continue
		case v.Runs(), v.Needs != nil, v.RetryAfter > 0, v.Verdict == action.Ask && approved:
			continue
		default:
			c.refuse(*a, "a new policy closed this connection: "+v.Reason)
		}
		c.cancel()
		return
	}
}
