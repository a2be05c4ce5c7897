package egress

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
)

// replacement is a spelling of a secret and what stands for it. Both have one length, so that
// Content-Length and the frames of WebSocket and gRPC stay true.
type replacement struct {
	real, fake []byte
	// public is how many of their first bytes are the same.
	public int
}

func newReplacement(secret, placeholder string) replacement {
	r := replacement{real: []byte(secret), fake: []byte(strings.Repeat(placeholder, len(secret)/len(placeholder)+1)[:len(secret)])}
	for r.public < len(secret) && r.real[r.public] == r.fake[r.public] {
		r.public++
	}
	return r
}

// scrub replaces secrets in place.
func scrub(text []byte, all []replacement) []byte {
	for _, r := range all {
		for rest := text; ; {
			at := bytes.Index(rest, r.real)
			if at < 0 {
				break
			}
			rest = rest[at+copy(rest[at:], r.fake):]
		}
	}
	return text
}

func scrubHeader(header http.Header, all []replacement) {
	for name, values := range header {
		for i, value := range values {
			if len(value) >= minEcho {
				values[i] = string(scrub([]byte(value), all))
			}
		}
		for _, r := range all { // a name has lost its letter case
			if len(name) >= len(r.real) && strings.Contains(strings.ToLower(name), strings.ToLower(string(r.real))) {
				delete(header, name)
			}
		}
	}
}

// scrubber replaces secrets in a stream. It holds back only an end that may be a secret's start.
type scrubber struct {
	from io.Reader
	all  []replacement
	// slack is how many bytes of a secret's start may go on all the same. A message that ends in
	// a secret's first letter by chance must not wait for the next message.
	slack int

	text  []byte
	sent  int // text[:sent] has gone on, and is kept to find a secret that starts in it
	ready int // text[sent:ready] may go on
	keep  int // text[keep:] may be a secret's start
	err   error
}

func newScrubber(from io.Reader, all []replacement, messages bool) *scrubber {
	s := &scrubber{from: from, all: all}
	if messages {
		s.slack = 3
	}
	return s
}

func (s *scrubber) Read(p []byte) (int, error) {
	for s.sent == s.ready && s.err == nil && len(p) > 0 {
		s.fill(p)
	}
	n := copy(p, s.text[s.sent:s.ready])
	if s.sent += n; s.sent < s.ready {
		return n, nil
	}
	return n, s.err
}

func (s *scrubber) fill(scratch []byte) {
	var n int
	n, s.err = s.from.Read(scratch)
	s.text, s.sent = append(slices.Delete(s.text, 0, s.keep), scratch[:n]...), s.sent-s.keep
	s.keep, s.ready = len(s.text), len(s.text)
	for i, r := range s.all {
		// A spelling may hold a later one, which must not be replaced while the first is unfinished.
		if scrub(s.text[:s.ready], s.all[i:i+1]); s.err == io.EOF { //nolint:errorlint // a reader's end is never wrapped
			continue
		}
		for _, end := range [...]int{s.ready, len(s.text)} {
			if n := overlap(s.text[:end], r.real); n > 0 {
				s.keep = min(s.keep, end-n)
				if n > r.public+s.slack {
					s.ready = min(s.ready, max(end-n, s.sent))
				}
			}
		}
	}
}

// overlap returns the length of the longest end of text that starts secret.
func overlap(text, secret []byte) int {
	for n := min(len(text), len(secret)-1); n > 0; n-- {
		if end := text[len(text)-n:]; end[0] == secret[0] && bytes.HasPrefix(secret, end) {
			return n
		}
	}
	return 0
}
