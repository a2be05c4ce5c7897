package policy

import (
	"bytes"
	"errors"
	"io"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v4"
)

// The limits on one file. Aliases count each time that they are used.
const (
	MaxFile  = 16 << 20
	maxNodes = 4_000_000
	maxDepth = 64
)

// Decode reads one YAML or JSON document into the value that into points to, by its json tags.
// An unknown or duplicate key is an error. The tags `required:""` and `enum:"a,b"` and a Validate
// method are honoured, a field of type Pos gets its place, and one value stands for a list of one.
func Decode(name string, data []byte, into any) error {
	_, err := decode(name, data, into)
	return err
}

func decode(name string, data []byte, into any) ([]*Expr, error) {
	start := Pos{name, 1, 1}
	if len(data) > MaxFile {
		return nil, start.errorf("the file is larger than %d MiB", MaxFile>>20).hint("split it, and join the parts with extends")
	}
	var root, second yaml.Node
	parser := yaml.NewDecoder(bytes.NewReader(data))
	err := parser.Decode(&root)
	if errors.Is(err, io.EOF) || err == nil && (len(root.Content) == 0 || isNull(root.Content[0])) {
		return nil, start.errorf("the file is empty").hint("write at least one section; `lidgate init` writes a first policy")
	}
	if err == nil {
		if err = parser.Decode(&second); err == nil && !isNull(second.Content[0]) {
			return nil, Pos{name, second.Line, 1}.errorf("a second document starts here").hint("remove the --- line")
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, syntaxError(name, err)
	}
	d := decoder{file: name}
	if err := d.value(root.Content[0], reflect.ValueOf(into).Elem(), &Field{Key: "the file"}, 0); err != nil {
		return nil, err
	}
	return d.exprs, nil
}

func syntaxError(name string, err error) error {
	pos, message := Pos{name, 1, 1}, err.Error()
	if load, ok := errors.AsType[*yaml.LoadError](err); ok {
		pos.Line, pos.Column, message = max(load.Mark.Line, 1), max(load.Mark.Column, 1), load.Message
	}
	return pos.errorf("not valid YAML: %s", message).
		hint("indent with spaces, close each bracket and quote, and quote a value that starts with * or holds \": \"")
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// Field is one key of a mapping.
type Field struct {
	Key      string
	Type     reflect.Type
	Required bool
	Enum     []string
	index    []int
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
			enum := strings.FieldsFunc(f.Tag.Get("enum"), func(r rune) bool { return r == ',' })
			l.fields = append(l.fields, Field{key, f.Type, required, enum, f.Index})
		}
	}
	layouts.Store(t, l)
	return l
}

type decoder struct {
	file  string
	nodes int
	exprs []*Expr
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
		// An empty `when:` or `role:` must not quietly widen its rule.
		if kind == reflect.Map || kind == reflect.Struct && v.Type() != reflect.TypeFor[Text]() && depth == 1 || kind == reflect.Slice && depth <= 2 {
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

func (d *decoder) scalar(n *yaml.Node, v reflect.Value, f *Field) *Error {
	bad := func(want string) *Error {
		return d.pos(n).errorf("%s cannot be %q", f.Key, n.Value).hint("%s", want)
	}
	if !strings.HasPrefix(n.ShortTag(), "!!") { // YAML took a leading ! for a tag, and dropped it
		return d.pos(n).errorf("%s starts with !", f.Key).hint("put the whole value in quotes")
	}
	switch p := v.Addr().Interface().(type) {
	case *Text:
		*p = Text{n.Value, d.pos(n)}
	case *Expr:
		p.Text, p.Pos, p.key = n.Value, d.pos(n), f.Key
		d.exprs = append(d.exprs, p)
	case *time.Duration:
		var ok bool
		if *p, ok = ParseDuration(n.Value); !ok {
			return bad("write a duration with its unit, such as 30s, 10m, 2h or 7d")
		}
	case *Size:
		var ok bool
		if *p, ok = parseSize(n.Value); !ok {
			return bad("write a size such as 512MiB or 2G")
		}
	case *bool:
		if n.Decode(p) != nil {
			return bad("write true or false")
		}
	default:
		return plainScalar(n.Value, v, f, bad)
	}
	return nil
}

func plainScalar(text string, v reflect.Value, f *Field, bad func(string) *Error) *Error {
	if v.Kind() == reflect.String {
		if len(f.Enum) > 0 {
			i := slices.IndexFunc(f.Enum, func(choice string) bool { return strings.EqualFold(choice, text) })
			if i < 0 {
				return bad(Suggest(text, f.Enum))
			}
			text = f.Enum[i]
		}
		v.SetString(text)
		return nil
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	switch {
	case err != nil || math.IsNaN(number) || number < 0 || number > 1e15:
		return bad("write a number that is not negative")
	case v.CanFloat():
		v.SetFloat(number)
	case !v.CanInt() || number != math.Trunc(number):
		return bad("write a whole number")
	default:
		v.SetInt(int64(number))
	}
	return nil
}

// ParseDuration reads a duration that is not negative, in Go's units or in days.
func ParseDuration(text string) (time.Duration, bool) {
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return time.Duration(days) * 24 * time.Hour, true
	}
	d, err := time.ParseDuration(text)
	return d, err == nil && d >= 0
}

// parseSize takes K, M, G and T as powers of 1,024, with or without a B or iB after them.
func parseSize(text string) (Size, bool) {
	text = strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(text), "B"), "I")
	shift := 0
	if i := strings.IndexAny(text, "KMGT"); i >= 0 && i == len(text)-1 {
		text, shift = text[:i], 10*(1+strings.IndexByte("KMGT", text[i]))
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	number = math.Ldexp(number, shift)
	return Size(number), err == nil && number >= 0 && number < 1<<62
}
