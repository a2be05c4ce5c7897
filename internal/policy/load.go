package policy

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed presets/*.yaml
var presets embed.FS

// underlying names the presets that lie under every policy.
var underlying = []string{"base", "mcp"}

// Presets returns the names that extends takes.
func Presets() []string {
	entries, _ := presets.ReadDir("presets") // embedded, so it is there
	var names []string
	for _, entry := range entries {
		if name := strings.TrimSuffix(entry.Name(), ".yaml"); !slices.Contains(underlying, name) {
			names = append(names, name)
		}
	}
	return names
}

// Bundle is all that a policy was loaded from, so that the same policy can be loaded elsewhere.
type Bundle struct {
	// Root is the absolute path of the first file, or the name of a preset.
	Root string `json:"root"`
	// Files holds the bytes of each file that was read, by its absolute path.
	Files map[string][]byte `json:"files"`
	// Under names presets that lie under it, such as the catalogue of an agent's tools.
	Under []string `json:"under,omitempty"`
	// Portable keeps relative paths relative, for each door to resolve in its own workspace.
	Portable bool `json:"portable,omitempty"`
}

// Load reads the policy file at path and all that it names, over the presets named by under. With
// portable set, as for a server, relative paths in file rules start from each door's workspace.
func Load(path string, portable bool, under ...string) (*Policy, error) {
	root, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	return load(Bundle{Root: root, Portable: portable, Under: under}, ReadFile)
}

// Preset loads a built-in policy, over the presets named by under.
func Preset(name string, under ...string) (*Policy, error) {
	if !slices.Contains(Presets(), name) {
		return nil, fmt.Errorf("no preset is named %q: %s", name, Suggest(name, Presets()))
	}
	return load(Bundle{Root: name, Under: under}, ReadFile)
}

// Parse loads a policy whose first file has this text, as if it stood at path.
func Parse(path string, text []byte) (*Policy, error) {
	root, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	return load(Bundle{Root: root}, func(name string) ([]byte, error) {
		if name == root {
			return text, nil
		}
		return ReadFile(name)
	})
}

// Load loads the bundle's policy again, from the bundle alone.
func (b Bundle) Load() (*Policy, error) {
	return load(b, func(name string) ([]byte, error) {
		if data, ok := b.Files[name]; ok {
			return data, nil
		}
		return nil, fs.ErrNotExist
	})
}

// ReadFile stops past MaxFile, as a policy that is not yet trusted may name /dev/zero.
func ReadFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, MaxFile+1))
}

type loader struct {
	*Policy
	read   func(string) ([]byte, error)
	digest io.Writer
	open   []string // the files being loaded, to find a loop
	done   map[string]bool
	exprs  []*Expr
	roles  []Text // every mention of a role
}

func load(from Bundle, read func(string) ([]byte, error)) (*Policy, error) {
	digest := sha256.New()
	p := &Policy{Bundle: Bundle{Root: from.Root, Files: map[string][]byte{}, Portable: from.Portable, Under: from.Under}}
	if filepath.IsAbs(from.Root) {
		p.Dir = filepath.Dir(from.Root)
	}
	l := &loader{Policy: p, read: read, digest: digest, done: map[string]bool{}}
	for _, name := range slices.Concat(underlying, from.Under, []string{from.Root}) {
		if err := l.file(Text{Value: name}); err != nil {
			return nil, err
		}
	}
	if err := compileAll(l.exprs); err != nil {
		return nil, err
	}
	if err := l.validate(); err != nil {
		return nil, err
	}
	p.indexCatalogue()
	p.Version = hex.EncodeToString(digest.Sum(nil)[:16])
	return p, nil
}

// file loads a preset, by its name, or a file, by its absolute path.
func (l *loader) file(name Text) error {
	if slices.Contains(l.open, name.Value) || len(l.open) > maxDepth {
		return name.Pos.errorf("%s extends itself", l.display(name.Value)).hint("remove one entry of extends from the loop")
	}
	if l.done[name.Value] {
		return nil
	}
	data, err := l.bytes(name)
	if err != nil {
		return err
	}
	var doc Document
	exprs, err := decode(l.display(name.Value), data, &doc)
	if err != nil {
		return err
	}
	source := &source{loader: l, pos: Pos{l.display(name.Value), 1, 1}}
	if source.Preset = !filepath.IsAbs(name.Value); !source.Preset {
		source.dir, l.Documents = filepath.Dir(name.Value), append(l.Documents, name.Value)
	}
	l.open = append(l.open, name.Value)
	for _, parent := range doc.Extends {
		if strings.ContainsAny(parent.Value, `./\`) {
			parent.Value = source.hostPath(parent.Value)
		}
		if err := l.file(parent); err != nil {
			return err
		}
	}
	l.open = l.open[:len(l.open)-1]
	l.done[name.Value], source.order = true, len(l.done)
	l.exprs = append(l.exprs, exprs...)
	return source.add(&doc)
}

// bytes reads a file into the bundle and the digest.
func (l *loader) bytes(name Text) (data []byte, err error) {
	if !filepath.IsAbs(name.Value) {
		if data, err = presets.ReadFile("presets/" + name.Value + ".yaml"); err != nil {
			return nil, name.Pos.errorf("no preset is named %q", name.Value).
				hint("%s; a file's path starts with ./", Suggest(name.Value, Presets()))
		}
	} else {
		if data, err = l.read(name.Value); err != nil {
			if cause, ok := errors.AsType[*fs.PathError](err); ok {
				err = cause.Err
			}
			if name.Pos == (Pos{}) {
				return nil, fmt.Errorf("cannot read the policy %s: %w", name.Value, err)
			}
			return nil, name.Pos.errorf("cannot read %s: %v", l.display(name.Value), err).hint("a relative path starts from this file's folder")
		}
		l.Bundle.Files[name.Value] = data
	}
	fmt.Fprintf(l.digest, "%q %d\n%s", l.display(name.Value), len(data), data)
	return data, nil
}

func (l *loader) display(name string) string {
	if !filepath.IsAbs(name) {
		return "preset/" + name
	}
	if relative, err := filepath.Rel(l.Dir, name); err == nil {
		return filepath.ToSlash(relative)
	}
	return name
}

// Digest is what accepting a policy binds: the user's files, and not the presets of this release.
func (b Bundle) Digest() string {
	digest := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(b.Files)) {
		fmt.Fprintf(digest, "%q %d\n%s", name, len(b.Files[name]), b.Files[name])
	}
	return hex.EncodeToString(digest.Sum(nil))
}
