package egress

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/lidgate/lidgate/internal/action"
)

// hostProxy reads the host's proxy variables in the order that curl does.
func hostProxy(getenv func(string) string) func(*url.URL) (*url.URL, error) {
	first := func(names ...string) string {
		for _, name := range names {
			if value := getenv(name); value != "" {
				return value
			}
		}
		return ""
	}
	return (&httpproxy.Config{
		HTTPSProxy: first("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
		HTTPProxy:  first("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"),
		NoProxy:    first("no_proxy", "NO_PROXY"),
	}).ProxyFunc()
}

// parentOf returns the host's proxy for s, or nil.
func (d *dialer) parentOf(s server) (*url.URL, error) {
	if _, fixed := d.hosts[s.host]; fixed {
		return nil, nil
	}
	target := &url.URL{Scheme: "https", Host: s.String()}
	if s.plain {
		target.Scheme = "http"
	}
	return d.parent(target)
}

// wantsRequests reports whether s is a plain web server behind the host's proxy.
func (d *dialer) wantsRequests(s server) bool {
	if s.plain = true; s.port != 80 {
		return false
	}
	parent, _ := d.parentOf(s)
	return parent != nil
}

// dialThrough reaches s through the host's own proxy. Its errors never hold the proxy's password.
func (d *dialer) dialThrough(ctx context.Context, parent *url.URL, s server) (net.Conn, error) {
	if parent.Scheme == "socks5" || parent.Scheme == "socks5h" {
		socks, err := proxy.FromURL(parent, proxy.Direct)
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", s.String())
	}
	at, err := action.ParseURL(parent.Scheme + "://" + parent.Host)
	if err != nil {
		return nil, fmt.Errorf("the host's proxy: %w", err)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", action.JoinAddress(at.Host, at.Port))
	if err == nil && at.Scheme == "https" {
		conn, err = d.secure(ctx, asStream(conn), at.Host)
	}
	if err != nil {
		return nil, fmt.Errorf("the host's proxy: %w", err)
	}
	if s.wholeURL {
		via := asStream(conn)
		via.parent = parent
		return via, nil
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: s.String()}, Host: s.String(), Header: http.Header{}}
	authorize(request, parent)
	in := bufio.NewReader(conn)
	if err = request.Write(conn); err == nil {
		var response *http.Response
		if response, err = http.ReadResponse(in, request); err == nil && response.StatusCode/100 != 2 { //nolint:bodyclose // its body is the tunnel
			err = fmt.Errorf("it answered %d", response.StatusCode)
		}
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("the host's proxy: %w", err)
	}
	return withBuffered(conn, in), nil
}

func authorize(r *http.Request, parent *url.URL) {
	if user := parent.User; user != nil {
		password, _ := user.Password()
		r.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
}
