package store

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

// The statuses of a request.
const (
	Pending  = "pending"
	Approved = "approved"
	Rejected = "rejected"
	Void     = "void"
	Expired  = "expired"
)

// The ways in which asking or answering is refused.
var (
	ErrTooManyPending = errors.New("too many requests of this agent are waiting for approval")
	ErrNotPending     = errors.New("the request is no longer pending")
	ErrAlreadyVoted   = errors.New("this person has already approved the request, which needs someone else too")
)

// maxPendingBytes keeps one agent from burying the inbox, which is read whole, under huge arguments.
const maxPendingBytes = 32 << 20

// Request is an action held for approval.
type Request struct {
	ID string `json:"id"`
	// Holder and Digest are those of the pass that approval issues. It has the request's ID,
	// Expires and Body.
	Holder   string          `json:"holder"`
	Digest   string          `json:"digest"`
	Identity action.Identity `json:"identity"`
	// Approvers names who may answer. The caller checks that.
	Approvers []string  `json:"approvers,omitempty"`
	Needed    int       `json:"needed"`
	Policy    string    `json:"policy"`
	Created   time.Time `json:"created"`
	Expires   time.Time `json:"expires"`
	Body      []byte    `json:"body"`

	Status string `json:"-"`
	// Votes names those who have approved.
	Votes []string `json:"-"`
	// Answerer rejected the request. Note is that person's, or says why the request is void.
	Answerer, Note string `json:"-"`
}

const requestColumns = "body, status, answerer, note, token"

func (r *Request) fields() []any {
	return []any{asJSON{r}, &r.Status, &r.Answerer, &r.Note, &r.Identity.Token}
}

// Ask stores r, unless one with the same holder, digest and policy is pending: then it returns
// that one. An agent and its delegates may have at most maxPending; 0 sets no cap.
// r.Created is taken as now.
func (tx *Tx) Ask(r Request, maxPending int) (stored Request, created bool, err error) {
	who, same := &r.Identity, short(r.Digest+" "+r.Policy+" "+r.Holder)
	agent := action.Origin(action.Link{Agent: who.Agent, Session: who.Session}, who.Chain).Agent
	if _, err := tx.Adjust("asking "+agent, 0); err != nil { // one at a time, so the cap is exact
		return r, false, err
	}
	if err := tx.exec("update requests set pending = null where pending = $1 and expires > 0 and expires <= $2", same, r.Created); err != nil {
		return r, false, err
	}
	if twins, err := tx.requests(r.Created, " where pending = $1", same); err != nil {
		return r, false, err
	} else if len(twins) > 0 {
		return twins[0], false, nil
	}
	type load struct{ n, bytes int }
	waiting, err := one(tx.db, func(l *load) []any { return []any{&l.n, &l.bytes} }, `select count(*), coalesce(sum(length(body)), 0)
		from requests where pending > '' and agent = $1 and (expires = 0 or expires > $2)`, agent, r.Created)
	if err != nil {
		return r, false, err
	}
	if maxPending > 0 && waiting.n >= maxPending || waiting.bytes >= maxPendingBytes {
		return r, false, ErrTooManyPending
	}
	r.Status, r.Needed = Pending, max(r.Needed, 1)
	callers := ""
	for _, link := range who.Chain {
		callers += link.Token + " "
	}
	err = tx.exec(`insert into requests (id, pending, status, agent, session, token, policy, needed, given, created, expires, answerer, note, body, callers)
		values ($1,$2,$3,$4,$5,$6,$7,$8,0,$9,$10,'','',$11,$12)`,
		r.ID, same, r.Status, agent, who.Session, who.Token, r.Policy, r.Needed, r.Created, r.Expires, asJSON{r}, callers)
	return r, err == nil, err
}

const stillPending = " where id = $1 and status = 'pending' and (expires = 0 or expires > $2)"

// Approve counts a person's vote. The last one needed issues the pass.
func (tx *Tx) Approve(id, person string, now time.Time) (Request, error) {
	if r, err := tx.answer(id, now, "given = given + 1"); err != nil {
		return r, err
	}
	fresh, err := tx.changed("insert into votes values ($1, $2, $3) on conflict do nothing", id, short(action.FoldCase(person)), now)
	if err != nil {
		return Request{}, err
	}
	if !fresh {
		return Request{}, errors.Join(ErrAlreadyVoted, tx.exec("update requests set given = given - 1 where id = $1", id))
	}
	last, err := tx.changed("update requests set status = 'approved', pending = null where id = $1 and given >= needed", id)
	if err != nil {
		return Request{}, err
	}
	r, err := tx.Request(id, now)
	if err != nil || !last {
		return r, err
	}
	who := &r.Identity
	return r, tx.IssuePass(Pass{r.ID, r.Holder, r.Digest, Approval, who.Agent, who.Session, who.Token, r.Expires, r.Body})
}

// Reject ends a request with a note for the agent.
func (tx *Tx) Reject(id, person, note string, now time.Time) (Request, error) {
	return tx.answer(id, now, "status = 'rejected', pending = null, answerer = $3, note = $4", person, note)
}

// VoidRequest withdraws a pending request.
func (tx *Tx) VoidRequest(id, why string, now time.Time) (Request, error) {
	return tx.answer(id, now, "status = 'void', pending = null, note = $3", why)
}

// answer updates a request only while it is pending.
func (tx *Tx) answer(id string, now time.Time, set string, args ...any) (Request, error) {
	pending, err := tx.changed("update requests set "+set+stillPending, append([]any{id, now}, args...)...)
	if err != nil {
		return Request{}, err
	}
	r, err := tx.Request(id, now)
	if err != nil {
		return r, err
	}
	if !pending {
		return r, fmt.Errorf("%w: it is %s", ErrNotPending, r.Status)
	}
	return r, tx.Touch()
}

// VoidPolicy withdraws every request that is pending under a version of the policy.
func (tx *Tx) VoidPolicy(version, why string) error {
	err := tx.exec(voidRequests+"policy = $1", version, why)
	return errors.Join(err, tx.Touch())
}

// Request returns one request, whatever its status.
func (v View) Request(id string, now time.Time) (Request, error) {
	found, err := v.requests(now, " where id = $1", id)
	if err != nil {
		return Request{}, err
	}
	if len(found) == 0 {
		return Request{}, ErrNotFound
	}
	return found[0], nil
}

// PendingRequests lists the requests that wait for an answer, the oldest first.
func (v View) PendingRequests(now time.Time) ([]Request, error) {
	return v.requests(now, " where pending > '' and (expires = 0 or expires > $1)", now)
}

func (v View) requests(now time.Time, condition string, arg any) ([]Request, error) {
	found, err := list(v.db, (*Request).fields, "select "+requestColumns+" from requests"+condition+" order by created, id", arg)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	votes, err := list(v.db, pair, "select request, person from votes where request in (select id from requests"+condition+") order by at, person", arg)
	byRequest := map[string][]string{}
	for _, vote := range votes {
		byRequest[vote[0]] = append(byRequest[vote[0]], vote[1])
	}
	for i := range found {
		r := &found[i]
		if r.Votes = byRequest[r.ID]; r.Status == Pending && !r.Expires.IsZero() && micros(r.Expires) <= micros(now) {
			r.Status = Expired
		}
	}
	return found, err
}

func pair(p *[2]string) []any { return []any{&p[0], &p[1]} }

// Statuses returns the status of each of the requests that exist.
func (v View) Statuses(now time.Time, ids ...string) (map[string]string, error) {
	statuses := make(map[string]string, len(ids))
	for chunk := range slices.Chunk(ids, maxList) {
		w := where{args: []any{now}}
		w.in("id", chunk)
		rows, err := list(v.db, pair, `select id, case when status = 'pending' and expires > 0 and expires <= $1
			then 'expired' else status end from requests`+w.String(), w.args...)
		if err != nil {
			return nil, err
		}
		for _, r := range rows {
			statuses[r[0]] = r[1]
		}
	}
	return statuses, nil
}

// CountPending counts the requests that wait for an answer.
func (v View) CountPending(now time.Time) (int64, error) {
	return one(v.db, itself[int64], "select count(*) from requests where pending > '' and (expires = 0 or expires > $1)", now)
}
