package action

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

// The limits on one JSON message.
const (
	MaxMessage = 64 << 20
	MaxDepth   = 128
	maxValues  = 4_000_000 // a value of two bytes takes dozens once it is decoded
)

// Decode reads JSON that every parser reads alike. It refuses duplicate keys, keys that differ
// only in case and invalid Unicode, and keeps each number as a json.Number, digit for digit.
func Decode(data []byte) (any, error) {
	if len(data) > MaxMessage {
		return nil, fmt.Errorf("the JSON is larger than %d MiB", MaxMessage>>20)
	}
	dec := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(dec)
	dec.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	values := 0
	value, err := decodeValue(dec, &values)
	if err == nil {
		if _, end := dec.ReadToken(); !errors.Is(end, io.EOF) {
			err = errors.New("more text follows the value")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("bad JSON: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	return value, nil
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// DecodeObject is Decode for an object. No text, and null, give an empty one.
func DecodeObject(data []byte) (map[string]any, error) {
	if len(data) == 0 || string(data) == "null" {
		return map[string]any{}, nil
	}
	value, err := Decode(data)
	if err != nil {
		return nil, err
	}
	object, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("bad JSON: want an object")
	}
	return object, nil
}

func decodeValue(dec *jsontext.Decoder, values *int) (any, error) {
	token, err := dec.ReadToken()
	if err != nil {
		return nil, err
	}
	if dec.StackDepth() > MaxDepth {
		return nil, fmt.Errorf("nested deeper than %d levels", MaxDepth)
	}
	if *values++; *values > maxValues {
		return nil, fmt.Errorf("it has more than %d values", maxValues)
	}
	switch token.Kind() {
	case '{':
		return decodeMembers(dec, values)
	case '[':
		list := []any{}
		for dec.PeekKind() != ']' {
			item, err := decodeValue(dec, values)
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		_, err := dec.ReadToken()
		return list, err
	case '"':
		return token.String(), nil
	case '0':
		return json.Number(token.String()), nil
	case 't', 'f':
		return token.Bool(), nil
	}
	return nil, nil
}

func decodeMembers(dec *jsontext.Decoder, values *int) (any, error) {
	object := map[string]any{}
	var folded map[string]bool // the folded form of each key that is not its own
	for dec.PeekKind() != '}' {
		token, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
		key := token.String()
		fold := FoldCase(key)
		if _, seen := object[fold]; seen || folded[fold] {
			return nil, fmt.Errorf("the key %q is there twice, letter case aside", Clip(key, 80))
		}
		if fold != key {
			if folded == nil {
				folded = map[string]bool{}
			}
			folded[fold] = true
		}
		if object[key], err = decodeValue(dec, values); err != nil {
			return nil, err
		}
	}
	_, err := dec.ReadToken()
	return object, err
}

// FoldCase maps alike all keys that a lenient parser takes for one, such as "k" and the Kelvin sign.
func FoldCase(s string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, s)
}

// Encode writes v as compact JSON, with sorted keys and with markup left as it is.
func Encode(v any) ([]byte, error) {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), nil
}
