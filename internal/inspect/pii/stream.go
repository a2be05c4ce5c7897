package pii

import (
	"io"
	"slices"
	"strings"
)

const (
	// window is the most that a Writer holds.
	window = 8 * maxValue
	// lookBack is how much of a long line is kept after it was written, for its keywords.
	lookBack = 256
)

// Writer masks a stream in constant memory, however it is cut into writes.
type Writer struct {
	m    *Masker
	to   io.Writer
	held []byte
	done int // held[:done] has been written
	out  []byte
	at   place
	err  error
}

// Writer returns a writer that masks what it passes to w. It releases a line when the line ends,
// and the rest on Close. After a *BlockedError nothing more is written.
func (m *Masker) Writer(w io.Writer) *Writer { return &Writer{m: m, to: w} }

func (w *Writer) Write(p []byte) (int, error) {
	if w.m == nil {
		return w.to.Write(p)
	}
	n := 0
	for n < len(p) && w.err == nil {
		part := p[n:min(len(p), n+window-len(w.held))]
		w.held = append(w.held, part...)
		n += len(part)
		cut := 0
		if strings.Contains(view(part), "\n") {
			cut = wholeLines(view(w.held))
		}
		switch {
		case cut > w.done:
			w.release(cut, cut)
		case len(w.held) == window:
			w.release(window-maxValue, window)
		}
	}
	return n, w.err
}

// Close writes what is held back. It does not close the underlying writer.
func (w *Writer) Close() error {
	if w.err == nil && len(w.held) > w.done {
		w.release(len(w.held), len(w.held))
	}
	return w.err
}

// wholeLines returns the size of the whole lines in s, short of a private key that is still open.
func wholeLines(s string) int {
	cut := strings.LastIndexByte(s, '\n') + 1
	for from := max(cut-maxValue, 0); ; {
		n := strings.Index(s[from:cut], keyBegins)
		if n < 0 {
			return cut
		}
		from += n + len(keyBegins)
		line, _, _ := strings.Cut(s[from:cut], "\n")
		if strings.Contains(line, "PRIVATE KEY") && !strings.Contains(s[from:cut], keyEnds) {
			return wholeLines(s[:from])
		}
	}
}

// release scans held[:seen] and writes up to cut, or to the end of a value that crosses it.
func (w *Writer) release(cut, seen int) {
	s := view(w.held[:seen])
	spans := slices.DeleteFunc(w.m.find(s, ""), func(v span) bool { return v.end <= w.done || v.start >= cut })
	if w.err = w.m.refusal(spans); w.err != nil {
		return
	}
	spans, keep := merge(spans), 0
	if cut < seen {
		if keep = lookBack; len(spans) > 0 {
			cut = max(cut, spans[len(spans)-1].end)
		}
	}
	w.out = w.at.render(w.out[:0], s[:cut], w.done, spans)
	_, w.err = w.to.Write(w.out)
	w.held, w.done = w.held[:copy(w.held, w.held[cut-keep:])], keep
}
