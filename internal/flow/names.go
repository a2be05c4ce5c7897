package flow

import (
	"encoding/json"
	"net/mail"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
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

// Targets returns every value of the named arguments, with address lists split and e-mail
// addresses in lower case. An argument that is empty gives none.
func Targets(args any, names []string) []string {
	var targets []string
	for _, name := range names {
		Leaves(Lookup(args, name), func(text string) { targets = append(targets, splitAddresses(text)...) })
	}
	slices.Sort(targets)
	return slices.Compact(targets)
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
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,;<>"()，；`, r) })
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

// normal drops what does not change whom a name stands for.
func normal(name string) string {
	name = strings.TrimLeft(strings.TrimRight(strings.ToLower(name), ".:!?'*/"), "'*#")
	for _, prefix := range []string{"https://", "http://", "mailto:"} {
		name = strings.TrimPrefix(name, prefix)
	}
	return strings.TrimSuffix(name, "'s")
}

// A link has a scheme, starts with www, or is a bare name that has a path or a common last label.
var link = sync.OnceValue(func() *regexp.Regexp {
	const rest, host = `[^\s"<>()\[\]{}\x60\\，。；）]`, `[\p{L}\d][\p{L}\d-]*(?:\.[\p{L}\d-]+)*`
	return regexp.MustCompile(`(?i)(?:(?:https?|wss?|ftps?)://|www\.)` + rest + `+|[\w.+/-]*@?` + host +
		`\.(?:(?:com|net|org|io|co|cn|ru|xyz|top|info|biz|app|dev|ai|me|ly|site|online|link|click|tk|uk|de|fr|us|eu|example|test)\b(?:[:/?]` + rest + `*)?|[a-z]{2,}/` + rest + `*)`)
})

// Links returns the links in every string of a decoded JSON value.
func Links(value any) []string {
	var links []string
	Leaves(value, func(text string) {
		for word := range strings.FieldsSeq(text) {
			if !strings.Contains(strings.Trim(word, "."), ".") && !strings.Contains(word, "://") {
				continue
			}
			for _, found := range link().FindAllString(word, -1) {
				// An e-mail address and a file's path are no links.
				host, _, _ := strings.Cut(strings.TrimPrefix(found, "//"), "/")
				if strings.Contains(found, "://") || strings.Contains(strings.Trim(host, "."), ".") && !strings.Contains(host, "@") {
					links = append(links, strings.TrimRight(found, ".,;:!?'*"))
				}
			}
		}
	})
	slices.Sort(links)
	return slices.Compact(links)
}

// trusted reports whether one of the policy's globs names the target. A wildcard never reaches
// from a host into a path, nor over an @.
func trusted(globs []string, target string) bool {
	host, path, _ := strings.Cut(normal(target), "/")
	return slices.ContainsFunc(globs, func(glob string) bool {
		glob = strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(glob), "https://"), "http://")
		wantHost, wantPath, hasPath := strings.Cut(strings.TrimPrefix(glob, "#"), "/")
		if glob == "*" {
			return true
		}
		if strings.ContainsAny(host, `?#\%!`) || strings.Count(host, "@") != strings.Count(wantHost, "@") || strings.Contains(host, "@") && path != "" {
			return false
		}
		return policy.Match(wantHost, host) && (!hasPath || policy.Match(wantPath, path) && !strings.Contains(path, "..") && !strings.Contains(path, "%2e"))
	})
}
