package operations

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/lidtest"
)

const fleetPolicy = `
tools:
  send_email: {effect: send, targets: [to]}
rules:
  - tools:
      - {name: note, action: allow}
      - {name: pay, action: allow, rate_limit: {per_day: 150}}
      - {name: wire, action: ask}
  - role: thrifty
    limits: {steps: 150}
sources:
  tracker: {sql: "sqlite:${TRACKER}"}
evidence:
  - name: task
    unlocks: {tool: send_email}
    submit: [task]
    facts:
      task: {source: tracker, query: "select id, assignee from tasks where id = :task"}
    checks:
      - {expect: "targets == [facts.task.assignee]", else: not the assignee}
    consume: {kind: task, id: facts.task.id}
approvals: {wait: 2m}
`

type fleet struct {
	*site
	database *lidtest.PostgresServer
	replicas [3]*replica
	admin    string

	mu  sync.Mutex
	ran map[string][]string // the ids of allowed actions, by what they count against
}

func newFleet(t *testing.T) *fleet {
	f := &fleet{database: lidtest.Postgres(t), ran: map[string][]string{}}
	f.site = newSite(t, f.database.Database(t), fleetPolicy)
	tracker := filepath.Join(t.TempDir(), "tracker.db")
	db, err := sqlite3.Open(tracker)
	f.check(err)
	f.check(db.Exec(`create table tasks (id integer primary key, assignee);
		insert into tasks select value, 'p' || value || '@example.com' from generate_series(0, 100000)`))
	f.check(db.Close())
	f.env = append(f.env, "TRACKER="+tracker)
	for i := range f.replicas {
		f.replicas[i] = f.serve() // together, on an empty database
	}
	for _, r := range f.replicas {
		r.ready()
	}
	f.admin = f.lidgate("token", "issue", "--admin", "root")
	return f
}

func (f *fleet) any() *replica { return f.replicas[rand.IntN(len(f.replicas))] }

func (f *fleet) try(token, tool, args, against string) action.Verdict {
	v := f.any().decide(token, tool, args)
	if v.Runs() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.ran[against] = append(f.ran[against], v.ID)
	}
	return v
}

// mail has a new agent race with itself, through any replicas, to prove one task and use the pass.
// Two agents get each task.
func (f *fleet) mail(n int64) {
	var issued struct{ Token string }
	if f.any().call("POST /v1/tokens", f.admin, fmt.Sprintf(`{"agent":"mailer%d"}`, n), &issued) != nil {
		return
	}
	args, against := fmt.Sprintf(`{"to":"p%d@example.com"}`, n/2), fmt.Sprint("task ", n/2)
	var racers sync.WaitGroup
	for range 3 {
		racers.Go(func() {
			refusal := f.try(issued.Token, "send_email", args, against)
			_ = f.any().call("POST /v1/decisions/"+refusal.ID+"/evidence", issued.Token, fmt.Sprintf(`{"task":"%d"}`, n/2), nil)
			f.try(issued.Token, "send_email", args, against)
		})
	}
	racers.Wait()
}

// progress waits until some more tasks have had their mail.
func (f *fleet) progress() {
	count := func() int { f.mu.Lock(); defer f.mu.Unlock(); return len(f.ran) }
	goal := count() + 8
	f.until("more mail is sent", func() bool { return count() >= goal })
}

func TestReplicasKeepEveryGuaranteeThroughFailures(t *testing.T) {
	f := newFleet(t)
	payer, thrifty := f.lidgate("token", "issue", "--agent", "payer"), f.lidgate("token", "issue", "--agent", "saver", "--role", "thrifty")
	var load sync.WaitGroup
	var done atomic.Bool
	var mailers atomic.Int64
	stop := func() { done.Store(true); load.Wait() }
	defer stop()
	for range 4 {
		load.Go(func() {
			for ; !done.Load(); time.Sleep(time.Millisecond) {
				f.mail(mailers.Add(1))
				f.try(payer, "pay", "", "rate")
				f.try(thrifty, "note", "", "steps")
				f.try(payer, "note", "", "free")
			}
		})
	}
	for round := range 6 {
		f.progress()
		r := f.replicas[round%3]
		r.kill()
		r.start()
		r.ready()
		if round%3 != 1 {
			continue
		}
		f.database.Stop()
		for _, r := range f.replicas {
			if v := r.decide(payer, "note", ""); v.Verdict != action.Deny {
				t.Errorf("with the database down, got %s: %s", v.Verdict, v.Reason)
			}
		}
		f.database.Start()
	}
	f.until("both limits are reached", func() bool {
		return f.try(payer, "pay", "", "rate").RetryAfter > 0 && f.try(thrifty, "note", "", "steps").Stop
	})
	stop()

	trail, total := recorded(f.lidgate("log", "--json")), 0
	for against, ids := range f.ran {
		if limit := map[string]int{"rate": 150, "steps": 150, "free": len(ids)}[against]; len(ids) > max(limit, 1) || len(ids) < limit/2 {
			t.Errorf("%d actions ran against %s", len(ids), against)
		}
		for _, id := range ids {
			if total++; !trail[id] {
				t.Errorf("%s ran, and has no record", id)
			}
		}
	}
	t.Logf("%d side effects ran: %d tasks, %d of 150 by rate, %d of 150 by steps; the head is %s",
		total, len(f.ran)-3, len(f.ran["rate"]), len(f.ran["steps"]), f.lidgate("log", "verify"))
}

func TestOneReplicaHearsAnother(t *testing.T) {
	f := newFleet(t)
	a, b, c := f.replicas[0], f.replicas[1], f.replicas[2]
	agent := f.lidgate("token", "issue", "--agent", "bot")
	held := make(chan action.Verdict, 1)
	go func() { held <- a.decide(agent, "wire", "") }()
	var pending []struct{ ID string }
	f.until("the request is listed", func() bool { return b.call("GET /v1/approvals", f.admin, "", &pending) == nil && len(pending) == 1 })
	f.check(b.call("POST /v1/approvals/"+pending[0].ID+"/approve", f.lidgate("token", "issue", "--approver", "kim"), "{}", nil))
	t.Log("an approval took", f.until("the held action ends", func() bool { return len(held) == 1 }))
	if v := <-held; !v.Runs() {
		t.Fatalf("after approval: %+v", v)
	}
	if story := f.lidgate("log", pending[0].ID); !strings.Contains(story, "approved by kim") || !strings.Contains(story, "allow  tool wire") {
		t.Errorf("the story lacks the approval or the use:\n%s", story)
	}

	lidtest.WriteFiles(t, f.dir, map[string]string{"next.yaml": "rules: [{tools: [{name: look, action: allow}]}]\ntools: {look: {effect: read}}"})
	f.lidgate("policy", "apply", "next.yaml")
	t.Log("a policy took", f.until("all have the policy", func() bool { return a.allows(agent, "look") && b.allows(agent, "look") && c.allows(agent, "look") }))
	if a.allows(agent, "note") {
		t.Error("the old policy still grants")
	}
	a.kill()
	if a.start(); !a.ready().allows(agent, "look") {
		t.Error("a restart lost the applied policy")
	}

	f.check(c.call("POST /v1/kill", f.admin, `{"agent":"bot"}`, nil))
	t.Log("a kill took", f.until("all refuse", func() bool { return !a.allows(agent, "look") && !b.allows(agent, "look") }))

	f.lidgate("log", "ship", "--policy", "served.yaml")
	direct := f.lidgate("log", "--json", "--kind", "approval")
	f.env = append(f.env, "LIDGATE_STORE=", "LIDGATE_SERVER="+b.address, "LIDGATE_TOKEN="+f.admin)
	if served := f.lidgate("log", "--json", "--kind", "approval", "-n", "5"); served != direct || direct == "" {
		t.Errorf("the store has\n%s\nbut the server gave\n%s", direct, served)
	}
}
