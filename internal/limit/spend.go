package limit

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/inspect/model"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

// What is assumed of a model that the policy gives no bounds for.
const (
	defaultContext = 1_050_000
	// addedCap is the cap given to a call that has none: one that the providers' models accept.
	addedCap = 16_384
	// cacheWriteFactor is the dearest cache write that a provider lists, as a multiple of input.
	cacheWriteFactor = 2
)

// Reservation is what a model call may cost at most, held until it is settled.
type Reservation struct {
	Tokens int64         `json:"tokens"`
	Money  int64         `json:"money"`
	Price  *policy.Price `json:"price,omitempty"`
	// Cap is the output cap that the call must be sent with, or 0 to leave it as it is.
	Cap int64 `json:"-"`
}

func (r *Reservation) of(unit Unit) int64 {
	if unit == Money {
		return r.Money
	}
	return r.Tokens
}

// prices returns the Money for one token of each sort.
func prices(p *policy.Price) (input, output, cacheRead, cacheWrite float64) {
	if p == nil {
		return 0, 0, 0, 0
	}
	const scale = nanoPerUSD / 1e6
	or := func(given *float64, fallback float64) float64 {
		if given != nil {
			return *given * scale
		}
		return fallback * scale
	}
	return p.Input * scale, p.Output * scale, or(p.CacheRead, p.Input), or(p.CacheWrite, p.Input*cacheWriteFactor)
}

// metered returns the accounts that a model call's size is charged to.
func (b *Bill) metered() []Account {
	return slices.DeleteFunc(slices.Clone(b.Accounts), func(a Account) bool { return a.Unit == Steps })
}

// quote is the most that a call can cost in one unit, for its input and for each token of its output cap.
type quote struct{ input, each float64 }

func (q quote) at(output int64) int64 { return int64(q.input + math.Ceil(q.each*float64(output))) }

func quotes(call *model.Request, m policy.Model) map[Unit]quote {
	input := min(call.Input, cmp.Or(m.Context, math.MaxInt64))
	if call.Hidden != "" {
		input = max(input, cmp.Or(m.Context, defaultContext))
	}
	inputPrice, outputPrice, readPrice, writePrice := prices(m.Price)
	inputPrice = max(inputPrice, readPrice, writePrice)
	return map[Unit]quote{
		Tokens: {float64(input), float64(call.Choices)},
		Money:  {math.Ceil(float64(input) * inputPrice), float64(call.Choices) * outputPrice},
	}
}

// affordable returns the call's output cap, lowered to what every account can pay for.
func (b *Bill) affordable(tx *store.Tx, call *model.Request, output int64, costs map[Unit]quote) (int64, error) {
	for _, a := range b.metered() {
		used, err := tx.Adjust(a.Key, 0)
		if err != nil {
			return 0, err
		}
		q := costs[a.Unit]
		left := float64(a.Limit-used) - q.input
		if left < q.each*float64(min(call.MinCap(), output)) {
			return 0, a.cannotPay(tx, used, call)
		}
		if q.each > 0 {
			output = int64(min(float64(output), left/q.each))
		}
	}
	return output, nil
}

// Reserve holds the most that a model call can cost, lowering its output cap to what is left.
func (b *Bill) Reserve(tx *store.Tx, call *model.Request, m policy.Model) (*Reservation, error) {
	// Of the APIs, only Anthropic's lists a dearer cache write for every model.
	if m.Price != nil && m.Price.CacheWrite == nil && call.API != model.Messages {
		price := *m.Price
		price.CacheWrite, m.Price = &price.Input, &price
	}
	costs := quotes(call, m)
	output, err := b.affordable(tx, call, cmp.Or(call.Cap, m.MaxOutput, addedCap), costs)
	if err != nil {
		return nil, err
	}
	r := &Reservation{Tokens: costs[Tokens].at(output), Money: costs[Money].at(output), Price: m.Price}
	if output != cmp.Or(call.Cap, m.MaxOutput) && call.Choices > 0 {
		r.Cap = output
	}
	for _, a := range b.metered() {
		used, ok, err := tx.Charge(a.Key, r.of(a.Unit), a.Limit)
		if err != nil {
			return nil, err
		}
		if !ok {
			return nil, a.cannotPay(tx, used, call)
		}
	}
	return r, nil
}

// cannotPay words why a call does not fit. Only a budget with next to nothing left counts as spent.
func (a Account) cannotPay(tx *store.Tx, used int64, call *model.Request) error {
	settled, err := tx.Counter(a.settledKey())
	if err != nil {
		return err
	}
	refusal := a.spent()
	if a.Limit-settled <= a.Limit/100 {
		return refusal
	}
	refusal.Session = ""
	refusal.Reason = fmt.Sprintf("this model call could cost more than the %s left of %s budget of %s", a.Unit.format(max(a.Limit-used, 0)), a.Whose, a.Unit.format(a.Limit))
	if call.Hidden != "" {
		refusal.Reason += "; it must reserve the model's whole context because of " + call.Hidden
	}
	if used > settled {
		refusal.Reason, refusal.Wait = refusal.Reason+"; other calls hold the rest", time.Second
	}
	return refusal
}

// Settle replaces a reservation, which may be nil, with what the action really cost. It returns
// the budgets that are now spent.
func (b *Bill) Settle(tx *store.Tx, held *Reservation, result *action.Result) ([]*Exceeded, error) {
	held = cmp.Or(held, &Reservation{})
	cost := *held // a call that broke off is charged all that it reserved
	if u := result.Usage; u != nil {
		input, output, read, write := prices(held.Price)
		cost.Tokens = u.Input + u.Output + u.CacheRead + u.CacheWrite
		cost.Money = int64(math.Ceil(float64(u.Input)*input + float64(u.Output)*output + float64(u.CacheRead)*read + float64(u.CacheWrite)*write))
	} else if result.Failed {
		cost = Reservation{}
	}
	cost.Money += FromUSD(result.CostUSD)
	var spent []*Exceeded
	for _, a := range b.metered() {
		if _, err := tx.Adjust(a.Key, cost.of(a.Unit)-held.of(a.Unit)); err != nil {
			return nil, err
		}
		settled, err := tx.Adjust(a.settledKey(), cost.of(a.Unit))
		if err == nil {
			err = b.warn(tx, a, settled, cost.of(a.Unit))
		}
		if err != nil {
			return nil, err
		}
		if settled >= a.Limit && cost.of(a.Unit) > 0 {
			spent = append(spent, a.spent())
		}
	}
	return spent, nil
}
