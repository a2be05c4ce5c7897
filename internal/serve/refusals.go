package serve

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

// A session's refusals may take this much of the store at once, and then this much each second.
const (
	refusalBurst = 256 << 20
	refusalRate  = 64 << 10
	// refusalSize is about what the record of the smallest takes, with its indexes.
	refusalSize = 1 << 10
	// mostKept is about the most of its action that a refusal stores, which is when evidence could unlock it.
	mostKept = 1 << 20
)

// rationed is a gate that stops listening to a session that has been refused too much. The policy's
// limits bound what is allowed, but each refusal is recorded too, and could fill the disk for everyone.
type rationed struct {
	action.Gate

	mu sync.RWMutex
	// clear is when each session's refusals will have been worked off at refusalRate.
	clear map[string]time.Time
	swept time.Time
}

func (g *rationed) Decide(ctx context.Context, who action.Identity, a action.Action) (action.Verdict, error) {
	size := len(a.Args) + len(a.Shell) + len(a.HTTP)
	for _, word := range a.Exec {
		size += len(word)
	}
	if a.Body != nil {
		size += len(a.Body.Data)
	}
	return g.ration(&who, refusalBurst, min(size, mostKept), func() (action.Verdict, error) { return g.Gate.Decide(ctx, who, a) })
}

// Finish goes on well after Decide has stopped: what was allowed has run, and its cost and labels must count.
func (g *rationed) Finish(ctx context.Context, who action.Identity, r action.Result) (action.Verdict, error) {
	return g.ration(&who, 2*refusalBurst, 0, func() (action.Verdict, error) { return g.Gate.Finish(ctx, who, r) })
}

func (g *rationed) Submit(ctx context.Context, who action.Identity, id string, evidence map[string]string) (action.Verdict, error) {
	return g.ration(&who, refusalBurst, 0, func() (action.Verdict, error) { return g.Gate.Submit(ctx, who, id, evidence) })
}

func (g *rationed) ration(who *action.Identity, burst, size int, call func() (action.Verdict, error)) (action.Verdict, error) {
	session := holderOf(who)
	g.mu.RLock()
	clearAt, owes := g.clear[session]
	g.mu.RUnlock()
	if owes {
		if wait := time.Until(clearAt) - time.Duration(burst/refusalRate)*time.Second; wait > 0 {
			return action.Verdict{
				Verdict: action.Deny, RetryAfter: int(wait/time.Second) + 1,
				Reason: "too much has been refused in this session, so for a while nothing is judged or recorded",
			}, nil
		}
	}
	v, err := call()
	// A failure of the store is no fault of the agent's, and a call for more of the action is no refusal.
	if v.Verdict == action.Deny && err == nil && v.Needs == nil {
		g.charge(session, refusalSize+size)
	}
	return v, err
}

func (g *rationed) charge(session string, size int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if now.Sub(g.swept) > time.Minute {
		g.swept = now
		maps.DeleteFunc(g.clear, func(_ string, at time.Time) bool { return at.Before(now) })
	}
	from := g.clear[session]
	if from.Before(now) {
		from = now
	}
	g.clear[session] = from.Add(time.Duration(size) * time.Second / refusalRate)
}
