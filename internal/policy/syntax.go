package policy

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
)

// Tree parses the one YAML or JSON document of a file.
func Tree(name string, data []byte) (*yaml.Node, error) {
	start := Pos{name, 1, 1}
	if len(data) > MaxFile {
		return nil, start.errorf("the file is larger than %d MiB", MaxFile>>20).hint("split it, and join the parts with extends")
	}
	if marks(data) > maxMarks {
		return nil, start.errorf("the file has more than %d of the marks %s", maxMarks, valueMarks).hint("split it, and join the parts with extends")
	}
	// The YAML parser refuses or changes some JSON, such as an escaped emoji.
	if text := bytes.TrimPrefix(data, []byte("\uFEFF")); isJSON(text) {
		r := jsonReader{Decoder: jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true)), text: text, line: 1, column: 1}
		return r.node(), nil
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
	return root.Content[0], nil
}

func isJSON(text jsontext.Value) bool {
	return (text.Kind() == '{' || text.Kind() == '[') && text.IsValid(jsontext.AllowDuplicateNames(true))
}

// jsonReader gives valid JSON as the tree that YAML has.
type jsonReader struct {
	*jsontext.Decoder
	text                 []byte
	offset, line, column int
}

func (r *jsonReader) node() *yaml.Node {
	for next := int(r.InputOffset()); r.offset < next || bytes.IndexByte([]byte(" \t\r\n,:"), r.text[r.offset]) >= 0; r.offset++ {
		if c := r.text[r.offset]; c == '\n' {
			r.line, r.column = r.line+1, 1
		} else if utf8.RuneStart(c) {
			r.column++
		}
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line, Column: r.column}
	token, _ := r.ReadToken() // it is valid
	switch token.Kind() {
	case '{':
		n.Kind = yaml.MappingNode
	case '[':
		n.Kind = yaml.SequenceNode
	case '"':
		n.Tag, n.Style = "!!str", yaml.DoubleQuotedStyle
	case 'n':
		n.Tag = "!!null"
	case 't', 'f':
		n.Tag = "!!bool"
	}
	if n.Kind == yaml.ScalarNode {
		n.Value = token.String()
		return n
	}
	for r.PeekKind() != '}' && r.PeekKind() != ']' {
		n.Content = append(n.Content, r.node())
	}
	_, _ = r.ReadToken()
	return n
}

// valueMarks are the characters that can bring in a YAML value.
const valueMarks = ",:-?[{"

// marks bounds the number of values before the parser, which has no such limit, spends hundreds of bytes on each.
func marks(data []byte) (n int) {
	for i := range len(valueMarks) {
		n += bytes.Count(data, []byte{valueMarks[i]})
	}
	return n
}

func syntaxError(name string, err error) error {
	pos, message := Pos{name, 1, 1}, err.Error()
	if load, ok := errors.AsType[*yaml.LoadError](err); ok {
		pos.Line, pos.Column, message = max(load.Mark.Line, 1), max(load.Mark.Column, 1), load.Message
	}
	return pos.errorf("not valid YAML: %s", message).
		hint("indent with spaces, close each bracket and quote, and quote a value that starts with * or ! or holds \": \"")
}
