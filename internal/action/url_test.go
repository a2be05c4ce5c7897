package action_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/action"
)

var spellings = map[string]string{
	"api.example.com":                             "https://api.example.com/",
	"HTTPS://API.Example.COM.:443/a":              "https://api.example.com/a",
	"ws://h:80/a?b=%2f&c#d":                       "http://h/a?b=%2f&c",
	"wss://h:0080":                                "https://h:80/",
	"h/a?next=http://other/":                      "https://h/a?next=http://other/",
	"https://h/a/%2e%2E/b":                        "https://h/b",
	"https://h//a///b//":                          "https://h/a/b/",
	"https://h/a/./b/..":                          "https://h/a/",
	"https://h/../../a":                           "https://h/a",
	"https://h/%61%2Db%7e":                        "https://h/a-b~",
	"https://h/@scope%2fname":                     "https://h/@scope%2Fname",
	"https://h/a%2fb c":                           "https://h/a%2Fb%20c",
	"https://h/caf\u00e9?q=a b\u00e9":             "https://h/caf%C3%A9?q=a%20b%C3%A9",
	`https://h/a\b`:                               "https://h/a%5Cb",
	"https://h/a;v=1/b":                           "https://h/a;v=1/b",
	"https://B\u00dcCHER.example/":                "https://xn--bcher-kva.example/",
	"https://\uff45xample\u3002com/":              "https://example.com/",
	"http://[0:0:0:0:0:0:0:1]:8080/":              "http://[::1]:8080/",
	"http://[::ffff:10.0.0.1]/":                   "http://10.0.0.1/",
	"http://\uff11\uff10.\uff10.\uff10.\uff11:81": "http://10.0.0.1:81/",
	"http://my_service.0xproject/":                "http://my_service.0xproject/",
}

var badURLs = map[string]string{
	"":                        "neither a host name",
	"ftp://h/":                "not http or https",
	"https://good@evil/":      "user name",
	"https://h:0/":            "port",
	"https://h:65536/":        "port",
	"https://a..b/":           "bad host name",
	"https://a.b../":          "neither a host name",
	"https://a*b/":            "bad host name",
	"http://2130706433/":      "usual form",
	"http://0x7f.1/":          "usual form",
	"http://0x7f000001/":      "usual form",
	"http://127.1/":           "usual form",
	"http://010.0.0.1/":       "usual form",
	"http://[fe80::1%25eth0]": "usual form",
	"https://h/%zz":           "escape",
	"https://h/a%00":          "control character",
	"https://h/a%0d%0aX:y":    "control character",
	"https://h/?a\r\nX:y":     "control character",
	"https://h/a/..%2fb":      "hides a dot segment",
	"https://h/a/..%5cb":      "hides a dot segment",
	`https://h/a/..\b`:        "hides a dot segment",
	"https://h/a/..;/b":       "hides a dot segment",
	"https://h/a/%252e%252e/": "hides a dot segment",
	// A stray % must not stop the second reading.
	"https://h/a/%252e%252e/b%25": "hides a dot segment",
}

func TestParseURL(t *testing.T) {
	for raw, want := range spellings {
		if u, err := action.ParseURL(raw); err != nil || u.String() != want {
			t.Errorf("%q gave %s, %v; want %s", raw, u, err, want)
		}
	}
	for raw, want := range badURLs {
		if u, err := action.ParseURL(raw); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %s, %v; want an error about %q", raw, u, err, want)
		}
	}
	if _, err := action.ParseURL("https://h/" + strings.Repeat("a", action.MaxURL)); err == nil {
		t.Error("a URL over the limit was taken")
	}
}

func TestLoosePath(t *testing.T) {
	for canonical, want := range map[string]string{
		"/": "/", "/Admin/": "/admin", "/a%2Fb": "/a/b", "/a%5Cb": "/a/b", "/a;x=1/b": "/a/b", "/%2561dmin": "/admin", "/%2561dmin/100%25": "/admin/100%",
	} {
		if got := action.LoosePath(canonical); got != want {
			t.Errorf("%s reads as %s, want %s", canonical, got, want)
		}
	}
}

// A canonical URL is its own canonical form, fits a request line, and means the same to net/url.
func FuzzParseURL(f *testing.F) {
	for _, seeds := range []map[string]string{spellings, badURLs} {
		for raw := range seeds {
			f.Add(raw)
		}
	}
	f.Fuzz(func(t *testing.T, raw string) {
		u, err := action.ParseURL(raw)
		if err != nil || len(u.String()) > action.MaxURL {
			return
		}
		if again, err := action.ParseURL(u.String()); err != nil || again != u {
			t.Fatalf("%q gave %s, and then %s, %v", raw, u, again, err)
		}
		if strings.ContainsFunc(u.String(), func(r rune) bool { return r <= ' ' || r > '~' || r == '#' }) {
			t.Fatalf("%q gave %q", raw, u)
		}
		std, err := url.Parse(u.String())
		if err != nil || std.Hostname() != u.Host || std.RequestURI() != u.RequestURI() {
			t.Fatalf("net/url reads %s as %v, %v", u, std, err)
		}
		for segment := range strings.FieldsFuncSeq(std.Path, func(r rune) bool { return r == '/' || r == '\\' }) {
			if segment == "." || segment == ".." {
				t.Fatalf("%q gave %s, which has a dot segment", raw, u)
			}
		}
	})
}
