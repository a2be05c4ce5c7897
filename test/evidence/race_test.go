package evidence

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/lidtest"
	"github.com/lidgate/lidgate/internal/open"
	"github.com/lidgate/lidgate/internal/store"
)

const (
	processes = 4
	callers   = 25
)

func TestMain(m *testing.M) {
	if os.Getenv("RACE_STORE") != "" {
		if err := work(); err != nil {
			fmt.Println("error", err)
		}
		return
	}
	os.Exit(m.Run())
}

// work is one process. For each task named on standard input, its callers all race to earn the
// pass and then to use it, and print what they won.
func work() error {
	ctx, who := context.Background(), action.Identity{Agent: "a", Session: "s"}
	g, err := open.Gate(ctx, open.Options{Policy: os.Getenv("RACE_POLICY"), Store: os.Getenv("RACE_STORE")})
	if err != nil {
		return err
	}
	defer g.Close()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("done") {
		task := lines.Text()
		mail := action.Action{Tool: "mail", Args: []byte(`{"task":` + task + `}`)}
		try := func() action.Verdict {
			v, err := g.Decide(ctx, who, mail)
			if err != nil {
				fmt.Println("error", err)
			} else if v.Runs() {
				fmt.Println("ran", task)
			}
			return v
		}
		var group sync.WaitGroup
		for i := range callers {
			group.Go(func() {
				if v, _ := g.Submit(ctx, who, try().ID, map[string]string{"task": strings.Repeat("0", i) + task}); v.Runs() {
					fmt.Println("earned", task)
				}
				try()
			})
		}
		group.Wait()
	}
	return nil
}

// race starts the processes on one task, kills some on the way if told to, and counts what they print.
func race(t *testing.T, env []string, task int, killAfter []time.Duration) map[string]int {
	counts := map[string]int{}
	var mu sync.Mutex
	var group sync.WaitGroup
	for i := range processes {
		cmd := exec.Command(os.Args[0])
		cmd.Env, cmd.Stdin, cmd.Stderr = env, strings.NewReader(strconv.Itoa(task)+"\n"), os.Stderr
		out, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		if i < len(killAfter) {
			time.AfterFunc(killAfter[i], func() { cmd.Process.Kill() })
		}
		group.Go(func() {
			for lines := bufio.NewScanner(out); lines.Scan(); {
				word, rest, _ := strings.Cut(lines.Text(), " ")
				mu.Lock()
				if counts[word]++; word == "error" {
					t.Error(rest)
				}
				mu.Unlock()
			}
			cmd.Wait()
		})
	}
	group.Wait()
	return counts
}

func TestOnePassAndOneUseAcrossProcesses(t *testing.T) {
	lidtest.EachStore(t, func(t *testing.T, fresh func(testing.TB) string) {
		dir, url := t.TempDir(), fresh(t)
		lidtest.WriteFiles(t, dir, lidtest.EvidenceFiles())
		env := append(os.Environ(), "RACE_STORE="+url, "RACE_POLICY="+filepath.Join(dir, "p.yaml"), "LIDGATE_HOME="+t.TempDir())
		start := time.Now()
		if got := race(t, env, 1, nil); got["earned"] != 1 || got["ran"] != 1 || got["done"] != processes {
			t.Errorf("of 100 callers: %v", got)
		}
		round, random := time.Since(start), rand.New(rand.NewPCG(4, 2))
		const rounds = 6
		for task := 2; task <= rounds; task++ {
			kills := make([]time.Duration, processes-1)
			for i := range kills {
				kills[i] = time.Duration(random.Int64N(int64(round)))
			}
			// A process may die between its commit and its line, so it can print less but never more.
			if got := race(t, env, task, kills); got["earned"] > 1 || got["ran"] > 1 {
				t.Errorf("with processes killed: %v", got)
			}
		}
		s, err := store.Open(url)
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		allowed := map[string]int{}
		for sealed, err := range s.Records(t.Context(), store.Filter{}) {
			if err != nil {
				t.Fatal(err)
			}
			if sealed.Record.Verdict == action.Allow {
				allowed[sealed.Record.Kind]++
			}
		}
		if allowed["evidence"] != rounds || allowed["tool"] != rounds {
			t.Errorf("for %d tasks the trail has %v", rounds, allowed)
		}
	})
}
