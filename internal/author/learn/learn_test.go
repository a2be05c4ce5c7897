package learn

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/gate"
	"github.com/lidgate/lidgate/internal/lidtest"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/policy/paths"
	"github.com/lidgate/lidgate/internal/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestLearn(t *testing.T) {
	top := paths.Real(t.TempDir())
	files := map[string]string{"work/a": "", "home/.aws/credentials": "", "home/notes": "", "home/diary": "", "data/*": "", "data/other": "", "lib/9": "", "out/old": ""}
	var monitored []string
	for i := range manyEntries {
		files[fmt.Sprint("lib/", i)] = ""
		monitored = append(monitored, fmt.Sprintf("{'read':'TOP/lib/%d'}", i), fmt.Sprintf("{'http':'GET https://cdn.test/pkg/name%d'}", i))
	}
	lidtest.WriteFiles(t, top, files)
	monitored = append(monitored,
		"{'tool':'find*','server':'crm'}", `{'tool':'x: y # z'}`, "{'tool':'pay'}", "{'http':'POST https://api.test/orders/17'}", "{'http':'GET https://api.test/a/*'}",
		"{'connect':'db.test:5432','opaque':true}", "{'exec':['git','status']}", "{'read':'TOP/data/*'}", "{'read':'TOP/home/notes'}", "{'write':'TOP/out/new'}", "{'read':'TOP/work/a'}")
	notLearned := []string{"{'read':'TOP/home/.aws/credentials'}", "{'read':'TOP/home'}", "{'tool':'erase'}"}
	folded := []string{"{'read':'TOP/lib/9'}", "{'http':'GET https://cdn.test/pkg/more'}", "{'http':'POST https://api.test/orders/18'}"}
	refused := []string{
		"{'tool':'findall','server':'crm'}", "{'tool':'find*','server':'other'}", "{'http':'GET https://api.test/a/b'}", "{'http':'GET https://api.test/orders/17'}",
		"{'exec':['git','push']}", "{'read':'TOP/data/other'}", "{'read':'TOP/home/diary'}", "{'write':'TOP/work/a'}", "{'read':'TOP/work/.env'}",
	}

	path, place := filepath.Join(top, "work", "lidgate.yaml"), action.Place{Workspace: top + "/work", Home: top + "/home"}
	lidtest.WriteFiles(t, top, map[string]string{"work/lidgate.yaml": "rules: [{tools: [{name: erase, action: deny}, {name: [pay, idle], action: allow}]}]"})
	present, s := must(policy.Load(path, false)), must(store.Open(store.Memory))
	defer s.Close()
	judge := func(p *policy.Policy, monitor bool, session string, want action.Word, actions ...string) {
		t.Helper()
		g := must(gate.New(p, s, gate.Options{Place: place, Monitor: monitor}))
		defer g.Close()
		for _, text := range actions {
			r := must(action.ParseRequest([]byte(strings.NewReplacer("'", `"`, "TOP", top).Replace(text))))
			if v := must(g.Decide(t.Context(), action.Identity{Session: session}, r.Action)); want != "" && v.Verdict != want {
				t.Errorf("%s: %s: got %s (%s), want %s", session, text, v.Verdict, v.Reason, want)
			}
		}
	}
	if _, err := Sessions(t.Context(), s, nil); err == nil {
		t.Error("learned from no session")
	}
	judge(present, true, "watched", action.Allow, monitored...)
	judge(present, true, "watched", "", notLearned...)
	for _, add := range []bool{false, true} {
		judge(present, false, "later", action.Allow, "{'tool':'idle'}")
		if err := s.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}
		result := must(Learn(t.Context(), s, must(Sessions(t.Context(), s, nil)), present, add))
		t.Log(result.Policy, result.Notes)
		learned, name := must(policy.Parse(top+"/work/learned.yaml", []byte(result.Policy))), fmt.Sprint("add=", add)
		judge(learned, false, name, action.Allow, append(folded, monitored...)...)
		judge(learned, false, name, action.Deny, append(refused, notLearned...)...)
		if strings.Contains(result.Policy, " pay\n") == add || fmt.Sprint(result.Unused) != "[tool idle (lidgate.yaml:1)]" {
			t.Errorf("%s: pay belongs only in a whole policy, and idle among the unused: %v", name, result.Unused)
		}
	}
}
