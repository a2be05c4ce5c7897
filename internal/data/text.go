package data

import (
	"encoding/json"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/inspect/pii"
)

const (
	maxSentence = 200 // characters
	// maxFalseStarts bounds how often a bracket is tried as the start of JSON and is none.
	maxFalseStarts = 64
)

// part is a piece of a text: prose, or a JSON object or list.
type part struct {
	prose string
	value any
	// unclear is set for what may be JSON, and cannot be read safely.
	unclear bool
}

// embedded splits a text around the JSON objects in it. It returns nil if there are none.
func embedded(text string) []part {
	var parts []part
	start, falseStarts := 0, 0
	for i := 0; i < len(text); i++ {
		if !startsRecord(text[i:]) {
			continue
		}
		var raw json.RawMessage
		if json.NewDecoder(strings.NewReader(text[i:])).Decode(&raw) != nil {
			if falseStarts++; falseStarts > maxFalseStarts {
				return []part{{unclear: true}}
			}
			continue
		}
		value, err := action.Decode(raw)
		parts = append(parts, part{prose: text[start:i]}, part{value: value, unclear: err != nil})
		start = i + len(raw)
		i = start - 1
	}
	if parts == nil {
		return nil
	}
	return append(parts, part{prose: text[start:]})
}

// startsRecord reports whether text starts like an object, or like a list of them.
func startsRecord(text string) bool {
	if text[0] != '{' && text[0] != '[' {
		return false
	}
	next := strings.TrimLeft(text[1:min(len(text), 256)], " \t\r\n")
	return next != "" && (text[0] == '{' && next[0] == '"' || text[0] == '[' && (next[0] == '{' || next[0] == '['))
}

// text cuts a result that is a string. What is not JSON in it must be one plain sentence.
func (c cutter) text(text string) (string, error) {
	parts := embedded(text)
	if value, err := action.Decode([]byte(text)); err == nil && value != nil {
		parts = []part{{value: value}}
	} else if parts == nil {
		parts = []part{{prose: text}}
	}
	var out, prose strings.Builder
	for _, p := range parts {
		if p.unclear {
			return "", errJSON
		}
		if p.value == nil {
			prose.WriteString(p.prose)
			if !c.allowsText() || c.all.hasMasks() {
				p.prose = pii.Text(p.prose)
			}
			out.WriteString(p.prose)
			continue
		}
		cut, err := c.whole(p.value)
		if err != nil {
			return "", err
		}
		encoded, _ := action.Encode(cut) // it was decoded from JSON
		out.Write(encoded)
	}
	unfenced := strings.NewReplacer("```json", "", "```", "").Replace(prose.String())
	if !c.allowsText() && !isSentence(strings.TrimSpace(unfenced)) {
		return "", errText
	}
	return out.String(), nil
}

// isSentence tells a message, such as "Error: order 7 was not found.", from a record written as text.
func isSentence(text string) bool {
	if utf8.RuneCountInString(text) > maxSentence || strings.ContainsAny(text, "{}[]<>|=;；") || strings.ContainsFunc(text, unicode.IsControl) {
		return false
	}
	count := func(marks ...string) (n int) {
		for _, mark := range marks {
			n += strings.Count(text, mark)
		}
		return n
	}
	ends := count(". ", "! ", "? ", "。", "！", "？")
	if final, _ := utf8.DecodeLastRuneInString(text); strings.ContainsRune("。！？", final) {
		ends--
	}
	return ends == 0 && count(": ", "：") < 2 && count(",", "，") < 3 && separators(text) == 0
}

// separators counts the commas and colons that run on into what follows, except inside a number.
func separators(text string) (n int) {
	for i := 1; i+1 < len(text); i++ {
		inNumber := unicode.IsDigit(rune(text[i-1])) && unicode.IsDigit(rune(text[i+1]))
		if (text[i] == ',' || text[i] == ':') && text[i+1] != ' ' && text[i+1] != '/' && !inNumber {
			n++
		}
	}
	return n
}
