// Package soak checks that long-lived processes do not grow, and that sandboxes leave nothing behind.
package soak

import (
	"cmp"
	"os"
	"testing"
	"time"
)

const (
	pace      = 500 * time.Millisecond
	minRounds = 20
)

// TestMixedLoad goes through every door twice a second, for 10 s or for LIDGATE_SOAK.
func TestMixedLoad(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("LIDGATE_SOAK"), "10s"))
	if err != nil {
		t.Fatalf("LIDGATE_SOAK: %v", err)
	}
	var env []string
	if length < 10*time.Minute {
		// The service and the gateway let garbage pile up for minutes before they first collect, which would look like growth.
		env = []string{"GOGC=10"}
	}
	l := newLoad(t, env)
	processes := l.processes()
	samples := make([][]sample, len(processes))
	start, tick := time.Now(), time.NewTicker(pace)
	defer tick.Stop()
	for l.round < minRounds || time.Since(start) < length {
		l.playRound()
		<-tick.C
		for i, p := range processes {
			s := measure(t, p.Process.Pid)
			if p == l.serve {
				s[goroutines] = l.goroutines()
			}
			samples[i] = append(samples[i], s)
		}
	}
	elapsed := time.Since(start)
	t.Logf("%d rounds and %d checked answers in %s", l.round, l.answers, elapsed.Round(time.Second))
	for i, p := range processes {
		t.Logf("%s: %.1f%% of a core, with its children", p.Args[1], 100*cpuTime(t, p.Process.Pid).Seconds()/elapsed.Seconds())
		for _, trend := range trends(samples[i]) {
			if trend.grew() {
				t.Errorf("%s: %s, which is growth", p.Args[1], trend)
			} else {
				t.Logf("%s: %s", p.Args[1], trend)
			}
		}
	}
	l.host.Lidgate("log", "verify").Want(0)

	// Only the service can be asked for its goroutines while it runs, so each process is held to a young twin.
	twin := newLoad(t, env)
	twin.playRound()
	twin.playRound()
	time.Sleep(pace) // for what a round leaves to wind down
	for i, young := range twin.processes() {
		want, _ := young.abort()
		got, stacks := processes[i].abort()
		t.Logf("%s: %d goroutines after %d rounds, and %d after %d", young.Args[1], got, l.round, want, twin.round)
		if got > want+goroutines.slack {
			t.Errorf("%s: that is growth:\n%.20000s", young.Args[1], stacks)
		}
	}
}
