package policy

import (
	"slices"
	"strings"
)

// index finds, among many numbered entries, the few that could match. An entry is filed under each
// name or glob that it matches, and there under one word that whatever it matches must have.
type index struct {
	// A glob is filed under the plain text that it starts or ends with, whichever is longer.
	exact, heads, tails  map[string]*shelf
	headSizes, tailSizes []int
}

type shelf struct {
	all, always []int
	byWord      map[string][]int
}

// keys is what an entry is filed under, or what is looked for.
type keys struct {
	names, words []string
	// anyWords says that the words of what is looked for are not known.
	anyWords bool
}

// affixes returns the plain text before a glob's first wildcard, and after its last.
func affixes(glob string) (head, tail string) {
	first := strings.IndexAny(glob, `*?[\`)
	if first < 0 {
		return glob, glob
	}
	return glob[:first], glob[strings.LastIndexAny(glob, `*?[]\`)+1:]
}

// add files entry n. Entries must come in rising order.
func (x *index) add(n int, k keys) {
	for _, name := range k.names {
		s := x.shelf(name)
		if slices.Contains(s.all[max(len(s.all)-1, 0):], n) {
			continue
		}
		if s.all = append(s.all, n); len(k.words) == 0 {
			s.always = append(s.always, n)
			continue
		}
		rarest := slices.MinFunc(k.words, func(a, b string) int { return len(s.byWord[a]) - len(s.byWord[b]) })
		put(&s.byWord, rarest, append(s.byWord[rarest], n))
	}
}

func (x *index) shelf(name string) *shelf {
	shelves := &x.exact
	if IsGlob(name) {
		head, tail := affixes(name)
		sizes := &x.headSizes
		if shelves, name = &x.heads, head; len(tail) > len(head) {
			shelves, sizes, name = &x.tails, &x.tailSizes, tail
		}
		if !slices.Contains(*sizes, len(name)) {
			*sizes = append(*sizes, len(name))
		}
	}
	if (*shelves)[name] == nil {
		put(shelves, name, &shelf{})
	}
	return (*shelves)[name]
}

// find returns the entries that could match, in order. The caller must not change the list.
func (x *index) find(k keys) []int {
	var f found
	for _, name := range k.names {
		f.take(x.exact[name], &k)
		for _, size := range x.headSizes {
			if size <= len(name) {
				f.take(x.heads[name[:size]], &k)
			}
		}
		for _, size := range x.tailSizes {
			if size <= len(name) {
				f.take(x.tails[name[len(name)-size:]], &k)
			}
		}
	}
	if !f.mixed {
		return f.entries
	}
	slices.Sort(f.entries)
	return slices.Compact(f.entries)
}

// found gathers lists, and copies none while it has only one.
type found struct {
	entries []int
	mixed   bool
}

func (f *found) add(entries []int) {
	if f.entries == nil {
		f.entries = slices.Clip(entries)
	} else if len(entries) > 0 {
		f.entries, f.mixed = append(f.entries, entries...), true
	}
}

func (f *found) take(s *shelf, k *keys) {
	switch {
	case s == nil:
	case k.anyWords || len(k.words) > len(s.all):
		f.add(s.all)
	default:
		f.add(s.always)
		for _, word := range k.words {
			f.add(s.byWord[word])
		}
	}
}
