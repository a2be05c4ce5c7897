package egress

import (
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func newKey() (ed25519.PrivateKey, ssh.Signer) {
	_, key, _ := ed25519.GenerateKey(nil)
	signer, _ := ssh.NewSignerFromKey(key)
	return key, signer
}

func listenUnix(t *testing.T) net.Listener {
	l, err := net.Listen("unix", filepath.Join(t.TempDir(), "s"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func TestTheAgentSigns(t *testing.T) {
	private, user := newKey()
	_, host := newKey()
	_, stranger := newKey()
	keys, home, outside, inside := agent.NewKeyring(), t.TempDir(), listenUnix(t), listenUnix(t)
	_ = keys.Add(agent.AddedKey{PrivateKey: private})
	go func() {
		for conn, err := outside.Accept(); err == nil; conn, err = outside.Accept() {
			go func() { _ = agent.ServeAgent(keys, conn) }()
		}
	}()
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(host)
	port := lidtest.Listen(t, func(conn *net.TCPConn) { _, _, _, _ = ssh.NewServerConn(conn, config) })
	r := newRig(t, port, "  allowed_endpoints: ['api.test:PORT', 'other.test:PORT']\nsecrets: {ssh_agent: {endpoints: ['api.test:PORT']}}",
		"SSH_AUTH_SOCK="+outside.Addr().String(), "HOME="+home)
	go r.ServeSSHAgent(inside)

	session := []byte("session")
	login := func(session []byte) []byte {
		return ssh.Marshal(struct {
			Session               []byte
			Type                  byte
			User, Service, Method string
			Signed                bool
			Algorithm             string
			Key                   []byte
		}{session, 50, "git", "ssh-connection", "publickey", true, user.PublicKey().Type(), user.PublicKey().Marshal()})
	}
	bind := func(shown, signer ssh.Signer, forwarding bool) []byte {
		signature, _ := signer.Sign(rand.Reader, session)
		return ssh.Marshal(struct {
			Key, Session, Signature []byte
			Forwarding              bool
		}{shown.PublicKey().Marshal(), session, ssh.Marshal(signature), forwarding})
	}
	check := func(what string, want bool, data []byte, bindings ...[]byte) {
		t.Helper()
		conn, _ := net.Dial("unix", inside.Addr().String())
		defer func() { _ = conn.Close() }()
		client := agent.NewClient(conn)
		for _, binding := range bindings {
			_, _ = client.Extension("session-bind@openssh.com", binding)
		}
		if _, err := client.Sign(user.PublicKey(), data); (err == nil) != want {
			t.Errorf("%s: %v", what, err)
		}
		if refused := client.RemoveAll() != nil; !refused {
			t.Error("the user's keys could be removed")
		}
		if listed, _ := client.List(); len(listed) != 1 {
			t.Errorf("the agent lists %v", listed)
		}
	}
	good := bind(host, host, false)
	hear(t, r.dial("other.test"), "SSH-")
	check("a host that is only allowed", false, login(session), good)
	hear(t, r.dial("api.test"), "SSH-")
	check("the named host", true, login(session), good)
	check("no binding", false, login(session))
	check("another session", false, login([]byte("other")), good)
	check("a commit", false, []byte("SSHSIG"), good)
	check("another host's key", false, login(session), bind(stranger, stranger, false))
	check("a false proof", false, login(session), bind(host, stranger, false))
	check("a forwarded agent", false, login(session), bind(host, host, true), good)
	r.recorded("the ssh agent did not sign")

	for _, known := range []ssh.Signer{stranger, host} {
		line := knownhosts.Line([]string{fmt.Sprint("api.test:", port)}, known.PublicKey()) + "\n"
		lidtest.WriteFiles(t, home, map[string]string{".ssh/known_hosts": strings.Replace(line, "api", "private", 1) + line})
		check("known_hosts decides", known == host, login(session), good)
		if got := string(r.KnownHosts()); got != line {
			t.Errorf("the sandbox gets %q, want %q", got, line)
		}
	}
}
