package serve

import (
	"bufio"
	"bytes"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// laneRequests are the first lines of the calls that a door makes. Each has one short answer.
var laneRequests = [...]string{
	"POST /v1/decide HTTP/1.1\r\n", "POST /v1/results HTTP/1.1\r\n", "POST /v1/sessions HTTP/1.1\r\n",
}

const lengthHeader = "Content-Length"

// laneHeads reads a connection's request heads with net/http's parser. A client's head mostly
// differs from its last of that route only in the length, and then it is not parsed again.
type laneHeads [len(laneRequests)]struct {
	// before and after are the head's bytes on each side of the length's digits.
	before, after []byte
	request       *http.Request
}

// read returns the request that arrived starts with and the size of its head, or nil if it is not
// for the lane. The request is good until the next read.
func (h *laneHeads) read(arrived []byte) (*http.Request, int) {
	end := bytes.Index(arrived, []byte("\r\n\r\n"))
	for i, line := range laneRequests {
		if end < 0 || len(arrived) < len(line) || string(arrived[:len(line)]) != line {
			continue
		}
		head, last := arrived[:end+len("\r\n\r\n")], &h[i]
		before, rest, _ := bytes.Cut(head, []byte("\r\n"+lengthHeader+": "))
		after := bytes.TrimLeft(rest, "0123456789")
		digits := string(rest[:len(rest)-len(after)])
		length, err := strconv.ParseInt(digits, 10, 64)
		if err == nil && length > 0 && last.request != nil && bytes.Equal(before, last.before) && bytes.Equal(after, last.after) {
			last.request.ContentLength, last.request.Header[lengthHeader][0] = length, digits
			return last.request, len(head)
		}
		r := parseHead(head)
		// Those digits are the length only if the head names a length nowhere else, and the parser read no more.
		if r != nil && bytes.Count(bytes.ToLower(head), []byte("content-length")) == 1 && r.Header.Get(lengthHeader) == digits {
			last.before, last.after, last.request = bytes.Clone(before), bytes.Clone(after), r
		}
		return r, len(head)
	}
	return nil, 0
}

// parseHead returns nil unless the request's length is beyond doubt, and it asks for nothing but an answer.
func parseHead(head []byte) *http.Request {
	in := bufio.NewReaderSize(bytes.NewReader(head), len(head))
	r, malformed := http.ReadRequest(in)
	if malformed != nil || in.Buffered() > 0 {
		return nil
	}
	for name := range r.Header {
		if name == "Expect" || name == "Upgrade" || strings.Contains(name, " ") {
			return nil
		}
	}
	if r.Host == "" || !httpguts.ValidHostHeader(r.Host) || r.Close || r.TransferEncoding != nil || r.ContentLength <= 0 {
		return nil
	}
	return r
}
