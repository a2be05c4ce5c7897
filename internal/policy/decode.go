package policy

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on one file. Aliases count each time that they are used.
const (
	MaxFile  = 16 << 20
	maxNodes = 4_000_000
	maxDepth = 64
	maxMarks = 2_000_000
)

// Decode reads one YAML or JSON document into the value that into points to, by its json tags.
// An unknown or duplicate key is an error. The tags `required:""` and `enum:"a,b"` and a Validate
// method are honoured, a field of type Pos gets its place, and one value stands for a list of one.
func Decode(name string, data []byte, into any) error {
	_, err := decode(name, data, into)
	return err
}

func decode(name string, data []byte, into any) ([]*Expr, error) {
	root, err := Tree(name, data)
	if err != nil {
		return nil, err
	}
	d := decoder{file: name, text: data}
	if err := d.value(root, reflect.ValueOf(into).Elem(), &Field{Key: "the file"}, 0); err != nil {
		return nil, err
	}
	return d.exprs, nil
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// Field is one key of a mapping.
type Field struct {
	Key      string
	Type     reflect.Type
	Required bool
	Enum     []string
	// narrows marks a list that means "all" when it is left out, and so may not be empty.
	narrows bool
	index   []int
}

type layout struct {
	fields []Field
	pos    []int
}

var layouts sync.Map // reflect.Type to *layout

// Fields returns the keys that Decode takes for a struct type.
func Fields(t reflect.Type) []Field { return layoutOf(t).fields }

func layoutOf(t reflect.Type) *layout {
	if known, ok := layouts.Load(t); ok {
		return known.(*layout)
	}
	l := &layout{}
	for _, f := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Type == reflect.TypeFor[Pos]() {
			l.pos = f.Index
		} else if key != "" && key != "-" {
			_, required := f.Tag.Lookup("required")
			_, narrows := f.Tag.Lookup("narrows")
			enum := strings.FieldsFunc(f.Tag.Get("enum"), func(r rune) bool { return r == ',' })
			l.fields = append(l.fields, Field{key, f.Type, required, enum, narrows, f.Index})
		}
	}
	layouts.Store(t, l)
	return l
}

type decoder struct {
	file  string
	nodes int
	exprs []*Expr
	text  []byte
	bangs map[Pos]bool // where text has a "!", once that is needed
}

// startsWithBang reports whether a value is written with a leading "!". YAML takes that for a tag
// and drops it, which would turn the condition `! args.safe` into its opposite.
func (d *decoder) startsWithBang(n *yaml.Node) bool {
	if d.bangs == nil {
		d.bangs = map[Pos]bool{}
		text, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), d.text)
		at := Pos{d.file, 1, 0}
		for _, r := range strings.ReplaceAll(string(text), "\r\n", "\n") {
			switch at.Column++; r {
			case '!':
				d.bangs[at] = true
			case '\n', '\r', '\u0085', '\u2028', '\u2029': // as the parser counts lines
				at.Line, at.Column = at.Line+1, 0
			}
		}
	}
	return d.bangs[d.pos(n)]
}

func (d *decoder) pos(n *yaml.Node) Pos { return Pos{d.file, n.Line, n.Column} }

func (d *decoder) value(n *yaml.Node, v reflect.Value, f *Field, depth int) *Error {
	if d.nodes++; d.nodes > maxNodes || depth > maxDepth {
		return d.pos(n).errorf("the file has more than %d values or %d levels", maxNodes, maxDepth).hint("use fewer aliases")
	}
	if n.Kind == yaml.AliasNode {
		return d.value(n.Alias, v, f, depth+1)
	}
	switch kind := v.Kind(); {
	case kind == reflect.Interface:
		return d.anything(n, v, f, depth)
	case isNull(n):
		// An empty `when:`, `where:` or `role:` must not quietly widen its rule.
		if kind == reflect.Struct && v.Type() != reflect.TypeFor[Text]() && depth == 1 || (kind == reflect.Map || kind == reflect.Slice) && depth <= 2 {
			return nil
		}
		return d.pos(n).errorf("%s has no value", f.Key).hint("give it one, or remove it; a lone ~ needs quotes")
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return d.value(n, v.Elem(), f, depth)
	case kind == reflect.Slice:
		return d.list(n, v, f, depth)
	case kind == reflect.Map:
		return d.mapping(n, v, f, depth)
	case kind == reflect.Struct && v.Type() != reflect.TypeFor[Text]() && v.Type() != reflect.TypeFor[Expr]():
		return d.object(n, v, f, depth)
	case n.Kind != yaml.ScalarNode:
		return d.pos(n).errorf("%s takes a single value here", f.Key).hint("put it in quotes if it holds \": \" or starts with a bracket")
	}
	return d.scalar(n, v, f)
}

func (d *decoder) list(n *yaml.Node, v reflect.Value, f *Field, depth int) *Error {
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		items = []*yaml.Node{n}
	}
	if f.narrows && len(items) == 0 {
		return d.pos(n).errorf("%s is an empty list", f.Key).hint("name at least one, or leave %s out to set no limit by it", f.Key)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if err := d.value(item, v.Index(i), f, depth+2); err != nil {
			return err
		}
	}
	return nil
}

// pairs calls each for every key of a mapping, and for those that a << key brings in.
func (d *decoder) pairs(n *yaml.Node, f *Field, seen map[string]int, depth int, each func(key, value *yaml.Node) *Error) *Error {
	if n.Kind != yaml.MappingNode || depth > maxDepth {
		return d.pos(n).errorf("%s takes keys and values", f.Key).hint("write it as {key: value}, or indent its keys below it")
	}
	var merged *yaml.Node
	inherited := len(seen) > 0
	for i := 0; i < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		line, twice := seen[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			return d.pos(key).errorf("a key in %s is not plain text", f.Key).hint("put it in quotes")
		case key.ShortTag() == "!!merge" && value.Kind == yaml.AliasNode && merged == nil:
			merged = value.Alias
		case twice && inherited:
		case twice:
			return d.pos(key).errorf("duplicate key %q in %s", key.Value, f.Key).hint("join it with the one on line %d", line)
		default:
			seen[key.Value] = key.Line
			if err := each(key, value); err != nil {
				return err
			}
		}
	}
	if merged != nil {
		return d.pairs(merged, f, seen, depth+1, each)
	}
	return nil
}

func (d *decoder) mapping(n *yaml.Node, v reflect.Value, f *Field, depth int) *Error {
	v.Set(reflect.MakeMap(v.Type()))
	return d.pairs(n, f, map[string]int{}, depth, func(key, value *yaml.Node) *Error {
		item := reflect.New(v.Type().Elem()).Elem()
		if err := d.value(value, item, &Field{Key: key.Value}, depth+1); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(key.Value).Convert(v.Type().Key()), item)
		return nil
	})
}

func (d *decoder) object(n *yaml.Node, v reflect.Value, f *Field, depth int) *Error {
	l, seen := layoutOf(v.Type()), map[string]int{}
	if l.pos != nil {
		v.FieldByIndex(l.pos).Set(reflect.ValueOf(d.pos(n)))
	}
	err := d.pairs(n, f, seen, depth, func(key, value *yaml.Node) *Error {
		i := slices.IndexFunc(l.fields, func(f Field) bool { return f.Key == key.Value })
		if i >= 0 {
			return d.value(value, v.FieldByIndex(l.fields[i].index), &l.fields[i], depth+1)
		}
		if depth == 0 && key.Value == "$schema" {
			return nil
		}
		var keys []string
		for _, field := range l.fields {
			keys = append(keys, field.Key)
		}
		return d.pos(key).errorf("unknown key %q in %s", key.Value, f.Key).hint("%s", Suggest(key.Value, keys))
	})
	if err != nil {
		return err
	}
	for _, field := range l.fields {
		if field.Required && seen[field.Key] == 0 {
			return d.pos(n).errorf("this entry of %s has no %q", f.Key, field.Key).hint("add %s: %s", field.Key, strings.Join(field.Enum, " or "))
		}
	}
	if checked, ok := v.Addr().Interface().(interface{ Validate() error }); ok {
		if err := checked.Validate(); err != nil {
			return d.pos(n).errorf("%v", err).hint("`lidgate policy schema` lists the keys of %s", f.Key)
		}
	}
	return nil
}

// anything reads a value of no fixed type as encoding/json would give it.
func (d *decoder) anything(n *yaml.Node, v reflect.Value, f *Field, depth int) *Error {
	var holder reflect.Value
	switch {
	case n.Kind == yaml.MappingNode:
		holder = reflect.ValueOf(new(map[string]any))
	case n.Kind == yaml.SequenceNode:
		holder = reflect.ValueOf(new([]any))
	case n.ShortTag() == "!!timestamp":
		holder = reflect.ValueOf(new(string))
	default:
		if err := n.Decode(v.Addr().Interface()); err != nil {
			return d.pos(n).errorf("%s: bad value %q", f.Key, n.Value).hint("put it in quotes")
		}
		return nil
	}
	err := d.value(n, holder.Elem(), f, depth)
	v.Set(holder.Elem())
	return err
}
