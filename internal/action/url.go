package action

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// MaxURL is the longest URL that is judged.
const MaxURL = 64 << 10

// URL is a canonical URL. The same value is judged and sent.
type URL struct {
	Scheme string // "http" or "https"
	Host   string // as CanonicalHost gives it
	Port   uint16
	Path   string // as CanonicalPath gives it
	Query  string // as it was sent, but for spaces and bytes outside ASCII, which are escaped
}

// ParseURL makes an http, https, ws or wss URL canonical. With no scheme it is https.
func ParseURL(raw string) (URL, error) {
	if len(raw) > MaxURL {
		return URL{}, fmt.Errorf("the URL is longer than %d KiB", MaxURL>>10)
	}
	if before, _, found := strings.Cut(raw, "://"); !found || strings.ContainsAny(before, "/?#") {
		raw = "https://" + raw
	}
	parsed, err := url.Parse(raw)
	if err != nil {
		return URL{}, fmt.Errorf("bad URL: %w", errors.Unwrap(err))
	}
	u := URL{Query: escapeStray(parsed.RawQuery)}
	switch parsed.Scheme {
	case "https", "wss":
		u.Scheme, u.Port = "https", 443
	case "http", "ws":
		u.Scheme, u.Port = "http", 80
	default:
		return URL{}, fmt.Errorf("the URL scheme %q is not http or https", parsed.Scheme)
	}
	if parsed.User != nil {
		return URL{}, errors.New("a URL may not hold a user name or password")
	}
	if u.Host, err = CanonicalHost(parsed.Hostname()); err != nil {
		return URL{}, err
	}
	if parsed.Port() != "" {
		if u.Port, err = ParsePort(parsed.Port()); err != nil {
			return URL{}, err
		}
	}
	// EscapedPath forgets which slashes were escaped once a path holds a stray character.
	sent := parsed.RawPath
	if sent == "" {
		sent = parsed.EscapedPath()
	}
	if u.Path, err = CanonicalPath(sent); err != nil {
		return URL{}, err
	}
	return u, nil
}

// escapeStray escapes the bytes that would break a request line.
func escapeStray(query string) string {
	stray := func(r rune) bool { return r <= ' ' || r > '~' }
	if !strings.ContainsFunc(query, stray) {
		return query
	}
	var out []byte
	for _, c := range []byte(query) {
		if stray(rune(c)) {
			out = fmt.Appendf(out, "%%%02X", c)
		} else {
			out = append(out, c)
		}
	}
	return string(out)
}

// Authority returns the host, with its port unless that is the scheme's own.
func (u URL) Authority() string {
	address := JoinAddress(u.Host, u.Port)
	if u.Scheme == "https" {
		return strings.TrimSuffix(address, ":443")
	}
	return strings.TrimSuffix(address, ":80")
}

// RequestURI returns the path and query.
func (u URL) RequestURI() string {
	if u.Query == "" {
		return u.Path
	}
	return u.Path + "?" + u.Query
}

func (u URL) String() string { return u.Scheme + "://" + u.Authority() + u.RequestURI() }

// JoinAddress returns "host:port".
func JoinAddress(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// ParseAddress makes "host:port" canonical.
func ParseAddress(address string) (host string, port uint16, err error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, fmt.Errorf("%q is not host:port", Clip(address, 300))
	}
	if host, err = CanonicalHost(host); err != nil {
		return "", 0, err
	}
	port, err = ParsePort(digits)
	return host, port, err
}

// ParsePort reads a TCP port.
func ParsePort(digits string) (uint16, error) {
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("the port %q is not a number from 1 to 65535", Clip(digits, 20))
	}
	return uint16(port), nil
}

// CanonicalHost returns a name in lower-case ASCII with no final dot, or an address in its
// standard form. It refuses the other spellings of an address, such as 0x7f.1 and 2130706433.
func CanonicalHost(host string) (string, error) {
	name := host
	if strings.ContainsFunc(name, func(r rune) bool { return r > '~' }) {
		var err error
		if name, err = idna.Lookup.ToASCII(name); err != nil {
			return "", fmt.Errorf("bad host name %q", Clip(host, 300))
		}
	}
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	last := name[strings.LastIndexByte(name, '.')+1:]
	if strings.Contains(name, ":") || strings.Trim(last, "0123456789") == "" || isHexNumber(last) {
		address, err := netip.ParseAddr(name)
		if err != nil || address.Zone() != "" {
			return "", fmt.Errorf("%q is neither a host name nor an address in its usual form", Clip(host, 300))
		}
		return address.Unmap().String(), nil
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || len(name) > 253 || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return "", fmt.Errorf("bad host name %q", Clip(host, 300))
		}
	}
	return name, nil
}

func isHexNumber(label string) bool {
	digits, found := strings.CutPrefix(label, "0x")
	return found && strings.Trim(digits, "0123456789abcdef") == ""
}

// CanonicalPath takes an escaped URL path and returns it with needless escapes undone, dot
// segments resolved and doubled slashes merged. An escaped slash stays one, as npm needs. It
// refuses a path in which only some servers would see a dot segment, such as /a/..%2Fb or /a/..;/b.
func CanonicalPath(escaped string) (string, error) {
	const hex = "0123456789ABCDEF"
	out := make([]byte, 1, len(escaped)+1)
	out[0] = '/'
	for i := 0; i < len(escaped); i++ {
		c, wasEscaped := escaped[i], escaped[i] == '%'
		if wasEscaped {
			n, err := strconv.ParseUint(escaped[i+1:min(i+3, len(escaped))], 16, 8)
			if err != nil || i+3 > len(escaped) {
				return "", errors.New("the URL's path has a bad % escape")
			}
			c, i = byte(n), i+2
		}
		switch {
		case c < ' ' || c == 0x7f:
			return "", errors.New("the URL's path holds a control character")
		case isUnreserved(c), !wasEscaped && strings.IndexByte("/!$&'()*+,;=:@", c) >= 0:
			out = append(out, c)
		default:
			out = append(out, '%', hex[c>>4], hex[c&15])
		}
	}
	raw := string(out)
	clean := path.Clean(raw)
	if clean != "/" && (strings.HasSuffix(raw, "/") || strings.HasSuffix(raw, "/.") || strings.HasSuffix(raw, "/..")) {
		clean += "/"
	}
	if strings.ContainsAny(clean, "%;") {
		if loose := LoosePath(clean) + "/"; strings.Contains(loose, "/../") || strings.Contains(loose, "/./") {
			return "", errors.New("the URL's path hides a dot segment behind an escape or a semicolon")
		}
	}
	return clean, nil
}

func isUnreserved(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '.' || c == '_' || c == '~'
}

// LoosePath returns a canonical path as the most lenient server would read it: unescaped (twice,
// if need be), in lower case, with backslashes as slashes, and with no ;parameters or final slash.
// A deny must hold against this reading too.
func LoosePath(canonical string) string {
	loose := unescape(unescape(canonical))
	var b strings.Builder
	for segment := range strings.FieldsFuncSeq(loose, func(r rune) bool { return r == '/' || r == '\\' }) {
		if segment, _, _ = strings.Cut(segment, ";"); segment != "" {
			b.WriteString("/" + strings.ToLower(segment))
		}
	}
	if b.Len() == 0 {
		return "/"
	}
	return b.String()
}

// unescape undoes each % escape. Like a lenient server, and unlike net/url, it passes over a bad one.
func unescape(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '%' && i+3 <= len(s) {
			if n, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				c, i = byte(n), i+2
			}
		}
		out = append(out, c)
	}
	return string(out)
}

// IsLocalhost reports whether a canonical host is one of the three spellings of this machine.
// A rule that names one of them names all.
func IsLocalhost(host string) bool {
	return host == "localhost" || host == "127.0.0.1" || host == "::1"
}
