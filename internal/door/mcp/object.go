package mcp

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/lidgate/lidgate/internal/action"
)

// maxMembers bounds the objects that the protocol itself defines. Arguments are not among them.
const maxMembers = 1024

// object is one level of a JSON object. Its values keep their bytes, so what the gateway does not
// know is relayed unchanged. Names are unique and looked up whatever their letter case: the gateway
// sees every member that the most lenient peer would.
type object []member

type member struct {
	name  string
	value []byte
}

// parseObject reads an object in valid JSON. No text, and null, give an empty one.
func parseObject(data []byte) (object, error) {
	o, _, err := parseObjectAndDepth(data)
	return o, err
}

func parseObjectAndDepth(data []byte) (object, int, error) {
	if absent(data) {
		return nil, 0, nil
	}
	o, isName := make(object, 0, 4), false
	depth, err := split(data, '{', func(value []byte) error {
		if isName = !isName; !isName {
			o[len(o)-1].value = value
			return nil
		}
		name := unquote(value)
		if o.index(name) >= 0 {
			return fmt.Errorf("the key %q is there twice, letter case aside", action.Clip(name, 80))
		}
		if len(o) == maxMembers {
			return fmt.Errorf("an object has more than %d keys", maxMembers)
		}
		o = append(o, member{name: name})
		return nil
	})
	if err != nil {
		return nil, depth, err
	}
	return o, depth, nil
}

// parseList reads a list in valid JSON. No text, and null, give an empty one.
func parseList(data []byte) (items [][]byte, err error) {
	if absent(data) {
		return nil, nil
	}
	_, err = split(data, '[', func(value []byte) error {
		items = append(items, value)
		return nil
	})
	return items, err
}

func absent(value []byte) bool { return len(value) == 0 || string(value) == "null" }

func (o object) index(name string) int {
	return slices.IndexFunc(o, func(m member) bool { return strings.EqualFold(m.name, name) })
}

func (o object) get(name string) []byte {
	if i := o.index(name); i >= 0 {
		return o[i].value
	}
	return nil
}

func (o object) has(name string) bool { return !absent(o.get(name)) }

func (o object) text(name string) string { return unquote(o.get(name)) }

// child returns the named object, which is empty if the value is anything else.
func (o object) child(name string) object {
	child, _ := parseObject(o.get(name))
	return child
}

// list returns the named list, or as much of it as can be read.
func (o object) list(name string) [][]byte {
	items, _ := parseList(o.get(name))
	return items
}

// with returns a copy of o in which name has the value.
func (o object) with(name string, value []byte) object {
	o = append(make(object, 0, len(o)+1), o...)
	if i := o.index(name); i >= 0 {
		o[i] = member{name, value}
		return o
	}
	return append(o, member{name, value})
}

// without returns a copy of o that lacks the names.
func (o object) without(names ...string) object {
	return slices.DeleteFunc(slices.Clone(o), func(m member) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(m.name, name) })
	})
}

// only returns the named members, spelt as given.
func (o object) only(names ...string) (kept object) {
	for _, name := range names {
		if value := o.get(name); value != nil {
			kept = append(kept, member{name, value})
		}
	}
	return kept
}

// size is about the length of o's text.
func (o object) size() int {
	size := 2
	for _, m := range o {
		size += len(m.name) + len(m.value) + 4
	}
	return size
}

func (o object) encode() []byte {
	return o.appendTo(make([]byte, 0, o.size()))
}

func (o object) appendTo(out []byte) []byte {
	out = append(out, '{')
	for i, m := range o {
		if i > 0 {
			out = append(out, ',')
		}
		out, _ = jsontext.AppendQuote(out, m.name)
		out = append(append(out, ':'), m.value...)
	}
	return append(out, '}')
}

func encodeList(items [][]byte) []byte {
	pieces, comma := append(make([][]byte, 0, 2*len(items)+2), []byte("[")), []byte(",")
	for i, item := range items {
		pieces = append(pieces, comma[:min(i, 1)], item)
	}
	return bytes.Join(append(pieces, []byte("]")), nil)
}

// quote and unquote replace invalid Unicode with U+FFFD.
func quote(s string) []byte {
	out, _ := jsontext.AppendQuote(make([]byte, 0, len(s)+2), s)
	return out
}

// unquote returns "" for a value that is not a string.
func unquote(value []byte) string {
	if len(value) == 0 || value[0] != '"' {
		return ""
	}
	var small [64]byte
	out, _ := jsontext.AppendUnquote(small[:0], value)
	return string(out)
}

// encode is for values that always have a JSON form.
func encode(v any) []byte {
	out, _ := action.Encode(v)
	return out
}
