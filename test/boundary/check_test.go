//go:build linux

package boundary_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// TestCheckAgreesWithTheKernel holds `lidgate check` to what happens inside, under random policies.
func TestCheckAgreesWithTheKernel(t *testing.T) {
	files := strings.Fields(`top top.pem a/f a/k.pem a/b/f a/b/k.pem a/b/c/f a/.vscode/tasks.json a/.git/config a/.git/index
		d/f d/.env d/e/f d/e/k.pem d/[id]/f d/node_modules/p/.vscode/f`)
	patterns := strings.Fields(`. a a/b a/b/c a/b/f d d/e d/f top **/*.pem a/*/f */f a/** d/{e,x} **/e a/.vscode d/[id] **/.env link-d link-f`)
	probed := append([]string{"link-d/f", "link-d/e/k.pem", "link-f", "a/../d/f"}, files...)
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			h := lidtest.NewHost(t)
			for _, file := range files {
				h.Write(map[string]string{file: "text\n"})
			}
			h.Shell(`ln -s d link-d; ln -s a/b/f link-f`).Want(0)
			policy := randomPolicy(h, rand.New(rand.NewPCG(seed, 0)), patterns) //nolint:gosec // seeded on purpose
			var asked, script strings.Builder
			var acts []string
			for _, op := range []struct{ kind, try string }{{"read", `read -r _ < '%s'`}, {"write", `: >> '%s'`}, {"delete", `rm -f '%s' && [ $there ]`}} {
				for _, file := range probed {
					if file = h.Work + "/" + file; op.kind != "delete" || !strings.Contains(file, "link-") && !strings.Contains(file, "..") {
						acts = append(acts, op.kind+" "+file)
						fmt.Fprintf(&asked, `{%q: %q}`+"\n", op.kind, file)
						fmt.Fprintf(&script, "there=; [ -e '%s' ] && there=1; if [ $there ] && ("+op.try+") 2>/dev/null; then echo allow; else echo deny; fi\n", file, file)
					}
				}
			}
			lidtest.WriteFiles(t, h.Dir, map[string]string{"asked": asked.String()})
			said := strings.Split(h.Shell(`$lidgate check - < $TOP/asked 2>/dev/null || true`).Output, "\n")
			done := strings.Fields(h.Inside(script.String()).Want(0).Output)
			done = done[len(done)-len(acts):]
			for i, act := range acts {
				var v struct{ Verdict string }
				if err := json.Unmarshal([]byte(said[i]), &v); err != nil {
					t.Fatal(err)
				}
				// A path can be allowed yet lead through a link or a folder that is not there inside, and a
				// file that is granted by itself cannot be removed from its folder.
				if indirect := strings.Contains(act, "link-") || strings.Contains(act, "..") || strings.HasPrefix(act, "delete"); v.Verdict != done[i] && (!indirect || done[i] == "allow") {
					t.Errorf("%s: check says %s, the kernel %s, under\n%s", act, said[i], done[i], policy)
				}
			}
		})
	}
}

// randomPolicy puts in force the first random policy that loads.
func randomPolicy(h *lidtest.Host, random *rand.Rand, patterns []string) string {
	for {
		rules := map[string][]string{}
		if random.IntN(4) > 0 {
			rules["read_write"] = []string{"."}
		}
		for range 2 + random.IntN(5) {
			access := []string{"read_only", "read_write", "no_delete", "denied"}[random.IntN(4)]
			rules[access] = append(rules[access], patterns[random.IntN(len(patterns))])
		}
		text, _ := json.Marshal(map[string]any{"filesystem": rules, "execution": map[string]any{"allowed_commands": []string{"*"}}})
		if h.Policy(string(text)); h.Lidgate("check", "exec", "true").Status == 0 {
			return string(text)
		}
	}
}
