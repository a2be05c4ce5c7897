package identity

import (
	"errors"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/store"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func registry(t *testing.T) *Registry {
	st := must(store.Open(store.Memory))
	t.Cleanup(func() { _ = st.Close() })
	return &Registry{Store: st}
}

func is[T error](err error) bool { return errors.As(err, new(T)) }

// A store outlasts a release, and must go on knowing the tokens in it.
func TestATokensHashIsFixed(t *testing.T) {
	r := registry(t)
	stored := store.Token{ID: "1", Kind: Approver, Name: "ana", Hash: "ed04c661dfc1139c5296ae39fa4c13d288e019d2e447a1735ab5848220b56307"}
	if err := r.Store.Commit(t.Context(), func(tx *store.Tx) error { return tx.IssueToken(stored) }); err != nil {
		t.Fatal(err)
	}
	if p, err := r.Authenticate(t.Context(), "lgt_1_SECRET"); err != nil || p.Name != "ana" {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestBadGrants(t *testing.T) {
	r := registry(t)
	for want, g := range map[string]Grant{
		"exactly one":         {Agent: "a", Approver: "b"},
		"exactly one of":      {Role: "support"},
		"only a name":         {Approver: "ana", Role: "support"},
		"has groups":          {Agent: "a", Groups: []string{"release"}},
		"space at one end":    {Approver: "ana "},
		"not printable":       {Approver: "a\u200bna"},
		"unknown mode":        {Agent: "a", Mode: "yolo"},
		`"0" is not a length`: {Agent: "a", TTL: "0"},
		`"-1h" is not`:        {Agent: "a", TTL: "-1h"},
		`"never" is not`:      {Agent: "a", TTL: "never"},
		`"999999999d" is not`: {Agent: "a", TTL: "999999999d"},
	} {
		if _, err := r.Issue(t.Context(), Operator(), &g); !is[Invalid](err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", g, err, want)
		}
	}
}

func TestTokensEnd(t *testing.T) {
	r, ctx := registry(t), t.Context()
	for ttl, want := range map[TTL]time.Duration{"": issuedFor, "90m": 90 * time.Minute, "2d": 48 * time.Hour, "60": time.Minute} {
		if got := must(r.Issue(ctx, Operator(), &Grant{Agent: "a", TTL: ttl})); got.Expires.Sub(got.Created) != want {
			t.Errorf("ttl %q lasts %v", ttl, got.Expires.Sub(got.Created))
		}
	}
	brief := must(r.Issue(ctx, Operator(), &Grant{Agent: "a", TTL: "1ns"}))
	if _, err := r.Authenticate(ctx, brief.Secret); !is[Rejected](err) {
		t.Errorf("an expired token: %v", err)
	}
	lasting := must(r.Issue(ctx, Operator(), &Grant{Agent: "a", TTL: "1d"}))
	replica := &Registry{Store: r.Store}
	must(r.Authenticate(ctx, lasting.Secret))
	must(replica.Authenticate(ctx, lasting.Secret))
	must(r.Revoke(ctx, Operator(), TokenID(lasting.Secret)))
	if _, err := r.Authenticate(ctx, lasting.Secret); !is[Rejected](err) {
		t.Errorf("a revoked token: %v", err)
	}
	head := must(r.Store.Head(ctx))
	if must(r.Revoke(ctx, Operator(), TokenID(lasting.Secret))); must(r.Store.Head(ctx)).Seq != head.Seq {
		t.Error("revoking it again was another kill")
	}
	time.Sleep(time.Second)
	if _, err := replica.Authenticate(ctx, lasting.Secret); !is[Rejected](err) {
		t.Errorf("a revoked token, a second later on another replica: %v", err)
	}
}

// However an agent words its grants, a token that it hands on keeps its user, mode and every
// delegator, ends no later, and dies with it.
func TestDelegationNeverWidens(t *testing.T) {
	r, ctx := registry(t), t.Context()
	rapid.Check(t, func(t *rapid.T) {
		root := must(r.Issue(ctx, Operator(), &Grant{Agent: "a", Role: "lead", User: action.User{"name": "kim"}, Mode: action.ModePlan, TTL: "2h"}))
		last := root
		for depth := range rapid.IntRange(1, maxDepth+1).Draw(t, "depth") {
			from := must(r.Acting(ctx, last.Secret, ""))
			child, err := r.Issue(ctx, from, &Grant{
				Agent: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "agent"), Role: rapid.SampledFrom([]string{"", "lead", "root"}).Draw(t, "role"),
				TTL:  rapid.SampledFrom([]TTL{"", "1h", "9d"}).Draw(t, "ttl"),
				User: action.User{"name": "boss"}, Session: "other", Mode: action.ModeBypass,
			})
			if depth == maxDepth && is[Forbidden](err) {
				break
			}
			who := must(r.Acting(ctx, must(child, err).Secret, "")).Identity
			if depth == maxDepth || who.User.Name() != "kim" || who.Mode != action.ModePlan || who.Session == "other" || who.Vouches ||
				len(who.Chain) != depth+1 || who.Chain[0].Session != root.Identity.Session || who.Chain[depth].Role != last.Identity.Role ||
				who.Expires.IsZero() || who.Expires.After(last.Expires) {
				t.Fatalf("at depth %d: %+v", depth, who)
			}
			last = child
		}
		must(r.Revoke(ctx, Operator(), root.ID))
		if _, err := r.Authenticate(ctx, last.Secret); !is[Rejected](err) {
			t.Fatalf("a token outlived its delegator's: %v", err)
		}
	})
}

func TestActingForACaller(t *testing.T) {
	r, ctx := registry(t), t.Context()
	service := must(r.Issue(ctx, Operator(), &Grant{Agent: "b", Role: "mailer", Harness: true}))
	caller := must(r.Issue(ctx, Operator(), &Grant{Agent: "a", Role: "support", User: action.User{"name": "kim"}, TTL: "1h", Mode: action.ModePlan}))
	person := must(r.Issue(ctx, Operator(), &Grant{Approver: "ana"}))
	who := must(r.Acting(ctx, service.Secret, caller.Secret)).Identity
	if who.Agent != "b" || len(who.Chain) != 1 || who.Chain[0].Token != caller.ID || who.User.Name() != "kim" ||
		who.Vouches || who.Mode != action.ModePlan || !who.Expires.Equal(caller.Expires) {
		t.Errorf("%+v", who)
	}
	if alone := must(r.Acting(ctx, service.Secret, "")).Identity; alone.Chain != nil || !alone.Vouches {
		t.Errorf("the caller stuck to the service: %+v", alone)
	}
	for _, bad := range []string{person.Secret, "lgt_unknown"} {
		if _, err := r.Acting(ctx, service.Secret, bad); !is[Forbidden](err) {
			t.Errorf("the caller %s: %v", bad, err)
		}
	}
}

func TestWhoMayAnswer(t *testing.T) {
	holder := func(kind, name string, groups ...string) *Principal {
		return &Principal{Token: store.Token{Kind: kind, Name: name, Groups: groups}}
	}
	who := action.Identity{Agent: "bot", User: action.User{"name": "Kim"}, Chain: []action.Link{{User: action.User{"name": "lee"}}}}
	anyone := store.Request{Identity: who, Needed: 1}
	named := store.Request{Identity: who, Needed: 1, Approvers: []string{"Ana", "release"}}
	l4 := store.Request{Identity: who, Needed: 2, Votes: []string{"ana"}}
	bearer := holder(Approver, "kim")
	bearer.bearer = true
	for name, c := range map[string]struct {
		by              *Principal
		request         store.Request
		approve, reject bool
	}{
		"an approver":                  {holder(Approver, "bo"), anyone, true, true},
		"an agent":                     {holder(Agent, ""), store.Request{Needed: 1}, false, false},
		"a harness":                    {holder(Harness, "", "release"), named, false, false},
		"anyone who can sign on":       {holder(User, "bo", "sales"), anyone, false, false},
		"named":                        {holder(Approver, "ana"), named, true, true},
		"in a named group":             {holder(User, "bo", "release"), named, true, true},
		"not named":                    {holder(Approver, "bo"), named, false, false},
		"an administrator, not named":  {holder(Admin, "bo"), named, false, true},
		"the user, at L3":              {holder(Approver, "kim"), anyone, true, true},
		"the user's own sign-on token": {bearer, anyone, false, true},
		"the user, at L4":              {holder(Admin, "kim"), l4, false, true},
		"a delegator's user, at L4":    {holder(Approver, "lee"), l4, false, true},
		"twice, at L4":                 {holder(Approver, "ANA"), l4, false, true},
		"a second person, at L4":       {holder(Approver, "bo"), l4, true, true},
	} {
		if approve, reject := c.by.MayApprove(&c.request), c.by.MayReject(&c.request); (approve == nil) != c.approve || (reject == nil) != c.reject {
			t.Errorf("%s: approve: %v; reject: %v", name, approve, reject)
		}
	}
}
