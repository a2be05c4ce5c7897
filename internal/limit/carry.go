package limit

import (
	"fmt"
	"slices"
	"time"
)

func (r *rate) entry() string { return fmt.Sprint(r.times, " ", r.key) }

func (a Account) entry() string { return fmt.Sprint(a.steps, " ", a.Key) }

// Entries names each count that Charge makes.
func (b *Bill) Entries() (entries []string) {
	for _, r := range b.rates {
		entries = append(entries, r.entry())
	}
	for _, a := range b.Accounts {
		if b.Step && a.Unit == Steps {
			entries = append(entries, a.entry())
		}
	}
	return entries
}

// Without returns the bill less the entries that were charged for the same act so long ago. A rate's
// soon goes stale, or an agent could save them up for a burst.
func (b *Bill) Without(entries []string, ago time.Duration) *Bill {
	rest := *b
	rest.rates = slices.DeleteFunc(slices.Clone(b.rates), func(r rate) bool {
		return ago < min(r.Span/2, time.Minute) && slices.Contains(entries, r.entry())
	})
	rest.Accounts = slices.DeleteFunc(slices.Clone(b.Accounts), func(a Account) bool { return slices.Contains(entries, a.entry()) })
	return &rest
}
