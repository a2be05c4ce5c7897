// Package limit charges actions to rates and budgets. It reserves before an action runs and
// settles after, all in the store, so that limits hold across processes and restarts.
package limit

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

// Unit is something that a budget counts.
type Unit string

// The units. Money is counted in billionths of a dollar.
const (
	Steps  Unit = "steps"
	Tokens Unit = "tokens"
	Money  Unit = "cost_usd"
)

const nanoPerUSD = 1e9

// FromUSD converts dollars to Money, rounding up.
func FromUSD(usd float64) int64 { return int64(min(math.Ceil(usd*nanoPerUSD-1e-6), 1<<60)) }

// Amount returns n of this unit as a policy would write it.
func (u Unit) Amount(n int64) float64 {
	if u == Money {
		return float64(n) / nanoPerUSD
	}
	return float64(n)
}

func (u Unit) format(n int64) string {
	number := strconv.FormatFloat(u.Amount(n), 'f', -1, 64)
	if u == Money {
		return "$" + number
	}
	return number + " " + string(u)
}

// Account is one budget, in one unit.
type Account struct {
	Key   string `json:"key"`
	Unit  Unit   `json:"unit"`
	Limit int64  `json:"limit"`
	// Whose words the owner, such as "this session's".
	Whose string `json:"whose"`
	Rule  string `json:"rule"`
	// Session is set when spending all of the budget stops that session.
	Session string `json:"session,omitempty"`

	steps int64 // how many the action takes
}

// Exceeded is the refusal of an action that would pass a limit.
type Exceeded struct {
	Reason, Rule string
	// Wait is how long until the action could run, when that is known.
	Wait time.Duration
	// Session is set when its budget is spent, so that it must stop.
	Session string
}

func (e *Exceeded) Error() string { return e.Reason }

type rate struct {
	key, what, rule string
	policy.Window
	times int
}

// Bill is all that one action is charged to.
type Bill struct {
	Accounts []Account
	// Step says that the action is a tool call or a model call.
	Step bool
	// WarnAt is the share of a budget at which Warn is called, once.
	WarnAt float64
	Warn   func(tx *store.Tx, reason, rule string) error

	rates []rate
}

// AddRate counts the action so many times under key, in each window of r. what words the things counted.
func (b *Bill) AddRate(key, what string, r *policy.Rate, times int) {
	for _, w := range r.Windows() {
		b.AddWindow(key, what, r.Pos.String(), w, times)
	}
}

// AddWindow adds one window, unless the bill has it.
func (b *Bill) AddWindow(key, what, rule string, w policy.Window, times int) {
	key += "\x1f" + w.String()
	if !slices.ContainsFunc(b.rates, func(r rate) bool { return r.key == key }) {
		b.rates = append(b.rates, rate{key, what, rule, w, times})
	}
}

// AddBudget adds an account for each limit that budget sets. Of two for one key, the lower stands.
func (b *Bill) AddBudget(key, whose, session string, budget *policy.Budget, steps int) {
	add := func(unit Unit, limit int64) {
		account := Account{key + "\x1f" + string(unit), unit, limit, whose, budget.Pos.String(), session, int64(steps)}
		if i := slices.IndexFunc(b.Accounts, func(a Account) bool { return a.Key == account.Key }); i < 0 {
			b.Accounts = append(b.Accounts, account)
		} else if limit < b.Accounts[i].Limit {
			b.Accounts[i] = account
		}
	}
	if budget.Steps != nil {
		add(Steps, *budget.Steps)
	}
	if budget.Tokens != nil {
		add(Tokens, *budget.Tokens)
	}
	if budget.CostUSD != nil {
		add(Money, FromUSD(*budget.CostUSD))
	}
}

// Has reports whether the bill has an account in this unit.
func (b *Bill) Has(unit Unit) bool {
	return slices.ContainsFunc(b.Accounts, func(a Account) bool { return a.Unit == unit })
}

// Empty reports whether Charge would do nothing.
func (b *Bill) Empty() bool { return len(b.rates) == 0 && (!b.Step || len(b.Accounts) == 0) }

// Charge counts the action against its rates and its steps. It returns *Exceeded for one that
// would pass a limit, and the caller must then roll back.
func (b *Bill) Charge(tx *store.Tx, now time.Time) error {
	// Replicas that lock rows in one order do not deadlock.
	slices.SortFunc(b.Accounts, func(x, y Account) int { return cmp.Compare(x.Key, y.Key) })
	slices.SortFunc(b.rates, func(x, y rate) int { return cmp.Compare(x.key, y.key) })
	for _, account := range b.Accounts {
		if err := b.step(tx, account); err != nil {
			return err
		}
	}
	for _, r := range b.rates {
		if err := r.charge(tx, now); err != nil {
			return err
		}
	}
	return nil
}

func (r *rate) charge(tx *store.Tx, now time.Time) error {
	if int64(r.times) > r.Most {
		return &Exceeded{Reason: fmt.Sprintf("this counts %d times against the rate limit of %s on %s", r.times, r.Window, r.what), Rule: r.rule}
	}
	for range r.times {
		wait, err := tx.Rate(r.key, r.Most, r.Span, now)
		if err != nil {
			return err
		}
		if wait > 0 {
			return &Exceeded{Reason: fmt.Sprintf("the rate limit of %s on %s is reached", r.Window, r.what), Rule: r.rule, Wait: wait}
		}
	}
	return nil
}

// step charges the steps. Any other budget only has to have something left.
func (b *Bill) step(tx *store.Tx, a Account) error {
	if !b.Step {
		return nil
	}
	if a.Unit != Steps {
		settled, err := tx.Counter(a.settledKey())
		if err == nil && settled >= a.Limit && a.Limit > 0 {
			return a.spent()
		}
		return err
	}
	total, ok, err := tx.Charge(a.Key, a.steps, a.Limit)
	switch {
	case err != nil:
		return err
	case !ok:
		return a.spent()
	}
	return b.warn(tx, a, total, a.steps)
}

// settledKey counts what has been spent for certain. Key also counts what is only reserved.
func (a Account) settledKey() string { return a.Key + "\x1fsettled" }

// Spent returns how much of the account is used.
func (a Account) Spent(view store.View) (int64, error) { return view.Counter(a.Key) }

func (a Account) spent() *Exceeded {
	return &Exceeded{Reason: fmt.Sprintf("%s budget of %s is spent", a.Whose, a.Unit.format(a.Limit)), Rule: a.Rule, Session: a.Session}
}

func (b *Bill) warn(tx *store.Tx, a Account, total, added int64) error {
	mark := b.WarnAt * float64(a.Limit)
	if b.Warn == nil || float64(total) < mark || float64(total-added) >= mark {
		return nil
	}
	return b.Warn(tx, fmt.Sprintf("%s budget is nearly spent: %s of %s", a.Whose, a.Unit.format(total), a.Unit.format(a.Limit)), a.Rule)
}
