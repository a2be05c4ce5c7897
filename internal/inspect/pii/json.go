package pii

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// maxNesting is how deep JSON inside strings is read as JSON. Below that it is masked as text.
const maxNesting = 8

// JSON masks every built-in kind in data. What is not JSON comes back as a masked JSON string.
func JSON(data []byte) []byte {
	masked, err := all.JSON(data)
	if err != nil {
		return quote(Text(string(data)))
	}
	return masked
}

// JSON masks the strings, keys and numbers of one JSON value, and JSON inside its strings. A masked
// number becomes a string, and all else keeps its bytes. Clean or empty data is returned itself.
// The error is a *BlockedError, or says that data is not JSON.
func (m *Masker) JSON(data []byte) ([]byte, error) {
	if m == nil || len(data) == 0 {
		return data, nil
	}
	return m.json(data, 0)
}

var errNotJSON = errors.New("the output cannot be masked, as it is not valid JSON")

// walk is one pass over a JSON value.
type walk struct {
	dec    jsontext.Decoder
	source bytes.Buffer
	edit
}

type edit struct {
	m       *Masker
	nesting int
	data    []byte
	out     []byte // data[:done], masked; nil until something changes
	done    int
	latest  string            // the scalar that was read last
	keys    map[string]string // the original of each masked key
}

var walks = sync.Pool{New: func() any { return new(walk) }}

func (m *Masker) json(data []byte, nesting int) ([]byte, error) {
	w := walks.Get().(*walk)
	defer func() {
		w.edit, w.source = edit{}, bytes.Buffer{}
		walks.Put(w)
	}()
	w.edit, w.source = edit{m: m, nesting: nesting, data: data}, *bytes.NewBuffer(data)
	w.dec.Reset(&w.source, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err := w.value("", 0); err != nil {
		return nil, err
	}
	if _, err := w.dec.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errNotJSON
	}
	if w.out == nil {
		return data, nil
	}
	return append(w.out, data[w.done:]...), nil
}

// value masks the next value, which stands under key. named is the kind that the key names.
func (w *walk) value(key string, named kind) error {
	opening := w.dec.PeekKind()
	if opening != '{' && opening != '[' {
		return w.scalar(key, named)
	}
	if _, err := w.dec.ReadToken(); err != nil {
		return errNotJSON
	}
	// What a member called "value" holds is said by the key above it, or by a "name" beside it.
	about := key
	for closing := opening + 2; w.dec.PeekKind() != closing; {
		key, named := key, named
		if opening == '{' {
			var err error
			if key, named, err = w.member(named); err != nil {
				return err
			}
			if strings.EqualFold(key, "value") || strings.EqualFold(key, "number") {
				key, named = about, cmp.Or(named, keyKind(about)&w.m.kinds)
			}
		}
		w.latest = ""
		if err := w.value(key, named); err != nil {
			return err
		}
		if opening == '{' && (strings.EqualFold(key, "name") || strings.EqualFold(key, "key")) && keyKind(w.latest) != 0 {
			about = w.latest
		}
	}
	if _, err := w.dec.ReadToken(); err != nil {
		return errNotJSON
	}
	return nil
}

// member masks the next key and returns it, with the kind that it names. A password that is an
// object passes its kind on to members such as "value", but not to those of a schema.
func (w *walk) member(outer kind) (string, kind, error) {
	key, start, end, err := w.read()
	if err != nil {
		return "", 0, err
	}
	masked, err := w.m.text(key, "")
	if masked != key && err == nil {
		w.replace(start, end, w.distinct(masked, key))
	}
	named := keyKind(key) & w.m.kinds
	if named == 0 && outer == password && !describes(key) {
		named = outer
	}
	return key, named, err
}

// distinct keeps two keys that mask alike from becoming duplicates.
func (w *walk) distinct(masked, key string) string {
	if w.keys == nil {
		w.keys = map[string]string{}
	}
	name := masked
	if first, seen := w.keys[strings.ToLower(masked)]; seen && first != key {
		name = fmt.Sprintf("%s (%d)", masked, len(w.keys)+1)
	}
	w.keys[strings.ToLower(name)] = key
	return name
}

// read returns the text of the next string, number or literal, and where it stands.
func (w *walk) read() (text string, start, end int, err error) {
	raw, err := w.dec.ReadValue()
	if err != nil {
		return "", 0, 0, errNotJSON
	}
	end = int(w.dec.InputOffset())
	start = end - len(raw)
	raw = w.data[start:end]
	switch {
	case raw[0] != '"':
	case bytes.IndexByte(raw, '\\') < 0:
		raw = raw[1 : len(raw)-1]
	default:
		raw, _ = jsontext.AppendUnquote(nil, raw) // its only error is bad Unicode, which it replaces
	}
	return view(raw), start, end, nil
}

func (w *walk) scalar(key string, named kind) error {
	text, start, end, err := w.read()
	if err != nil || is(w.data[start], letter) {
		return err
	}
	w.latest = text
	masked, err := w.mask(text, key)
	if err == nil && named != 0 && holds(named, key, text) {
		masked, err = hidden, w.m.refusal([]span{{kind: named}})
	}
	if err == nil && masked != text {
		w.replace(start, end, masked)
	}
	return err
}

func (w *walk) mask(text, key string) (string, error) {
	if inner := strings.TrimSpace(text); len(inner) > 2 && w.nesting < maxNesting &&
		(inner[0] == '{' || inner[0] == '[') && inner[len(inner)-1] == inner[0]+2 {
		masked, err := w.m.json([]byte(text), w.nesting+1)
		if !errors.Is(err, errNotJSON) {
			return view(masked), err
		}
	}
	return w.m.text(text, key)
}

func (w *walk) replace(start, end int, text string) {
	if w.out == nil {
		w.out = make([]byte, 0, len(w.data)+16)
	}
	w.out = append(append(w.out, w.data[w.done:start]...), quote(text)...)
	w.done = end
}

func quote(text string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, text) // its only error is bad Unicode, which it replaces
	return quoted
}

// view reads b as a string without a copy. b must not change while the string is in use.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
