package pii

import (
	"cmp"
	"math/bits"
	"slices"
)

// hidden stands for a value of which nothing is kept, not even its length.
const hidden = "********"

// span is one value that was found, and what to show in its place.
type span struct {
	start, end int
	kind       kind
	own        *pattern // set in place of kind
	mask       string
}

// find returns the values in s, in any order. They may overlap.
func (m *Masker) find(s, key string) []span {
	spans, _ := m.scan(s, key)
	return spans
}

// scan is find that also returns where a value starts that more lines could continue, or len(s).
func (m *Masker) scan(s, key string) (spans []span, open int) {
	plain, shifts := fold(s)
	sc := scanner{s: plain, key: key, kinds: m.kinds}
	if m.kinds != 0 {
		sc.run()
	}
	for i := range m.patterns {
		sc.spans = m.patterns[i].find(sc.spans, plain)
	}
	if open = len(s); sc.reach == len(plain) {
		open = shifts.origin(sc.joined)
	}
	if shifts == nil {
		return sc.spans, open
	}
	for i := range sc.spans {
		v := &sc.spans[i]
		v.start, v.end = shifts.origin(v.start), shifts.origin(v.end)
	}
	for i := range m.patterns { // a pattern may spell out what folding replaces
		sc.spans = m.patterns[i].find(sc.spans, s)
	}
	return sc.spans, open
}

// refusal returns the error for the first span that is blocked.
func (m *Masker) refusal(spans []span) error {
	for _, v := range spans {
		switch {
		case v.own != nil && v.own.blocked:
			return &BlockedError{v.own.name}
		case v.kind&m.blocked != 0:
			return &BlockedError{kindNames[bits.TrailingZeros16(uint16(v.kind))]}
		}
	}
	return nil
}

// merge sorts spans and joins those that overlap. A joined span keeps no part that one of them hides.
func merge(spans []span) []span {
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	out := spans[:0]
	for _, v := range spans {
		if len(out) == 0 || v.start >= out[len(out)-1].end {
			out = append(out, v)
			continue
		}
		last := &out[len(out)-1]
		if v.end > last.end || v.own != nil && last.own == nil {
			last.end, last.mask = max(last.end, v.end), hidden
		}
	}
	return out
}

// keepEnds stars the letters and digits of s, but for the first head and the last tail of them.
func keepEnds(s string, head, tail int) string {
	out, total := []byte(s), 0
	for _, c := range out {
		if is(c, alnum) {
			total++
		}
	}
	n := 0
	for i, c := range out {
		if is(c, alnum) {
			if n++; n > head && n <= total-tail {
				out[i] = '*'
			}
		}
	}
	return string(out)
}
