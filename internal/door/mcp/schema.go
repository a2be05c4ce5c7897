package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"github.com/lidgate/lidgate/internal/action"
)

// schema is what the gateway needs of a tool's input schema.
type schema struct {
	arguments []*shape
	// mirrored maps a header to the path of the argument that it mirrors.
	mirrored map[string][]string
}

// shape is the part of a schema that describes one value.
type shape struct {
	properties map[string]*shape
	// spellings maps each property's folded name to the way that the tool spells it.
	spellings map[string]string
	items     *shape
	// also holds what it refers to and combines.
	also []*shape
}

// maxShapes bounds the alternatives that one value is held to.
const maxShapes = 256

func readSchema(text []byte) *schema {
	var root any
	_ = json.Unmarshal(text, &root) // a tool need have none
	s := &schema{mirrored: map[string][]string{}}
	s.findHeaders(root, nil)
	s.arguments = shapeReader{root, map[string]*shape{}}.read(root, &shape{}).addTo(nil)
	return s
}

func field(value any, name string) any {
	members, _ := value.(map[string]any)
	return members[name]
}

func (s *schema) findHeaders(parent any, path []string) {
	properties, _ := field(parent, "properties").(map[string]any)
	for name, property := range properties {
		below := append(slices.Clip(path), name)
		if header, _ := field(property, "x-mcp-header").(string); httpguts.ValidHeaderFieldName(header) {
			s.mirrored[http.CanonicalHeaderKey(headerParam+header)] = below
		}
		s.findHeaders(property, below)
	}
}

type shapeReader struct {
	root any
	refs map[string]*shape
}

func (r shapeReader) read(node any, into *shape) *shape {
	if properties, ok := field(node, "properties").(map[string]any); ok {
		into.properties, into.spellings = map[string]*shape{}, map[string]string{}
		for name, property := range properties {
			into.properties[name], into.spellings[action.FoldCase(name)] = r.read(property, &shape{}), name
		}
	}
	if items := field(node, "items"); items != nil {
		into.items = r.read(items, &shape{})
	}
	for _, keyword := range [...]string{"allOf", "anyOf", "oneOf"} {
		list, _ := field(node, keyword).([]any)
		for _, item := range list {
			into.also = append(into.also, r.read(item, &shape{}))
		}
	}
	if ref, _ := field(node, "$ref").(string); strings.HasPrefix(ref, "#") {
		if r.refs[ref] == nil && len(r.refs) < maxShapes {
			target := r.root
			for step := range jsontext.Pointer(ref[1:]).Tokens() {
				target = field(target, step)
			}
			r.refs[ref] = &shape{}
			r.read(target, r.refs[ref])
		}
		into.also = append(into.also, r.refs[ref])
	}
	return into
}

func (s *shape) addTo(shapes []*shape) []*shape {
	if s == nil || len(shapes) == maxShapes || s.properties == nil && s.items == nil && s.also == nil || slices.Contains(shapes, s) {
		return shapes
	}
	shapes = append(shapes, s)
	for _, other := range s.also {
		shapes = other.addTo(shapes)
	}
	return shapes
}

// checkSpelling refuses an argument, at any depth, that differs from one of the tool's only in
// letter case. A rule would not see it, and many servers would.
func (s *schema) checkSpelling(args []byte) error {
	dec := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(dec)
	dec.Reset(bytes.NewBuffer(args), lenient()...)
	return checkValue(dec, s.arguments)
}

func checkValue(dec *jsontext.Decoder, shapes []*shape) error {
	kind := dec.PeekKind()
	if len(shapes) == 0 || kind != '{' && kind != '[' {
		return dec.SkipValue()
	}
	var below []*shape
	for _, s := range shapes {
		below = s.items.addTo(below)
	}
	_, err := dec.ReadToken()
	for err == nil && dec.PeekKind() != '}' && dec.PeekKind() != ']' {
		if kind == '{' {
			if below, err = checkName(dec, shapes); err != nil {
				return err
			}
		}
		err = checkValue(dec, below)
	}
	if err == nil {
		_, err = dec.ReadToken()
	}
	return err
}

// checkName reads a member's name, and returns the shapes of its value.
func checkName(dec *jsontext.Decoder, shapes []*shape) (below []*shape, err error) {
	token, err := dec.ReadToken()
	if err != nil {
		return nil, err
	}
	name, known := token.String(), false
	for _, s := range shapes {
		if property := s.properties[name]; property != nil {
			below, known = property.addTo(below), true
		}
	}
	for _, s := range shapes {
		if !known && s.spellings[action.FoldCase(name)] != "" {
			return nil, fmt.Errorf("the tool spells the argument %q as %q", name, s.spellings[action.FoldCase(name)])
		}
	}
	return below, nil
}
