package mcp

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	// keepAliveEvery keeps proxies from cutting the stream of a held call.
	keepAliveEvery = 15 * time.Second
	// writeWait bounds how long a client that does not read holds up its servers.
	writeWait = 30 * time.Second
)

// response is the answer to one HTTP request. It becomes a stream of events with the first of them.
type response struct {
	w http.ResponseWriter
	// elsewhere takes the notifications that this response cannot carry.
	elsewhere func(*message)
	canStream bool

	mu               sync.Mutex
	timer            *time.Timer
	streaming, ended bool
}

func newResponse(w http.ResponseWriter, r *http.Request, elsewhere func(*message)) *response {
	out := &response{w: w, elsewhere: elsewhere}
	out.canStream = r.Method == http.MethodGet || strings.Contains(strings.Join(r.Header["Accept"], ","), eventStream)
	out.mu.Lock()
	defer out.mu.Unlock()
	out.timer = time.AfterFunc(keepAliveEvery, out.keepAlive)
	return out
}

func (out *response) end() {
	out.mu.Lock()
	defer out.mu.Unlock()
	out.ended = true
	out.timer.Stop()
}

func (out *response) keepAlive() {
	out.mu.Lock()
	defer out.mu.Unlock()
	if out.canStream && !out.ended {
		out.write(true, []byte(":\n\n"))
		out.timer.Reset(keepAliveEvery)
	}
}

func (out *response) notify(m *message) {
	out.mu.Lock()
	defer out.mu.Unlock()
	if out.canStream && !out.ended {
		out.write(true, event(m.encode())...)
	} else {
		out.elsewhere(m)
	}
}

func (out *response) answer(status int, data []byte) {
	out.mu.Lock()
	defer out.mu.Unlock()
	out.ended = true
	if out.streaming || out.canStream && status == http.StatusOK {
		out.write(false, event(data)...)
	} else {
		writeJSON(out.w, status, data)
	}
}

// accepted ends a response that has no answer: to a notification, or to a cancelled request.
func (out *response) accepted(wasRequest bool) {
	out.mu.Lock()
	defer out.mu.Unlock()
	out.ended = true
	if wasRequest && out.canStream {
		out.write(false)
	} else if !out.streaming {
		out.w.WriteHeader(http.StatusAccepted)
	}
}

func event(data []byte) [][]byte {
	return [][]byte{[]byte("event: message\nretry: 1000\ndata: "), data, []byte("\n\n")}
}

// write ignores errors, since a broken connection also ends the request's context.
func (out *response) write(flush bool, pieces ...[]byte) {
	if !out.streaming {
		out.streaming = true
		header := out.w.Header()
		header.Set("Content-Type", eventStream)
		header.Set("Cache-Control", "no-store, no-transform")
		header.Set("X-Accel-Buffering", "no")
	}
	control := http.NewResponseController(out.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeWait))
	for _, piece := range pieces {
		_, _ = out.w.Write(piece)
	}
	if flush {
		_ = control.Flush()
	}
	_ = control.SetWriteDeadline(time.Time{})
}

func writeJSON(w http.ResponseWriter, status int, data []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(data)
}

// statusOf returns the HTTP status that goes with an answer.
func statusOf(f frame, answer *message, isStateless bool) int {
	if f.batch || !answer.failed() {
		return http.StatusOK
	}
	switch code := answer.code(); {
	case errors.Is(f.messages[0].unreadable, errTooLarge):
		return http.StatusRequestEntityTooLarge
	case isStateless && code == codeNoMethod:
		return http.StatusNotFound
	case f.messages[0].unreadable != nil, code == codeHeaderMismatch, code == codeBadVersion,
		isStateless && (code == codeInvalidParams || code == codeNoCapability || code == codeInvalidRequest):
		return http.StatusBadRequest
	}
	return http.StatusOK
}
