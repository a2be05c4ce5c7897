// Command webclient times HTTPS requests for the network benchmarks, which run one copy in each
// sandbox and one outside. For each line "COUNT URL" it makes that many requests, and prints the
// median nanoseconds that one took.
package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"
)

var (
	fresh    = flag.Bool("fresh", false, "connect anew for each request")
	post     = flag.String("post", "", "post this JSON, and time the first byte of the answer")
	upload   = flag.Int("upload", 0, "post this many MiB")
	echo     = flag.Bool("echo", false, "upgrade to WebSocket, and time a message and its echo")
	parallel = flag.Int("parallel", 1, "make this many requests at once")
	proxied  = flag.Bool("proxied", false, "use $HTTPS_PROXY, even for loopback")
)

func main() {
	flag.Parse()
	roots := x509.NewCertPool()
	for _, file := range []string{os.Getenv("SSL_CERT_FILE"), "site.pem"} {
		text, _ := os.ReadFile(file)
		roots.AppendCertsFromPEM(text)
	}
	transport := &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13},
		DisableKeepAlives: *fresh, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: *parallel,
	}
	if *proxied {
		transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(os.Getenv("HTTPS_PROXY")) }
	}
	body := []byte(*post)
	if *upload > 0 {
		body = make([]byte, *upload<<20)
	}
	for {
		var count int
		var target string
		if _, err := fmt.Scan(&count, &target); err != nil {
			return
		}
		times := make([]time.Duration, count**parallel)
		var callers sync.WaitGroup
		for own := range slices.Chunk(times, count) {
			callers.Go(func() {
				c := caller{transport, target, body, make([]byte, 256<<10 / *parallel)}
				if *echo {
					c.converse(own)
				} else {
					c.fetch(own)
				}
			})
		}
		callers.Wait()
		slices.Sort(times)
		fmt.Println(int64(times[len(times)/2]))
	}
}

type caller struct {
	transport    *http.Transport
	target       string
	body, buffer []byte
}

func (c caller) send(want int, header http.Header) io.ReadCloser {
	method := http.MethodGet
	if len(c.body) > 0 {
		method, header["Content-Type"] = http.MethodPost, []string{"application/json"}
	}
	if key := os.Getenv("BENCH_KEY"); key != "" {
		header.Set("Authorization", "Bearer "+key)
	}
	request, err := http.NewRequest(method, c.target, bytes.NewReader(c.body))
	check(err)
	request.Header = header
	response, err := c.transport.RoundTrip(request)
	check(err)
	if response.StatusCode != want {
		text, _ := io.ReadAll(response.Body)
		log.Fatalf("%s: %s", response.Status, text)
	}
	return response.Body
}

func (c caller) fetch(times []time.Duration) {
	for i := range times {
		start := time.Now()
		body := c.send(http.StatusOK, http.Header{})
		_, err := body.Read(c.buffer)
		times[i] = time.Since(start)
		for err == nil {
			_, err = body.Read(c.buffer)
		}
		if _ = body.Close(); err != io.EOF {
			log.Fatal(err)
		}
		if *post == "" {
			times[i] = time.Since(start)
		}
	}
}

func (c caller) converse(times []time.Duration) {
	socket := c.send(http.StatusSwitchingProtocols, http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}})
	defer func() { _ = socket.Close() }()
	message := append([]byte{0x82, 0x80 | 100}, make([]byte, 104)...) // one masked frame
	for i := range times {
		start := time.Now()
		_, err := socket.(io.Writer).Write(message)
		check(err)
		_, err = io.ReadFull(socket, message)
		check(err)
		times[i] = time.Since(start)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
