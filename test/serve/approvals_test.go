package serve_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const (
	bot    = "--agent bot --role support --user kim"
	refund = `{"tool":"refund","args":{"order":7}}`
)

func TestAnApprovalCoversOneCall(t *testing.T) {
	s := newSite(t, patient).serve()
	agent, ana := s.token(bot), s.token("--approver ana")
	held := s.hold(agent, refund)
	first := s.pending(ana, 1)[0].ID
	s.decide(agent, `{"tool":"look"}`, allowed)
	s.want(s.call(ana, "GET /v1/approvals/"+first, ""), http.StatusOK, `"agent":"bot"`, `"args":{"order":7}`, "refunds need a person")
	s.want(s.approve(agent, first), http.StatusForbidden)
	s.want(s.approve(ana, first), http.StatusOK, `"status":"approved"`)
	s.want(<-held, http.StatusOK, allowed)
	s.want(s.approve(ana, first), http.StatusConflict)

	held = s.hold(agent, refund)
	second := s.pending(ana, 1)[0].ID
	if second == first {
		t.Fatal("the second call was not asked about afresh")
	}
	s.want(s.call(ana, "POST /v1/approvals/"+second+"/reject", `{"note":"offer a voucher"}`), http.StatusOK)
	s.want(<-held, http.StatusOK, denied, "offer a voucher")
	s.want(s.call(ana, "GET /v1/records?kind=approval", ""), http.StatusOK, "approved by ana", "rejected by ana")
}

func TestAHugeRequestDoesNotBuryTheInbox(t *testing.T) {
	s := newSite(t, patient).serve()
	ana := s.token("--approver ana")
	args := strings.Repeat("[", 100) + strings.Repeat("1,", 100_000) + `"last"` + strings.Repeat("]", 100)
	s.hold(s.token(bot), `{"tool":"refund","args":{"order":`+args+`}}`)
	id := s.pending(ana, 1)[0].ID
	list := s.want(s.call(ana, "GET /v1/approvals", ""), http.StatusOK, `"abridged":true`, "refund")
	whole := s.want(s.call(ana, "GET /v1/approvals/"+id, ""), http.StatusOK, `\"last\"`)
	if len(list.body) > 8<<10 || len(whole.body) > 3*len(args) {
		t.Errorf("%d bytes of arguments are %d in the list, and %d alone", len(args), len(list.body), len(whole.body))
	}
	s.want(s.call(ana, "GET /v1/records?agent=a;b", ""), http.StatusBadRequest, "bad query")
}

func TestTwinsMergeAndOnlyOneRuns(t *testing.T) {
	s := newSite(t, patient).serve()
	agent, ana := s.token(bot), s.token("--approver ana")
	answers := make(chan reply, 2)
	for range 2 {
		go func() { answers <- <-s.hold(agent, refund) }()
	}
	s.want(s.approve(ana, s.pending(ana, 1)[0].ID), http.StatusOK)
	runs := 0
	for done := 0; done < 2; {
		eventually(t, "an answer", func() bool {
			// The twin that lost the pass may ask again.
			if list := s.call(ana, "GET /v1/approvals", ""); strings.Contains(string(list.body), "refund") {
				s.call(ana, "POST /v1/approvals/"+s.pending(ana, 1)[0].ID+"/reject", "")
			}
			return len(answers) > 0
		})
		if done++; (<-answers).Verdict == "allow" {
			runs++
		}
	}
	if runs != 1 {
		t.Errorf("one approval let %d calls run", runs)
	}
}

func TestSilenceDenies(t *testing.T) {
	s := newSite(t, policy+"approvals: {wait: 100ms}").serve()
	s.decide(s.token(bot), refund, denied, "approv")
	s.pending(s.token("--approver ana"), 0)
}

func TestALateApprovalServesTheRetry(t *testing.T) {
	s := newSite(t, policy+"approvals: {wait: 50ms, expires: 1h, max_pending: 2}").serve()
	agent, ana := s.token(bot), s.token("--approver ana")
	s.decide(agent, refund, denied)
	s.decide(agent, refund, denied)
	s.want(s.approve(ana, s.pending(ana, 1)[0].ID), http.StatusOK)
	s.decide(agent, `{"tool":"refund","args":{"order":8}}`, denied)
	s.decide(s.token(bot), refund, denied)
	s.decide(agent, refund, allowed)
	s.decide(agent, refund, denied)
	s.pending(ana, 2) // the third is over the cap
}

func TestL4NeedsTwoOtherPeople(t *testing.T) {
	s := newSite(t, patient).serve()
	ana := s.token("--approver ana")
	held := s.hold(s.token(bot), `{"tool":"wipe"}`)
	id := s.pending(ana, 1)[0].ID
	s.want(s.approve(ana, id), http.StatusOK, `"status":"pending"`)
	s.want(s.approve(ana, id), http.StatusConflict)
	s.want(s.approve(s.token("--admin ANA"), id), http.StatusConflict)
	s.want(s.approve(s.token("--approver kim"), id), http.StatusForbidden, "acts for you")
	if len(held) > 0 {
		t.Fatalf("answered after one approval: %v", <-held)
	}
	s.want(s.approve(s.token("--approver bo"), id), http.StatusOK, `"status":"approved"`)
	s.want(<-held, http.StatusOK, allowed)
}

func TestNamedApprovers(t *testing.T) {
	s := newSite(t, patient).serve()
	ana := s.token("--approver ana")
	held := s.hold(s.token(bot), `{"tool":"release"}`)
	id := s.pending(ana, 1)[0].ID
	s.want(s.approve(ana, id), http.StatusForbidden, "only release-team")
	s.run(1, "approve", id)
	s.with("LIDGATE_TOKEN="+s.token("--approver bo --group release-team")).run(0, "approve", id)
	s.want(<-held, http.StatusOK, allowed)
}

func TestAThousandHeldCallsBlockNoOther(t *testing.T) {
	s := newSite(t, policy+"approvals: {wait: 10m, max_pending: 1000}").serve()
	agent, admin := s.token(bot), s.token("--admin ops")
	var held []<-chan reply
	for i := range 1000 {
		held = append(held, s.hold(agent, fmt.Sprintf(`{"tool":"refund","args":{"order":%d}}`, i)))
	}
	s.pending(admin, len(held))
	for range 100 {
		s.decide(agent, `{"tool":"look"}`, allowed)
		s.decide(agent, `{"tool":"note"}`, allowed)
	}
	s.want(s.call(admin, "POST /v1/kill", `{"agent":"bot"}`), http.StatusOK, `"requests":1000`)
	for _, answer := range held {
		s.want(<-answer, http.StatusOK, denied)
	}
}

func TestARestartKeepsRequestsAndRunsNothingTwice(t *testing.T) {
	t.Parallel()
	lidtest.EachStore(t, func(t *testing.T, url func(testing.TB) string) {
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			s := siteIn(t, patient, "LIDGATE_STORE="+url(t)).serve()
			agent, ana := s.token(bot), s.token("--approver ana")
			held := s.hold(agent, refund)
			id := s.pending(ana, 1)[0].ID
			if err := s.stop(signal); signal == syscall.SIGTERM {
				must(0, err)
				s.want(<-held, http.StatusOK, denied)
			}
			s = s.serve()
			if got := s.pending(ana, 1)[0].ID; got != id {
				t.Fatalf("after %v the request is %s, was %s", signal, got, id)
			}
			s.want(s.approve(ana, id), http.StatusOK)
			s.decide(agent, refund, allowed)
			_ = s.stop(syscall.SIGKILL)
			s = s.serve()
			held = s.hold(agent, refund)
			s.run(0, "reject", s.pending(ana, 1)[0].ID)
			s.want(<-held, http.StatusOK, denied)
		}
	})
}

func TestReplicasShareRequestsAndKills(t *testing.T) {
	t.Parallel()
	lidtest.EachStore(t, func(t *testing.T, url func(testing.TB) string) {
		site := siteIn(t, patient, "LIDGATE_STORE="+url(t))
		one, two := site.serve(), site.serve()
		agent, admin := site.token(bot), site.token("--admin ops")
		held := one.hold(agent, refund)
		two.want(two.approve(admin, two.pending(admin, 1)[0].ID), http.StatusOK)
		one.want(<-held, http.StatusOK, allowed)

		held = one.hold(agent, refund)
		two.pending(admin, 1)
		site.with("LIDGATE_SERVER="+two.url, "LIDGATE_TOKEN="+admin).run(0, "kill", "--all")
		one.want(<-held, http.StatusOK, denied)
		eventually(t, "the token to die", func() bool {
			return one.call(agent, "POST /v1/decide", `{"tool":"look"}`).status == http.StatusUnauthorized
		})
		one.pending(admin, 0)
		one.decide(site.token(bot), `{"tool":"look"}`, allowed)
	})
}

func TestANewPolicyVoidsAHeldCall(t *testing.T) {
	s := newSite(t, patient).serve()
	ana := s.token("--approver ana")
	held := s.hold(s.token(bot), refund)
	id := s.pending(ana, 1)[0].ID
	lidtest.WriteFiles(t, s.dir, map[string]string{"policy.yaml": strings.Replace(patient, "refunds need", "each refund needs", 1)})
	s.run(0, "policy", "apply", "policy.yaml")
	s.want(<-held, http.StatusOK, denied, "the policy changed")
	s.want(s.approve(ana, id), http.StatusConflict)
}

func TestWatchAsksAtTheTerminal(t *testing.T) {
	s := newSite(t, patient).serve()
	agent, ana := s.token(bot), s.token("--approver ana")
	for name, at := range map[string]*site{"local": s.site, "remote": s.with("LIDGATE_SERVER="+s.url, "LIDGATE_TOKEN="+ana)} {
		screen := filepath.Join(s.dir, name)
		cmd := at.command("approvals", "--watch")
		cmd.Stdout, cmd.Stderr = must(os.Create(screen)), t.Output()
		keys := must(cmd.StdinPipe())
		must(0, cmd.Start())
		answer := func(prompts int, line string) {
			eventually(t, "a prompt", func() bool { return strings.Count(string(must(os.ReadFile(screen))), "\nApprove? [y]") == prompts })
			must(io.WriteString(keys, line))
		}
		held := s.hold(agent, `{"tool":"refund","args":{"to":"p\u0430ypal","memo":"\u001b[2J\nApprove? [y]es \u202e \u0072m"}}`)
		answer(1, "y\n")
		s.want(<-held, http.StatusOK, allowed)
		held = s.hold(agent, refund)
		answer(2, "no too much\n")
		s.want(<-held, http.StatusOK, denied, "too much")
		must(0, keys.Close())
		must(0, cmd.Wait())
		if shown := string(must(os.ReadFile(screen))); strings.ContainsAny(shown, "\x1b\u202e\u0430") ||
			!strings.Contains(shown, `p\u0430ypal`) || !strings.Contains(shown, ` rm"`) {
			t.Errorf("%s: the terminal showed\n%s", name, shown)
		}
	}
}
