package serve

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
	"github.com/lidgate/lidgate/internal/gate"
	"github.com/lidgate/lidgate/internal/identity"
	"github.com/lidgate/lidgate/internal/store"
)

const (
	usualPage = 100
	maxPage   = 1000
	maxSpans  = 2000
)

var filterKeys = []string{
	"id", "about", "session", "task", "agent", "role", "user", "kind", "target", "verdict", "since", "until", "limit", "text", "before", "after", "order",
}

// countKeys leaves out the text, which counts cannot search.
func countKeys() []string {
	return append(slices.Clone(filterKeys[:slices.Index(filterKeys, "text")]), "span", "by")
}

// query reads a request's parameters, and keeps the first fault.
type query struct {
	url.Values
	err error
}

// readQuery refuses unknown keys and broken pairs: a misspelt filter would select everything.
func readQuery(r *http.Request, keys ...string) *query {
	values, malformed := url.ParseQuery(r.URL.RawQuery)
	q := &query{Values: values}
	if malformed != nil {
		q.err = api.Errorf(http.StatusBadRequest, "bad query: %s", action.Clip(malformed.Error(), 80))
	}
	for key := range q.Values {
		if !slices.Contains(keys, key) {
			q.err = api.Errorf(http.StatusBadRequest, "unknown parameter %q: want one of %v", action.Clip(key, 40), keys)
		}
	}
	return q
}

func (q *query) want(key, what string) {
	q.err = cmp.Or(q.err, api.Errorf(http.StatusBadRequest, "%s must be %s, not %q", key, what, action.Clip(q.Get(key), 40)))
}

func (q *query) number(key string) int64 {
	n, err := strconv.ParseInt(cmp.Or(q.Get(key), "0"), 10, 64)
	if err != nil || n < 0 {
		q.want(key, "a whole number")
	}
	return n
}

func (q *query) limit() int {
	n := q.number("limit")
	if n > maxPage {
		q.want("limit", "at most "+strconv.Itoa(maxPage))
	}
	return cmp.Or(int(n), usualPage)
}

func (q *query) time(key string) time.Time {
	if q.Get(key) == "" {
		return time.Time{}
	}
	if ago, err := time.ParseDuration(q.Get(key)); err == nil {
		return time.Now().Add(-ago)
	}
	t, err := time.Parse(time.RFC3339, q.Get(key))
	if err != nil {
		q.want(key, "a time such as 2030-01-02T15:04:05Z, or an age such as 24h")
	}
	return t
}

func (q *query) filter() store.Filter {
	if !slices.Contains([]string{"", "newest", "oldest"}, q.Get("order")) {
		q.want("order", "newest or oldest")
	}
	return store.Filter{
		ID: q.Get("id"), About: q.Get("about"), Session: q.Get("session"), Task: q.Get("task"), Agent: q.Get("agent"),
		Role: q.Get("role"), User: q.Get("user"), Kind: q.Get("kind"), Target: q.Get("target"), Text: q.Get("text"),
		Verdict: action.Word(q.Get("verdict")), Since: q.time("since"), Until: q.time("until"),
		Before: q.number("before"), After: q.number("after"), Limit: q.limit(), Newest: q.Get("order") != "oldest",
	}
}

func (s *service) records(r *http.Request, _ *identity.Principal) (any, error) {
	q := readQuery(r, filterKeys...)
	f := q.filter()
	if q.err != nil {
		return nil, q.err
	}
	return listOf(s.store.List(r.Context(), f))
}

func (s *service) counts(r *http.Request, _ *identity.Principal) (any, error) {
	q := readQuery(r, countKeys()...)
	f, now := q.filter(), time.Now()
	if f.Since.IsZero() {
		f.Since = now.Add(-24 * time.Hour)
	}
	span, err := time.ParseDuration(cmp.Or(q.Get("span"), "1h"))
	by := q.Get("by")
	switch {
	case by != "" && !slices.Contains([]string{"session", "task", "agent", "role", "user", "kind", "target"}, by):
		q.want("by", "session, task, agent, role, user, kind or target")
	case by == "" && (err != nil || span < time.Second || cmp.Or(f.Until, now).Sub(f.Since)/span > maxSpans):
		q.want("span", "a length such as 5m that cuts the time into at most "+strconv.Itoa(maxSpans)+" parts")
	}
	if q.err != nil {
		return nil, q.err
	}
	if by != "" {
		return listOf(s.store.Tally(r.Context(), f, by))
	}
	return listOf(s.store.Timeline(r.Context(), f, span))
}

func (s *service) sessions(r *http.Request, _ *identity.Principal) (any, error) {
	q := readQuery(r, "agent", "limit")
	n := q.limit()
	if q.err != nil {
		return nil, q.err
	}
	return listOf(s.store.View(r.Context()).Sessions(q.Get("agent"), n))
}

type sessionDetail struct {
	store.Session
	Budget []gate.Spend `json:"budget,omitempty"`
	// Timeline holds the latest records, the newest first. /v1/records has the rest.
	Timeline []store.Sealed `json:"timeline"`
}

func (s *service) session(r *http.Request, _ *identity.Principal) (any, error) {
	ctx, id := r.Context(), r.PathValue("id")
	session, err := s.store.View(ctx).Session(id)
	if err != nil {
		return nil, missing(err, "session", id)
	}
	detail := sessionDetail{Session: session}
	if s.local != nil {
		// A session whose role the policy has since dropped has no budget, but still has a past.
		detail.Budget, _ = s.local.Budget(ctx, session.Identity)
	}
	detail.Timeline, err = s.store.List(ctx, store.Filter{Session: id, Newest: true, Limit: usualPage})
	return detail, err
}
