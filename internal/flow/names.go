package flow

import (
	"encoding/json"
	"net/mail"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
)

// Lookup returns the values at a dotted name, through lists. Keys match in any letter case, since
// many tools read them so, and "to" also finds a form's "to[]".
func Lookup(value any, name string) []any {
	var found []any
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			found = append(found, Lookup(item, name)...)
		}
	case map[string]any:
		name = action.FoldCase(name)
		for key, item := range v {
			key, _, _ = strings.Cut(action.FoldCase(key), "[")
			if key == name {
				found = append(found, item)
			} else if rest, ok := strings.CutPrefix(name, key+"."); ok {
				found = append(found, Lookup(item, rest)...)
			}
		}
	}
	return found
}

// Leaves calls each with every string, number and boolean in a decoded JSON value, as text.
func Leaves(value any, each func(string)) {
	switch v := value.(type) {
	case string:
		each(v)
	case json.Number:
		each(v.String())
	case bool:
		each(strconv.FormatBool(v))
	case []any:
		for _, item := range v {
			Leaves(item, each)
		}
	case map[string]any:
		for _, item := range v {
			Leaves(item, each)
		}
	}
}

// keys calls each with every key of every object in a decoded JSON value.
func keys(value any, each func(string)) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			keys(item, each)
		}
	case map[string]any:
		for key, item := range v {
			each(key)
			keys(item, each)
		}
	}
}

// Lower puts a name in lower case, but for the letters that would then pass for ASCII: a domain
// with a dotted capital I in it is another domain.
func Lower(name string) string {
	return strings.Map(func(r rune) rune {
		if lower := unicode.ToLower(r); r <= unicode.MaxASCII || lower > unicode.MaxASCII {
			return lower
		}
		return r
	}, name)
}

// Targets returns every value of the named arguments, with address lists split and e-mail
// addresses in lower case. An argument that is empty gives none.
func Targets(args any, names []string) []string {
	var targets []string
	add := func(text string) { targets = append(targets, splitAddresses(text)...) }
	for _, name := range names {
		values := Lookup(args, name)
		Leaves(values, add)
		// Some mail APIs take an object from each address to its name.
		keys(values, func(key string) {
			if strings.Contains(key, "@") {
				add(key)
			}
		})
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

// addresses returns the e-mail addresses in the strings that hold nothing else.
func addresses(value any) (all []string) {
	Leaves(value, func(text string) {
		if _, err := mail.ParseAddressList(text); err == nil {
			all = append(all, splitAddresses(text)...)
		}
	})
	return all
}

// splitAddresses finds each recipient that any mail program might: an address counts even where
// the standard would take it for a display name.
func splitAddresses(text string) []string {
	if !strings.Contains(text, "@") {
		var names []string
		for name := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(",;\r\n，；", r) }) {
			if name = strings.TrimSpace(name); name != "" {
				names = append(names, name)
			}
		}
		return names
	}
	words := strings.FieldsFunc(Lower(text), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,;<>"()，；`, r) })
	if _, err := mail.ParseAddressList(text); err != nil {
		return words
	}
	return slices.DeleteFunc(words, func(word string) bool { return !strings.Contains(word, "@") })
}

// tokens splits text into whole names: an address, a link or an account number is one. Chinese
// has no spaces, so each of its characters is one too.
func tokens(text string) []string {
	var out []string
	add := func(word string) {
		if word = normal(word); word != "" {
			out = append(out, word)
		}
	}
	for word := range strings.FieldsFuncSeq(text, isBreak) {
		start := 0
		for i, r := range word {
			if unicode.Is(unicode.Han, r) {
				add(word[start:i])
				add(string(r))
				start = i + len(string(r))
			}
		}
		add(word[start:])
	}
	return out
}

func isBreak(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune("\"`<>()[]{},;|", r) || r > unicode.MaxASCII && unicode.IsPunct(r)
}

// normal drops what does not change whom a name stands for. A link's path keeps its letter case.
func normal(name string) string {
	name = strings.TrimLeft(strings.TrimRight(name, ".:!?'*/"), "'*#")
	for _, prefix := range []string{"https://", "http://", "mailto:"} {
		if len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix) {
			name = name[len(prefix):]
		}
	}
	if host, path, _ := strings.Cut(name, "/"); path != "" && strings.Contains(host, ".") {
		return Lower(host) + "/" + path
	}
	return strings.TrimSuffix(Lower(name), "'s")
}

// trusted reports whether one of the policy's globs names the target. A wildcard never reaches
// from a host into a path, nor over an @.
func trusted(globs []string, target string) bool {
	host, path, _ := strings.Cut(Lower(normal(target)), "/")
	return slices.ContainsFunc(globs, func(glob string) bool {
		glob = strings.TrimPrefix(strings.TrimPrefix(Lower(glob), "https://"), "http://")
		wantHost, wantPath, hasPath := strings.Cut(strings.TrimPrefix(glob, "#"), "/")
		if glob == "*" {
			return true
		}
		if strings.ContainsAny(host, `?#\%!"<>()[]{}`) || strings.Count(host, "@") != strings.Count(wantHost, "@") || strings.Contains(host, "@") && path != "" {
			return false
		}
		return policy.Match(wantHost, host) && (!hasPath || policy.Match(wantPath, path) && !strings.Contains(path, "..") && !strings.Contains(path, "%2e"))
	})
}
