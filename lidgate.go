// Package lidgate guards what an AI agent does from inside a Go program.
//
// [Open] a gate and start a [Session] for each run of the agent. Then wrap its tools with [Guard],
// and the services that it calls with [Handler]. A refusal is a [Result] to hand to the model.
//
// The package protects a program that cooperates. Only `lidgate run`, or a service that holds the
// credentials, binds an agent that can run code of its own.
package lidgate

import (
	"context"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/identity"
	"github.com/lidgate/lidgate/internal/open"
)

type (
	// Identity is who acts: Agent, Role, User, Session and Task, each optional.
	Identity = action.Identity
	// User is the person that an agent acts for: "name", and any attributes that conditions read.
	User = action.User
	// Action is one thing that an agent tries. Set one of Tool (with Args), HTTP, Exec, Shell, Read,
	// Write and Delete.
	Action = action.Action
	// Verdict is the gate's answer, with its ID, Reason and Rule. Runs reports whether the action may run.
	Verdict = action.Verdict
	// Unlock names an evidence rule that could lift a refusal, and what to Submit for it.
	Unlock = action.Unlock
)

// The values of Verdict.Verdict.
const (
	Allow   = action.Allow
	Deny    = action.Deny
	Ask     = action.Ask
	Rewrite = action.Rewrite
)

// Options say which gate to open. The zero value opens the one that the lidgate command would.
type Options struct {
	// Policy is a file or a preset. The default is $LIDGATE_POLICY, or else a lidgate.yaml that the
	// user has accepted.
	Policy string
	// Store is a file or a postgres:// URL. The default is $LIDGATE_STORE, or a file in $LIDGATE_HOME.
	Store string
	// Server and Token name a service, whose policy and store then apply. The defaults are
	// $LIDGATE_SERVER and $LIDGATE_TOKEN.
	Server, Token string
	// Warn hears of trouble that stops no action, such as a granted path that is missing.
	Warn func(error)
}

// Gate judges and records actions. It is safe for concurrent use.
type Gate struct {
	gate *open.Opened
	// tokens is nil when a server checks them.
	tokens *identity.Registry
}

// Open opens a gate. The caller must close it, or the last records may be lost.
func Open(ctx context.Context, o Options) (*Gate, error) {
	opened, err := open.Gate(ctx, open.Options{Policy: o.Policy, Store: o.Store, Server: o.Server, Token: o.Token, Warn: o.Warn})
	if err != nil {
		return nil, err
	}
	g := &Gate{gate: opened}
	if opened.Store != nil {
		g.tokens = &identity.Registry{Store: opened.Store}
	}
	return g, nil
}

// Close writes the records that are still batched. Later actions are denied.
func (g *Gate) Close() error { return g.gate.Close() }
