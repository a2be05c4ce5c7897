// Command webclient times HTTPS requests for the network benchmarks, which run one copy inside the
// sandbox and one outside. For each line "COUNT URL" it makes that many requests, and prints the
// median nanoseconds to the first byte of the body and to its end.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
)

func main() {
	fresh, body := flag.Bool("fresh", false, "connect anew for each request"), flag.String("post", "", "post this JSON")
	flag.Parse()
	roots := x509.NewCertPool()
	text, _ := os.ReadFile(os.Getenv("SSL_CERT_FILE"))
	roots.AppendCertsFromPEM(text)
	client := &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13}, DisableKeepAlives: *fresh, ForceAttemptHTTP2: true,
	}}
	for {
		var count int
		var url string
		if _, err := fmt.Scan(&count, &url); err != nil {
			return
		}
		firsts, ends := make([]time.Duration, count), make([]time.Duration, count)
		for i := range count {
			firsts[i], ends[i] = fetch(client, url, *body)
		}
		slices.Sort(firsts)
		slices.Sort(ends)
		fmt.Println(int64(firsts[count/2]), int64(ends[count/2]))
	}
}

var buffer = make([]byte, 256<<10)

func fetch(client *http.Client, url, body string) (first, end time.Duration) {
	request, _ := http.NewRequest(http.MethodGet, url, nil)
	if body != "" {
		request, _ = http.NewRequest(http.MethodPost, url, strings.NewReader(body))
		request.Header.Set("Content-Type", "application/json")
	}
	start := time.Now()
	response, err := client.Do(request)
	if err != nil {
		log.Fatal(err)
	}
	n, err := response.Body.Read(buffer)
	if first = time.Since(start); response.StatusCode != http.StatusOK {
		log.Fatalf("%s: %s", response.Status, buffer[:n])
	}
	for err == nil {
		_, err = response.Body.Read(buffer)
	}
	if _ = response.Body.Close(); err != io.EOF { //nolint:errorlint // a reader's end is never wrapped
		log.Fatal(err)
	}
	return first, time.Since(start)
}
