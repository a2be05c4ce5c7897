package notify

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const rules = `
tools: {wipe: {risk: L4}}
rules:
  - tools: [{name: refund, action: ask, reason: refunds need a person}, {name: wipe, action: allow}]
`

func next(t *testing.T, posts chan post) string {
	t.Helper()
	select {
	case p := <-posts:
		return p.body
	case <-time.After(2 * time.Minute):
		t.Fatal("nothing was sent")
		return ""
	}
}

func TestServiceNotifiesEveryChannel(t *testing.T) {
	text, robots := rules+"approvals: {wait: 5m}\nnotify:\n", map[string]chan post{}
	var env []string
	for _, sort := range []string{"slack", "feishu", "dingtalk", "wecom", "webhook"} {
		var url string
		url, robots[sort] = robot(t, "503 later")
		text, env = text+fmt.Sprintf("  - {%s: '${%[1]s}', secret: s}\n", sort), append(env, sort+"="+url)
	}
	s := lidtest.NewInstall(t, text, env...).Serve("--url", console+"/")
	agent, admin, answer := s.Token("--agent helpdesk"), s.Token("--admin dana"), make(chan string)
	go func() {
		answer <- s.Call(agent, "POST /v1/decide", `{"tool": "refund", "args": {"to": "kim.lee@example.org", "why": "<!channel>"}}`)
	}()
	var held notice
	for sort, posts := range robots {
		next(t, posts)
		body := next(t, posts)
		holds(t, body, "helpdesk", "refunds need a person", console+"/#/inbox/", "!kim.lee")
		if sort == "webhook" {
			must(0, json.Unmarshal([]byte(body), &held))
		} else {
			holds(t, body, "‹!channel›")
		}
	}
	holds(t, s.Call(admin, "POST /v1/approvals/"+held.ID+"/approve", ""), `"approved"`)
	holds(t, <-answer, `"verdict":"allow"`)
}

func hook(t *testing.T, s *lidtest.Install) {
	cmd := s.Command("hook", "claude")
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"hook_event_name": "PreToolUse", "session_id": "s", "cwd": %q, "tool_name": "wipe", "tool_input": {}}`, s.Dir))
	holds(t, string(must(cmd.Output())), "deny")
}

const brief = rules + "approvals: {wait: 1ms, expires: 1h}\nnotify: [{wecom: '${HOOK}'}]\n"

func TestHookSendsBeforeItExits(t *testing.T) {
	url, posts := robot(t)
	hook(t, lidtest.NewInstall(t, brief, "HOOK="+url))
	var all string
	for len(posts) > 0 {
		all += next(t, posts)
	}
	holds(t, all, "waiting for approval", "lidgate approvals ", "Lidgate alert (risk)")
}

func TestAnotherProcessSendsWhatOneCouldNot(t *testing.T) {
	url, posts := robot(t, "500 ", "500 ")
	s := lidtest.NewInstall(t, brief, "HOOK="+url)
	hook(t, s)
	s.Serve()
	for tries := 1; !strings.Contains(next(t, posts), "waiting for approval") || tries <= 2; tries++ {
		t.Log("try", tries)
	}
}
