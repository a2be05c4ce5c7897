package policy

import (
	"strconv"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/action"
)

func TestAConditionOverTwoLongListsIsRefused(t *testing.T) {
	lists := func(n int) *Vars {
		words, items := make([]string, n), make([]any, n)
		for i := range n {
			words[i] = "w" + strconv.Itoa(i)
			items[i] = words[i]
		}
		text := strings.Join(words, ",")
		return &Vars{Args: map[string]any{"a": items, "b": items, "text": text, "deep": []any{items}}, Touches: &action.Touches{Targets: words}}
	}
	for text, quadratic := range map[string]bool{
		`args.a.all(x, x in args.b)`:                                        true,
		`args.a.all(x, x in targets)`:                                       true,
		`args.a.all(x, !(x in args.deep))`:                                  true,
		`args.a.all(x, args.text.contains(x))`:                              true,
		`args.a.all(x, size(x) < size(args.text))`:                          true,
		`args.a.all(x, args.b.exists(y, x == y))`:                           true,
		`args.a.all(x, [x].all(y, y in args.b))`:                            true,
		`args.a.filter(x, x in args.b).size() > 0 || true`:                  true,
		`sets.contains(args.a, args.b)`:                                     true,
		`sets.equivalent(args.text.split(","), args.b.map(x, x))`:           true,
		`args.text.indexOf(args.text) == 0`:                                 true,
		`args.a.all(x, x.startsWith("w") && size(x) < size(args.b))`:        false,
		`args.a.map(x, x + "!").filter(x, !(x in ["a"])).size() > int("1")`: false,
		`sets.intersects(args.a, ["w1"]) && args.text.matches("^w")`:        false,
		`args.a == args.b && "w1" in args.a`:                                false,
	} {
		e := &Expr{Text: text}
		if err := compileAll([]*Expr{e}); err != nil {
			t.Fatal(err)
		}
		if holds, err := e.Holds(lists(300)); !holds {
			t.Errorf("%s does not hold for short lists: %v", text, err)
		}
		if holds, err := e.Holds(lists(20_000)); holds == quadratic || quadratic && err == nil {
			t.Errorf("%s gives %v, %v for long lists", text, holds, err)
		}
	}
}
