package serve

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// start serves h with or without the lane, and returns its address.
func start(tb testing.TB, h http.HandlerFunc, withLane bool) string {
	var l net.Listener = seating{must(net.Listen("tcp", "127.0.0.1:0")), new(crowd)}
	if withLane {
		l = newLane(context.Background(), l, h, slog.New(slog.DiscardHandler))
	}
	server := httpServer(h)
	go func() { _ = server.Serve(l) }()
	tb.Cleanup(func() { _ = server.Close() })
	return l.Addr().String()
}

// exchange sends raw bytes, with a pause after the first cut of them, and returns each answer's status, type and body.
func exchange(address string, stream []byte, cut int) (answers []string) {
	conn := must(net.Dial("tcp", address)).(*net.TCPConn)
	defer conn.Close()
	if must(conn.Write(stream[:cut])); cut > 0 {
		time.Sleep(time.Millisecond)
	}
	_, _ = conn.Write(stream[cut:]) // the start may have been refused
	_ = conn.CloseWrite()
	for in := bufio.NewReader(conn); ; {
		answer, err := http.ReadResponse(in, nil)
		if err != nil {
			return answers
		}
		body, _ := io.ReadAll(answer.Body)
		_ = answer.Body.Close()
		answers = append(answers, fmt.Sprintf("%d %s %t %s", answer.StatusCode, answer.Header["Content-Type"], answer.Close, body))
	}
}

const decideLine = "POST /v1/decide HTTP/1.1\r\nHost: h\r\n"

// The lane and net/http cut any stream into the same requests, however it arrives.
func FuzzLaneAgreesWithNetHTTP(f *testing.F) {
	const call = decideLine + "Authorization: Bearer t\r\nContent-Length: 2\r\n\r\n{}"
	for _, stream := range []string{
		call, call + call + call, call + "GET /healthz HTTP/1.1\r\nHost: h\r\n\r\n" + call,
		call + "\r\n" + call,
		decideLine + "Content-Length: 2\r\nConnection: close\r\n\r\n{}",
		decideLine + "Content-Length: 2\r\nExpect: 100-continue\r\n\r\n{}" + call,
		decideLine + "Transfer-Encoding: chunked\r\nContent-Length: 4\r\n\r\n2\r\n{}\r\n0\r\n\r\n" + call,
		decideLine + "Transfer-Encoding : chunked\r\nContent-Length: 2\r\n\r\n{}",
		decideLine + "Content-Length: 2\r\nContent-Length: 3\r\n\r\n{} ",
		decideLine + "Content-Length: 2\n\n{}" + call,
		decideLine + "Content-Length: 9\r\n\r\n{}",
		decideLine + "Host: again\r\nContent-Length: 2\r\n\r\n{}",
		"POST /v1/decide HTTP/1.1\r\nHost: a b\r\nContent-Length: 2\r\n\r\n{}",
		"POST /v1/decide HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}",
		call + decideLine + "Content-Length: 20000\r\n\r\n" + strings.Repeat("x", 20000) + call,
		decideLine + "Content-Length: 16300\r\n\r\n" + strings.Repeat("x", 16300) + call,
	} {
		for _, cut := range []int{0, len(decideLine), len(call) - 1, len(call) + 1} {
			f.Add([]byte(stream), uint16(cut))
		}
	}
	// A head that is like the one before it, but for its length, must be read as if it came alone.
	for _, headers := range []string{
		"Content-Length: #\r\n", "Content-Length: #\r\nAuthorization: Bearer #\r\n", "Content-Length: #\r\ncontent-length: 2\r\n",
		"content-length: 2\r\nContent-Length: #\r\n", "Content-Length: #\r\n \r\n", "Content-Length: #\r\n 1\r\n", "Content-Length: # \r\n",
		"Content-Length: #\nX: y\r\n", "X: a\r\n Content-Length: 7\r\nContent-Length: #\r\n", "Content-Length: #\r\nX: \x00\r\n",
		"Content-Length: #\r\nX: a\rb\r\n", "Content-Length: #\r\nTransfer-Encoding: identity\r\n", "Content-Length: #\r\n: x\r\n",
	} {
		for _, length := range []string{"3", "03", "0", "", "+3", "-3", "3, 3", "0x3", "9223372036854775807", "18446744073709551619"} {
			sized := func(n string) string { return decideLine + strings.ReplaceAll(headers, "#", n) + "\r\n" }
			f.Add([]byte(sized("2")+"{}"+sized(length)+"{} "+call), uint16(0))
		}
	}
	echo := func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/x-echo")
		w.WriteHeader(http.StatusAccepted)
		_, _ = fmt.Fprintf(w, "%s %q %q %q %q %v", r.Method, r.Host, r.URL.Path, r.Header, body, err != nil)
	}
	ours, theirs := start(f, echo, true), start(f, echo, false)
	f.Fuzz(func(t *testing.T, stream []byte, cut uint16) {
		if got, want := exchange(ours, stream, int(cut)%(len(stream)+1)), exchange(theirs, stream, 0); !slices.Equal(got, want) {
			t.Errorf("for %.200q\n got %.200q\nwant %.200q", stream, got, want)
		}
	})
}

func TestAWaitingCallHearsOfAHangUp(t *testing.T) {
	waiting, ended, release := make(chan bool), make(chan error), make(chan bool)
	address := start(t, func(w http.ResponseWriter, r *http.Request) {
		if _, ok := w.(laneWriter); !ok {
			t.Error("the call was not the lane's")
		}
		done := r.Context().Done()
		waiting <- true
		select {
		case <-done:
		case <-release:
		}
		ended <- r.Context().Err()
	}, true)
	conn := must(net.Dial("tcp", address))
	call := []byte(decideLine + "Content-Length: 2\r\n\r\n{}")
	must(conn.Write(call))
	<-waiting
	release <- true
	if err := <-ended; err != nil {
		t.Fatalf("a call that was answered: %v", err)
	}
	if answer := make([]byte, 1024); !bytes.HasPrefix(answer[:must(conn.Read(answer))], []byte("HTTP/1.1 200 OK")) {
		t.Fatalf("the answer was %q", answer)
	}
	must(conn.Write(call))
	<-waiting
	_ = conn.Close()
	if err := <-ended; err == nil {
		t.Error("the call outlasted its caller")
	}
}
