//go:build linux

package network_test

import (
	"encoding/json"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for " + what)
		}
	}
}

func TestAHeldRequestRunsOnceApproved(t *testing.T) {
	t.Parallel()
	lidtest.Need(t, "curl")
	b := newBox(t, lidtest.Site(t, mirror, "h2", "http/1.1"), `approvals: {wait: 2m}
rules:
  - endpoints: [{match: 'POST api.test:PORT/pay', action: ask}]`)
	var out strings.Builder
	cmd := b.sandboxed(`for n in 1 2; do curl -sS -w '%{http_code}\n' --json '{"amount":5}' https://api.test:PORT/pay; done`)
	if cmd.Stdout = &out; cmd.Start() != nil {
		t.Fatal("lidgate did not start")
	}
	for _, answer := range []string{"approve", "reject"} {
		var held struct{ ID string }
		until(t, "a held request", func() bool {
			listed, _ := b.command(lidtest.Binary(t), "approvals", "--json").Output()
			return json.Unmarshal(listed, &held) == nil && held.ID != ""
		})
		b.lidgate(answer + " " + held.ID)
	}
	if err := cmd.Wait(); err != nil || !strings.HasPrefix(out.String(), "got HTTP/2.0 POST /pay 12\n200\n{") || !strings.HasSuffix(out.String(), "403\n") {
		t.Errorf("%v\n%s", err, &out)
	}
}

func TestCurlThroughTheSidecar(t *testing.T) {
	t.Parallel()
	lidtest.Need(t, "curl")
	b := newBox(t, lidtest.Site(t, mirror, "h2", "http/1.1"), repos)
	free, _ := net.Listen("tcp", "127.0.0.1:0")
	address := free.Addr().String()
	_ = free.Close()
	token := strings.TrimSpace(b.outside(lidtest.Binary(t) + " token issue --agent ci --role builder 2>/dev/null"))
	service := b.command(lidtest.Binary(t), "serve", "--policy", "policy.yaml", "--listen", "127.0.0.1:0", "--proxy", address)
	if err := service.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = service.Wait() })
	until(t, "the proxy", func() bool {
		return b.command("curl", "-sfo", "ca.pem", "-H", "Authorization: Bearer "+token, "http://"+address+"/ca.pem").Run() == nil
	})
	b.env = append(b.env, "HTTPS_PROXY=http://agent:"+token+"@"+address)
	const get = `curl -s --cacert ca.pem -w '%{http_connect} %{http_code}\n' `
	b.outside(get+"https://api.test:PORT/repos/a https://api.test:PORT/admin", "GET /repos/a 0\n200 200", `"verdict":"deny"`)
	b.outside("! "+get+"https://other.test:PORT/", "403 000")
	b.lidgate("kill --agent ci")
	until(t, "the token's end", func() bool {
		out, _ := b.command("sh", "-c", get+"https://api.test:"+b.port+"/repos/a").Output()
		return string(out) == "407 000\n"
	})
}
