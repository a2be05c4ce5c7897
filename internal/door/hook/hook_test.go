package hook

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"
)

func TestHookGivesUp(t *testing.T) {
	stuck := func(context.Context, *Event) (any, error) {
		<-t.Context().Done()
		return object{}, nil
	}
	answer, err := Handle(t.Context(), "gemini", strings.NewReader(`{"hook_event_name":"BeforeTool","tool_name":"x"}`), time.Millisecond, stuck)
	if got := string(encode(answer)); err != nil || !strings.Contains(got, `"decision":"deny"`) {
		t.Error(got, err)
	}
}

// Whatever an event holds, a call that cannot be judged is refused in its agent's words.
func FuzzHandle(f *testing.F) {
	for _, name := range []string{"PreToolUse", "BeforeTool", "preToolUse", "beforeShellExecution", "PostToolUse"} {
		f.Add(`{"hook_event_name":"` + name + `","tool_name":"apply_patch","tool_input":{"command":"*** Move to: x"}}`)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, agent := range Agents() {
			isCall := false
			answer, err := Handle(t.Context(), agent, strings.NewReader(text), time.Hour, func(_ context.Context, e *Event) (any, error) {
				isCall = e.stage == before && e.withDerived(e.args) != nil
				return nil, errors.New("no gate")
			})
			if got := string(encode(answer)); err == nil && isCall && !strings.Contains(got, `:"deny"`) {
				t.Errorf("%s got %s", agent, got)
			}
		}
	})
}

// Installing twice is the same as once, and loses no key.
func FuzzMerge(f *testing.F) {
	f.Add(`{"b":1,"hooks":{"Stop":[],"PreToolUse":[{"hooks":[{"command":"x"}]}]},"a":"<>"}`)
	f.Fuzz(func(t *testing.T, text string) {
		in, err := Prepare("claude", t.TempDir(), "lidgate")
		if err != nil {
			t.Fatal(err)
		}
		once, err := in.merge([]byte(text))
		if err != nil {
			return
		}
		if twice, err := in.merge(once); err != nil || string(twice) != string(once) {
			t.Errorf("%s\nthen %s, %v", once, twice, err)
		}
		var old, merged map[string]json.RawMessage
		_, _ = json.Unmarshal([]byte(text), &old), json.Unmarshal(once, &merged)
		for key := range old {
			if merged[key] == nil {
				t.Errorf("%q is lost", key)
			}
		}
	})
}
