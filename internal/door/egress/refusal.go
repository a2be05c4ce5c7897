package egress

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

// problem is where the SDKs of most APIs look for the words of an error.
type problem struct {
	Type    string `json:"type"`
	Message string `json:"message"`
}

// messageHeader holds the words of the proxy's own answers, for clients that show no body.
const messageHeader = "Lidgate-Message"

// refusing answers with a verdict.
func refusing(v action.Verdict) func(*http.Request) *http.Response {
	v.Route, v.Needs, v.Args = nil, nil, nil
	if v.Verdict != action.Ask {
		v.Verdict = action.Deny
	}
	return func(r *http.Request) *http.Response {
		message, status := v.Refusal(action.ProveCommand), http.StatusForbidden
		if v.RetryAfter > 0 {
			status = http.StatusTooManyRequests
		}
		response := ownResponse(r, status, message, struct {
			action.Verdict
			Error problem `json:"error"`
		}{v, problem{"lidgate_refusal", message}})
		if v.RetryAfter > 0 {
			response.Header.Set("Retry-After", strconv.Itoa(v.RetryAfter))
		}
		return response
	}
}

// failing answers with an error that is no verdict.
func failing(status int, message string) func(*http.Request) *http.Response {
	return func(r *http.Request) *http.Response {
		return ownResponse(r, status, message, map[string]problem{"error": {"lidgate_error", message}})
	}
}

func ownResponse(r *http.Request, status int, message string, value any) *http.Response {
	body, _ := action.Encode(value) // strings and numbers only
	body = append(body, '\n')
	line := action.Printable(action.Clip(strings.ReplaceAll(message, "\n", " "), 2000))
	header := http.Header{"Content-Type": {"application/json"}, "Cache-Control": {"no-store"}, messageHeader: {line}}
	switch {
	case isGRPC(r) && r.ProtoMajor == 2:
		code := "14" // unavailable
		switch status {
		case http.StatusForbidden:
			code = "7"
		case http.StatusTooManyRequests:
			code = "8"
		}
		header.Set("Content-Type", "application/grpc")
		header.Set("Grpc-Status", code)
		header.Set("Grpc-Message", url.PathEscape(line))
		body = nil
	case strings.HasPrefix(r.UserAgent(), "git/"): // git shows only plain text
		header.Set("Content-Type", "text/plain; charset=utf-8")
	}
	return fixedResponse(status, header, body)
}

func fixedResponse(status int, header http.Header, body []byte) *http.Response {
	header.Set("Content-Length", strconv.Itoa(len(body)))
	return &http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Header: header,
		ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}
}

func isGRPC(r *http.Request) bool {
	kind := r.Header.Get("Content-Type")
	return kind == "application/grpc" || strings.HasPrefix(kind, "application/grpc+")
}

// writeLast sends an HTTP/1 response after which the connection closes.
func writeLast(client net.Conn, response *http.Response) {
	var whole bytes.Buffer
	response.Close = true
	_ = response.Write(&whole)
	_ = client.SetWriteDeadline(time.Now().Add(headTimeout))
	_, _ = client.Write(whole.Bytes())
	linger(client)
}

// linger lets the client read our last words: closing with bytes unread would reset them away.
func linger(client net.Conn) {
	_ = closeWrite(client)
	_ = client.SetReadDeadline(time.Now().Add(refusedSilence))
	_, _ = io.Copy(io.Discard, client)
}

// refuseOther gives an ssh or PostgreSQL client the words of an answer. Others are just closed.
func refuseOther(client *stream, answer func(*http.Request) *http.Response) {
	message := answer(&http.Request{}).Header.Get(messageHeader) //nolint:bodyclose // it is in memory
	_ = client.SetDeadline(time.Now().Add(headTimeout))
	if bytes.HasPrefix(client.pending, []byte("SSH-")) {
		_, _ = client.Write(sshDisconnect(message))
	} else if startsPostgres(client) {
		fields := "SFATAL\x00VFATAL\x00C28000\x00M" + message + "\x00\x00"
		_, _ = client.Write(append(binary.BigEndian.AppendUint32([]byte("E"), uint32(4+len(fields))), fields...))
	}
	linger(client)
}

func sshDisconnect(message string) []byte {
	payload := binary.BigEndian.AppendUint32([]byte{1, 0, 0, 0, 1}, uint32(len(message))) // host not allowed
	payload = append(append(payload, message...), 0, 0, 0, 0)
	padding := 16 - (5+len(payload))%8
	packet := binary.BigEndian.AppendUint32([]byte("SSH-2.0-Lidgate\r\n"), uint32(1+len(payload)+padding))
	return append(append(append(packet, byte(padding)), payload...), make([]byte, padding)...)
}

// startsPostgres declines PostgreSQL's requests for encryption, and reports whether its start-up
// message follows.
func startsPostgres(client *stream) bool {
	for range 2 {
		if len(client.pending) != 8 || !bytes.HasPrefix(client.pending, []byte("\x00\x00\x00\x08\x04\xd2\x16")) {
			break
		}
		client.pending = nil
		if _, err := client.Write([]byte("N")); err != nil || client.peek(8) != nil {
			return false
		}
	}
	first := client.pending
	return len(first) > 8 && int(binary.BigEndian.Uint32(first)) == len(first) && binary.BigEndian.Uint16(first[4:]) == 3
}
