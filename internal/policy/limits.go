package policy

import (
	"errors"
	"fmt"
	"time"
)

// Limits bounds a session. A limit that is left out is nil; zero allows nothing.
type Limits struct {
	Budget
	Duration *time.Duration `json:"duration"`
	// Bulk is the most targets of one action, and the most deletions in a minute.
	Bulk *int64 `json:"bulk"`
	// RateLimit counts tool calls and model calls.
	RateLimit *Rate `json:"rate_limit"`
	// Submissions counts submissions of evidence.
	Submissions *Rate `json:"submissions"`
	// AgentPerDay bounds all of one agent's sessions together, for each day in UTC.
	AgentPerDay *Budget `json:"agent_per_day"`

	Processes *int64         `json:"processes"`
	Memory    *Size          `json:"memory"`
	CPU       *float64       `json:"cpu"`
	CPUTime   *time.Duration `json:"cpu_time"`
	TempSpace *Size          `json:"temp_space"`
}

// Validate refuses a quota of zero, under which no sandbox could start.
func (l Limits) Validate() error {
	if isZero(l.Processes) || isZero(l.Memory) || isZero(l.CPU) || isZero(l.CPUTime) || isZero(l.TempSpace) || isZero(l.Duration) {
		return errors.New("duration, processes, memory, cpu, cpu_time and temp_space must be more than zero; leave one out to lift it")
	}
	return nil
}

func isZero[T comparable](p *T) bool { return p != nil && *p == *new(T) }

// Budget is an amount to spend.
type Budget struct {
	Pos     Pos      `json:"-"`
	Steps   *int64   `json:"steps"`
	Tokens  *int64   `json:"tokens"`
	CostUSD *float64 `json:"cost_usd"`
}

// Size is a number of bytes, written as 512MiB or 2G.
type Size int64

// Rate is the most actions in any stretch of time.
type Rate struct {
	Pos       Pos   `json:"-"`
	PerSecond int64 `json:"per_second"`
	PerMinute int64 `json:"per_minute"`
	PerHour   int64 `json:"per_hour"`
	PerDay    int64 `json:"per_day"`
	// For says who shares the count. The default is the agent, over all its sessions.
	For string `json:"for" enum:"session,agent,user,everyone"`
}

// Window is one bound of a Rate.
type Window struct {
	Most int64
	Span time.Duration
	Unit string
}

func (w Window) String() string { return fmt.Sprintf("%d per %s", w.Most, w.Unit) }

// Windows returns the bounds that are set.
func (r Rate) Windows() []Window {
	var set []Window
	for _, w := range [...]Window{
		{r.PerSecond, time.Second, "second"}, {r.PerMinute, time.Minute, "minute"},
		{r.PerHour, time.Hour, "hour"}, {r.PerDay, 24 * time.Hour, "day"},
	} {
		if w.Most > 0 {
			set = append(set, w)
		}
	}
	return set
}

// Validate checks that the rate bounds something.
func (r Rate) Validate() error {
	if len(r.Windows()) == 0 {
		return errors.New("a rate limit needs per_second, per_minute, per_hour or per_day above zero; to allow nothing, use a deny")
	}
	return nil
}

// lower keeps the stricter of two limits.
func lower[T ~int64 | ~float64](into **T, from *T) {
	if from != nil && (*into == nil || *from < **into) {
		*into = from
	}
}

// Tighten lowers each limit of b that other has lower.
func (b *Budget) Tighten(other *Budget) {
	before := *b
	lower(&b.Steps, other.Steps)
	lower(&b.Tokens, other.Tokens)
	lower(&b.CostUSD, other.CostUSD)
	if *b != before {
		b.Pos = other.Pos
	}
}

// Tighten lowers each limit of l that other has lower. Rates are not merged: each one applies.
func (l *Limits) Tighten(other *Limits) {
	l.Budget.Tighten(&other.Budget)
	if l.Pos == (Pos{}) {
		l.Pos = other.Pos
	}
	if other.AgentPerDay != nil {
		daily := *other.AgentPerDay
		if l.AgentPerDay != nil {
			daily.Tighten(l.AgentPerDay)
		}
		l.AgentPerDay = &daily
	}
	lower(&l.Duration, other.Duration)
	lower(&l.Bulk, other.Bulk)
	lower(&l.Processes, other.Processes)
	lower(&l.Memory, other.Memory)
	lower(&l.CPU, other.CPU)
	lower(&l.CPUTime, other.CPUTime)
	lower(&l.TempSpace, other.TempSpace)
}
