// Package evidence checks an agent's claim against the systems of record. What the agent submits
// is only a key to look up: the facts come from sources that Lidgate queries itself.
package evidence

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/flow"
	"github.com/lidgate/lidgate/internal/policy"
)

// maxSubmitted bounds one submitted value.
const maxSubmitted = 1024

// UsedUp is the refusal of single-use evidence that has been consumed.
const UsedUp = "this evidence has already been used"

// The ways in which a lookup finds no single fact.
var (
	ErrNothing = errors.New("nothing was found")
	ErrSeveral = errors.New("several rows were found")
)

// Sources answers lookups and reviews.
type Sources interface {
	// Lookup returns the one row or JSON value that a fact's query finds. bind gives each :name its value.
	Lookup(ctx context.Context, name string, fact policy.Fact, bind Binder) (any, error)
	// Review reports whether the model answered the question about these facts with a well-formed yes.
	Review(ctx context.Context, question string, about []any) (bool, error)
}

// Binder returns the value of a :name in a query: a string, number, boolean or nil.
type Binder func(name string) (any, error)

// Report is all that one verification saw and found. It goes into the audit trail.
type Report struct {
	Evidence  string            `json:"evidence"`
	Submitted map[string]string `json:"submitted,omitempty"`
	Facts     map[string]any    `json:"facts"`
	Checks    []Outcome         `json:"checks,omitempty"`
	Review    *Outcome          `json:"review,omitempty"`
	// Fault is what went wrong at a source. The agent is not told, as it may name hosts and tables.
	Fault string `json:"fault,omitempty"`

	// Refused says why the evidence does not hold, in words for the agent. It is empty when it does.
	Refused string `json:"-"`
	// Key is what a pass consumes. It is empty for reusable evidence.
	Key string `json:"-"`
	// Compared holds the text of each fact that a check compared with the action.
	Compared []string `json:"-"`
}

// Outcome is one check or review, and whether it passed.
type Outcome struct {
	Test   string `json:"test"`
	Passed bool   `json:"passed"`
}

// Verify looks the facts up and runs the checks. Only if all pass, and the evidence is fresh, is
// the reviewer asked. It consumes nothing.
func Verify(ctx context.Context, sources Sources, e *policy.Evidence, vars *policy.Vars, consumed func(key string) (bool, error)) *Report {
	r := &Report{Evidence: e.Name, Submitted: vars.Submitted, Facts: map[string]any{}}
	vars.Facts = r.Facts
	for name, value := range vars.Submitted {
		if value == "" || len(value) > maxSubmitted || !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
			r.Submitted, r.Refused = nil, fmt.Sprintf("%s must be text of 1 to %d bytes", name, maxSubmitted)
			return r
		}
	}
	for _, step := range []func() string{
		func() string { return r.lookUp(ctx, sources, e, vars) },
		func() string { return r.check(e, vars) },
		func() string { return r.identify(e, vars, consumed) },
		func() string { return r.review(ctx, sources, e, vars) },
	} {
		if r.Refused = step(); r.Refused != "" {
			break
		}
	}
	return r
}

func (r *Report) fail(refusal string, err error) string {
	r.Fault = err.Error()
	return refusal
}

// lookUp fetches the facts in the order written, so that one may bind another.
func (r *Report) lookUp(ctx context.Context, sources Sources, e *policy.Evidence, vars *policy.Vars) string {
	names := slices.SortedFunc(maps.Keys(e.Facts), func(a, b string) int {
		x, y := e.Facts[a].Pos, e.Facts[b].Pos
		return slices.Compare([]int{x.Line, x.Column}, []int{y.Line, y.Column})
	})
	for _, name := range names {
		fact := e.Facts[name]
		value, err := sources.Lookup(ctx, name, fact, func(key string) (any, error) { return bind(key, fact, vars) })
		switch {
		case errors.Is(err, ErrNothing), errors.Is(err, ErrSeveral):
			return fmt.Sprintf("looking up %s: %v", name, err)
		case errors.Is(err, context.DeadlineExceeded):
			return r.fail(fmt.Sprintf("looking up %s timed out", name), err)
		case err != nil:
			return r.fail(fmt.Sprintf("looking up %s failed; the audit trail has the cause", name), err)
		}
		r.Facts[name] = value
	}
	return ""
}

// bind finds a :name among the fact's own bindings, the submission, the identity, or a dotted
// path such as args.table, user.tenant or facts.job.owner.
func bind(name string, fact policy.Fact, vars *policy.Vars) (value any, err error) {
	submitted, isSubmitted := vars.Submitted[name]
	identity, isIdentity := map[string]string{"agent": vars.Who.Agent, "role": vars.Who.Role, "user": vars.Who.User.Name(), "session": vars.Who.Session}[name]
	switch {
	case fact.Bind[name] != nil:
		value, err = fact.Bind[name].Value(vars)
	case isSubmitted:
		value = submitted
	case isIdentity && identity == "":
		err = errors.New("this identity has none")
	case isIdentity:
		value = identity
	default:
		value, err = walk(name, vars)
	}
	switch value.(type) {
	case []any, map[string]any:
		err = errors.New("it is a list or an object, not one value")
	}
	if err != nil {
		return nil, fmt.Errorf(":%s: %w", name, err)
	}
	return value, nil
}

func walk(name string, vars *policy.Vars) (any, error) {
	path := strings.Split(name, ".")
	value, ok := vars.ResolveName(path[0])
	if !ok || len(path) == 1 {
		value, path = vars.Args, append([]string{"args"}, path...)
	}
	for _, key := range path[1:] {
		object, _ := value.(map[string]any)
		if value, ok = object[key]; !ok {
			return nil, errors.New("it is neither submitted, bound nor an argument")
		}
	}
	return value, nil
}

func (r *Report) check(e *policy.Evidence, vars *policy.Vars) string {
	for _, c := range e.Checks {
		passed, err := c.Expect.Holds(spelledAsTargets(c.Expect, vars))
		r.Checks = append(r.Checks, Outcome{c.Expect.Text, passed})
		refusal := cmp.Or(c.Else, "this does not hold: "+c.Expect.Text)
		if err != nil {
			return r.fail(refusal, err)
		}
		if !passed {
			return refusal
		}
		if slices.ContainsFunc([]string{"targets", "args", "request", "touches"}, c.Expect.Uses) {
			r.noteCompared(c.Expect, "facts", r.Facts)
		}
	}
	return ""
}

// noteCompared keeps the text of each field that x takes from the value with this name.
func (r *Report) noteCompared(x *policy.Expr, name string, value any) {
	object, isObject := value.(map[string]any)
	if !isObject {
		flow.Leaves(value, func(text string) { r.Compared = append(r.Compared, text) })
	}
	for _, field := range x.Fields(name) {
		r.noteCompared(x, name+"."+field, object[field])
	}
}

// spelledAsTargets lets a check on targets, whose addresses are in lower case, match a fact that
// has capitals in the same address.
func spelledAsTargets(x *policy.Expr, vars *policy.Vars) *policy.Vars {
	if !x.Uses("targets") {
		return vars
	}
	spelled := *vars
	spelled.Facts, _ = respell(vars.Facts, vars.Touches.Targets).(map[string]any)
	return &spelled
}

func respell(value any, targets []string) any {
	switch v := value.(type) {
	case string:
		if lower := flow.Lower(v); strings.Contains(v, "@") && slices.Contains(targets, lower) {
			return lower
		}
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = respell(item, targets)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(v))
		for key, item := range v {
			object[key] = respell(item, targets)
		}
		return object
	}
	return value
}

// identify takes the key from the verified fact. It holds nothing of the rule but the kind, so
// evidence stays consumed when the rule is edited or renamed.
func (r *Report) identify(e *policy.Evidence, vars *policy.Vars, consumed func(string) (bool, error)) string {
	if e.Consume == nil {
		return ""
	}
	id, err := e.Consume.ID.Value(vars)
	if err == nil && (id == nil || id == "") {
		err = errors.New("consume.id is empty")
	}
	if err != nil {
		return r.fail("the facts give this evidence no identity", err)
	}
	r.Key = Key(e.Consume.Kind, id)
	if used, err := consumed(r.Key); err != nil {
		return r.fail("the store cannot be read", err)
	} else if used {
		return UsedUp
	}
	return ""
}

// Key is what single-use evidence consumes. The number 7, 7.0 and the text "7" are one, so a
// change of column type or of source does not make evidence fresh.
func Key(kind string, id any) string {
	text, isText := id.(string)
	if number, ok := id.(json.Number); ok && len(number) < 100 && !strings.ContainsAny(string(number), "eE") {
		exact, _ := new(big.Rat).SetString(string(number))
		text = exact.RatString()
	} else if !isText {
		encoded, _ := action.Encode(id) // it is plain JSON
		text = string(encoded)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %s", kind, text))
	return hex.EncodeToString(sum[:])
}

func (r *Report) review(ctx context.Context, sources Sources, e *policy.Evidence, vars *policy.Vars) string {
	if e.Review == nil {
		return ""
	}
	var about []any
	for _, x := range e.Review.About {
		value, err := x.Value(vars)
		if err != nil {
			return r.fail("the facts hold nothing to review", err)
		}
		about = append(about, value)
	}
	yes, err := sources.Review(ctx, e.Review.Question, about)
	r.Review = &Outcome{e.Review.Question, yes && err == nil}
	if err != nil {
		return r.fail("the review gave no clear answer", err)
	}
	if !yes {
		return "the review answered no to: " + e.Review.Question
	}
	return ""
}
