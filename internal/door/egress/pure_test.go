package egress

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/lidtest"
)

func noEnv(string) string { return "" }

func TestAddressClasses(t *testing.T) {
	for want, addresses := range map[string]string{
		"":            "192.0.2.1 203.0.113.9 172.32.0.1 100.128.0.1 2001:db8::1 64:ff9b::c000:201 2002:c000:201::",
		"loopback":    "127.0.0.1 127.200.0.1 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
		"private":     "10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 fd00::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::a00:1",
		"link-local":  "169.254.1.1 fe80::1 fe80::1%eth0 ::ffff:169.254.1.1",
		"multicast":   "224.0.0.1 ff02::1",
		"unspecified": "0.0.0.0 0.1.2.3",
		"reserved":    ":: ::a00:1 255.255.255.255 198.18.0.1 192.0.0.8 2001::1",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if got := classOf(netip.MustParseAddr(address)); got != want {
				t.Errorf("%s is %q, want %q", address, got, want)
			}
		}
	}
}

func TestOnePrivateAddressRefusesAWildcardName(t *testing.T) {
	d, _ := newDialer(action.Network{}, noEnv)
	answer := []netip.Addr{netip.MustParseAddr("192.0.2.1")}
	d.lookup = func(context.Context, string, string) ([]netip.Addr, error) { return answer, nil }
	if _, err := d.resolve(t.Context(), server{host: "a.wild.test"}); err != nil {
		t.Errorf("a public address: %v", err)
	}
	answer = append(answer, netip.MustParseAddr("10.0.0.1"))
	_, err := d.resolve(t.Context(), server{host: "a.wild.test"})
	if _, refused := errors.AsType[refusedError](err); !refused {
		t.Errorf("a private address: %v", err)
	}
	if got, err := d.resolve(t.Context(), server{host: "a.wild.test", named: true}); err != nil || len(got) != 2 {
		t.Errorf("named outright: %v, %v", got, err)
	}
}

func TestWhichTrafficUsesTheHostsProxy(t *testing.T) {
	env := map[string]string{"HTTPS_PROXY": "secure.test:1", "http_proxy": "http://plain.test:2", "NO_PROXY": ".corp.test"}
	d, _ := newDialer(action.Network{Hosts: map[string]string{"Fixed.test": "127.0.0.1"}}, func(name string) string { return env[name] })
	for to, want := range map[server]string{
		{host: "api.test", port: 22}:              "secure.test:1",
		{host: "api.test", port: 80, plain: true}: "plain.test:2",
		{host: "git.corp.test", port: 443}:        "",
		{host: "localhost", port: 443}:            "",
		{host: "fixed.test", port: 443}:           "",
	} {
		got := ""
		if parent, _ := d.parentOf(to); parent != nil {
			got = parent.Host
		}
		if got != want {
			t.Errorf("%s goes through %q, want %q", to, got, want)
		}
	}
}

func query(name string, kind dnsmessage.Type) []byte {
	packed, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}}).Pack()
	return packed
}

func TestStubDNS(t *testing.T) {
	p, _ := New(t.Context(), Config{Getenv: noEnv})
	packets, _ := net.ListenPacket("udp", "127.0.0.1:0")
	streams, _ := net.Listen("tcp", "127.0.0.1:0")
	go p.ServeDNS(packets)
	go p.ServeDNSStream(streams)
	lookUp := func(at net.Addr, name string) netip.Addr {
		resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return net.Dial(at.Network(), at.String()) }}
		found, err := resolver.LookupNetIP(t.Context(), "ip", name)
		if err != nil || len(found) != 1 {
			t.Fatalf("%s: %v, %v", name, found, err)
		}
		return found[0].Unmap()
	}
	first := lookUp(packets.LocalAddr(), "API.test.")
	if lookUp(streams.Addr(), "api.test.") != first || lookUp(packets.LocalAddr(), "nas.home.arpa.") == first {
		t.Error("a name and its address are not one to one")
	}
	if host, known := p.names.host(first); host != "api.test" || !known {
		t.Errorf("%s stands for %q", first, host)
	}
}

// Whatever is asked, the answer is a loopback address that stands for that name, or nothing.
func FuzzDNS(f *testing.F) {
	f.Add(query("api.test.", dnsmessage.TypeA))
	f.Add(query("secret.api.test.", dnsmessage.TypeTXT))
	f.Add(query("1.0.0.127.in-addr.arpa.", dnsmessage.TypePTR))
	f.Fuzz(func(t *testing.T, question []byte) {
		var n names
		var reply dnsmessage.Message
		if packed := n.answer(question); packed == nil {
			return
		} else if err := reply.Unpack(packed); err != nil || !reply.Response {
			t.Fatalf("a bad reply: %v", err)
		}
		for _, record := range reply.Answers {
			address := netip.AddrFrom4(record.Body.(*dnsmessage.AResource).A)
			want, _ := action.CanonicalHost(record.Header.Name.String())
			if host, _ := n.host(address); !address.IsLoopback() || host != want {
				t.Fatalf("%s got %s, which stands for %s", want, address, host)
			}
		}
	})
}

// Looking at a greeting leaves every byte to be sent on.
func FuzzGreet(f *testing.F) {
	f.Add([]byte("GET / HTTP/1.1\r\nHost: a\r\n\r\n"))
	f.Add([]byte("\x16\x03\x01\x00\x04\x01\x00\x00\x00"))
	f.Add([]byte(http2Preface))
	f.Fuzz(func(t *testing.T, sent []byte) {
		near, far := net.Pipe()
		go func() {
			_, _ = far.Write(sent)
			_ = far.Close()
		}()
		s := asStream(near)
		if s.peek(1) == nil {
			greet(s)
		}
		if got, _ := io.ReadAll(s); !bytes.Equal(got, sent) {
			t.Fatalf("sent %q, got %q", sent, got)
		}
	})
}

// A real client's hello gives its name and protocol, however it is cut into records and packets.
func FuzzHello(f *testing.F) {
	f.Add("api.test", "h2", uint16(0), uint16(0))
	f.Add("API.test", "imap", uint16(3), uint16(2000))
	f.Add("a_b.test", "", uint16(2000), uint16(7))
	f.Fuzz(func(t *testing.T, name, protocol string, record, packet uint16) {
		host, err := action.CanonicalHost(name)
		if err != nil || net.ParseIP(host) != nil || len(protocol) > 255 {
			return
		}
		config := &tls.Config{ServerName: name, CurvePreferences: []tls.CurveID{tls.X25519}}
		if protocol != "" {
			config.NextProtos = []string{protocol}
		}
		var hello bytes.Buffer
		_ = tls.Client(&stream{quick: writeOnly{&hello}}, config).Handshake()
		var sent []byte
		for piece := range slices.Chunk(hello.Bytes()[5:], int(record)%16384+1) {
			sent = append(binary.BigEndian.AppendUint16(append(sent, 22, 3, 1), uint16(len(piece))), piece...)
		}
		near, far := net.Pipe()
		go func() {
			for piece := range slices.Chunk(sent, int(packet)+1) {
				_, _ = far.Write(piece)
			}
			_ = far.Close()
		}()
		s := asStream(near)
		must(t, s.peek(1))
		g := greet(s)
		want := greeting{tls: true, host: strings.TrimSuffix(name, "."), unsaid: protocol == "", http: protocol == "h2" || strings.HasPrefix(protocol, "http/1.")}
		if got, _ := io.ReadAll(s); g != want || !bytes.Equal(got, sent) {
			t.Fatalf("got %+v, want %+v", g, want)
		}
	})
}

type writeOnly struct{ io.Writer }

func (writeOnly) Read([]byte) (int, error) { return 0, io.EOF }

// The sieve catches exactly the texts that hold a spelling.
func FuzzSieve(f *testing.F) {
	f.Add("some text", "first-secret", "other", uint8(3))
	f.Add(strings.Repeat("ab", 99), strings.Repeat("abc", 40), strings.Repeat("b", 70), uint8(77))
	f.Fuzz(func(t *testing.T, text, one, other string, at uint8) {
		if min(len(one), len(other)) < 4 {
			return
		}
		s, cut := newSieve([]replacement{newReplacement(one, "X"), newReplacement(other, "Y")}), min(int(at), len(text))
		for _, text := range []string{text, text[:cut] + one + text[cut:], text + other, text[:cut] + one[1:] + text[cut:]} {
			if want := strings.Contains(text, one) || strings.Contains(text, other); s.catches([]byte(text)) != want {
				t.Fatalf("%q and %q in %q: want %v", one, other, text, want)
			}
		}
	})
}

// A stream is scrubbed as its whole text would be, however it is cut.
func FuzzScrubber(f *testing.F) {
	const secret = "sk-aabaab-secret"
	f.Add("a "+secret+secret+" sk-aab", uint8(1), false)
	f.Add("sk-aabsk-aabaab-secret", uint8(4), false)
	f.Add("x"+secret+"s", uint8(0), true)
	f.Add("abaab-sk-aab abaab-"+secret+" =secre", uint8(1), false)
	f.Add("=secret!x"+secret+"!x", uint8(0), false)
	f.Fuzz(func(t *testing.T, text string, piece uint8, messages bool) {
		var pieces []io.Reader
		for rest := text; rest != ""; rest = rest[min(len(rest), int(piece)+1):] {
			pieces = append(pieces, strings.NewReader(rest[:min(len(rest), int(piece)+1)]))
		}
		r := newReplacement(secret, "sk-XXXXXXXXXXXXX")
		s := newScrubber(io.MultiReader(pieces...), []replacement{r, newReplacement("abaab-", "Y"), newReplacement("=secre", "Z")}, messages)
		if len(text)%2 == 0 {
			s.sieve = newSieve(s.all)
		}
		got, _ := io.ReadAll(s)
		want := strings.ReplaceAll(strings.ReplaceAll(strings.ReplaceAll(text, secret, string(r.fake)), "abaab-", "YYYYYY"), "=secre", "ZZZZZZ")
		if len(got) != len(text) || strings.Contains(string(got), secret) || strings.Contains(string(got), "=secre") || !messages && string(got) != want {
			t.Fatalf("%q became %q", text, got)
		}
	})
}

func TestABrokenStreamKeepsASecretsStart(t *testing.T) {
	from := io.MultiReader(strings.NewReader("key: real-secr"), iotest.ErrReader(io.ErrUnexpectedEOF))
	got, err := io.ReadAll(newScrubber(from, []replacement{newReplacement("real-secret", "X")}, false))
	if string(got) != "key: " || err == nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestPlaceholdersKeepOnlyTheShape(t *testing.T) {
	for value, prefix := range map[string]string{
		"sk-ant-api03-" + strings.Repeat("Q", 95): "sk-ant-api03-", "ghp_" + strings.Repeat("Q", 36): "ghp_", "QQQQQQQ-QQQQQ-QQQQQQQ": "",
	} {
		got := placeholderFor("KEY", value)
		if len(got) != len(value) || !strings.HasPrefix(got, prefix) || strings.Contains(got[len(prefix):], "-") ||
			got != placeholderFor("KEY", strings.ReplaceAll(value, "Q", "Z")) || got == placeholderFor("OTHER", value) {
			t.Errorf("%s stands for %s", got, value)
		}
	}
}

func TestSecretSources(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("KEY_FOLDER", dir)
	lidtest.WriteFiles(t, dir, map[string]string{"saved": "\uFEFFfrom-a-file\r\n", "lines": "one\ntwo\n", "empty": "\n"})
	for _, c := range []struct {
		spec action.Secret
		want string
	}{
		{action.Secret{File: "${KEY_FOLDER}/saved"}, "from-a-file"},
		{action.Secret{Command: []string{"echo", "from-a-command"}}, "from-a-command"},
		{action.Secret{Command: []string{"cat", "lines"}, Dir: dir}, "the secret KEY cannot go in a header"},
		{action.Secret{Command: []string{"pwd"}}, "/."},
		{action.Secret{Optional: true}, "none"},
		{action.Secret{}, "the secret KEY: $KEY is not set"},
		{action.Secret{File: filepath.Join(dir, "lines")}, "the secret KEY cannot go in a header"},
		{action.Secret{File: filepath.Join(dir, "empty")}, "the secret KEY: it is empty"},
		{action.Secret{Command: []string{"false"}}, "the secret KEY: running false: exit status 1"},
	} {
		got := "none"
		if s, err := fetchSecrets(t.Context(), map[string]action.Secret{"KEY": c.spec}, noEnv); err != nil {
			got = err.Error()
		} else if len(s.all) > 0 {
			got = s.all[0].real + "."
		}
		if !strings.HasPrefix(got, c.want) || strings.HasPrefix(c.want, "from") && got != c.want+"." {
			t.Errorf("%+v gave %q, want %q", c.spec, got, c.want)
		}
	}
}

func TestASavedAuthorityIsKeptAndItsKeyStaysOutside(t *testing.T) {
	file := filepath.Join(t.TempDir(), "ca.pem")
	first, err := LoadAuthority(file)
	if err != nil {
		t.Fatal(err)
	}
	second, _ := LoadAuthority(file)
	leaf, _ := second.leaf("api.test")
	if err := leaf.Leaf.CheckSignatureFrom(first.root); err != nil {
		t.Error(err)
	}
	if info, _ := os.Stat(file); info.Mode().Perm() != 0o600 {
		t.Errorf("the key's mode is %v", info.Mode())
	}
	p, _ := New(t.Context(), Config{Getenv: noEnv, Network: action.Network{CAFiles: []string{file}}})
	if all, _ := p.Certificates(); bytes.Count(all, []byte("BEGIN CERTIFICATE")) != 2 || bytes.Contains(all, []byte("KEY-")) {
		t.Errorf("the sandbox gets:\n%s", all)
	}
	lidtest.WriteFiles(t, filepath.Dir(file), map[string]string{"ca.pem": "junk"})
	if _, err := LoadAuthority(file); err == nil {
		t.Error("a file with no CA was taken")
	}
	if _, err := New(t.Context(), Config{Network: action.Network{CAFiles: []string{file}}}); err == nil {
		t.Error("a ca_file with no certificate was taken")
	}
}
