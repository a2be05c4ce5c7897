package egress

import (
	"bytes"
	"encoding/binary"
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

	sieve *sieve // made once bytes come in bulk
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
	if s.sieve == nil && n > 4<<10 {
		s.sieve = newSieve(s.all)
	}
	clean := s.sieve != nil && !s.sieve.catches(s.text)
	for i, r := range s.all {
		if !clean { // a spelling may hold a later one, which must not be replaced while the first is unfinished
			scrub(s.text[:s.ready], s.all[i:i+1])
		}
		if s.err == io.EOF { //nolint:errorlint // a reader's end is never wrapped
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

// sieve looks for all spellings in one pass that skips most bytes. Wherever a spelling stands, one
// of its first stride positions is a multiple of stride, and the four bytes there are in the table.
type sieve struct {
	all    []replacement
	stride int
	table  [1 << 16 / 8]byte
}

func newSieve(all []replacement) *sieve {
	s := &sieve{all: all, stride: 64}
	for _, r := range all { // none is shorter than one group of Base64
		s.stride = min(s.stride, len(r.real)-3)
	}
	for _, r := range all {
		for i := range s.stride {
			bit := hashFour(r.real[i:])
			s.table[bit/8] |= 1 << (bit % 8)
		}
	}
	return s
}

func hashFour(text []byte) uint16 { return uint16(binary.LittleEndian.Uint32(text) * 0x9E3779B1 >> 16) }

// catches reports whether text holds a spelling.
func (s *sieve) catches(text []byte) bool {
	for i := 0; i+4 <= len(text); i += s.stride {
		if bit := hashFour(text[i:]); s.table[bit/8]&(1<<(bit%8)) == 0 {
			continue
		}
		for _, r := range s.all {
			if bytes.Contains(text[max(i-s.stride, 0):min(i+len(r.real), len(text))], r.real) {
				return true
			}
		}
	}
	return false
}
