package gate

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"mime"
	"path/filepath"
	"slices"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// digestVersion starts every digest. Passes outlive a release, so change it with what is digested.
const digestVersion = "1:"

// digest hashes each piece with its length, so that no two lists give the same bytes.
func digest(pieces ...string) string {
	h := sha256.New()
	for _, piece := range pieces {
		fmt.Fprintf(h, "%d:%s", len(piece), piece)
	}
	return digestVersion + hex.EncodeToString(h.Sum(nil))
}

// holder stands for the whole identity, to which a pass is bound.
func (d *decision) holder() string {
	pieces := []string{d.who.Token}
	for _, s := range d.seats {
		pieces = append(pieces, s.who.Agent, s.who.Role, s.who.User.Name(), s.who.Session)
	}
	return digest(pieces...)
}

// unbound reports whether the action carries more than can be seen: a tunnel, an upgrade or a
// body too large to hold. No pass can stand for it.
func (d *decision) unbound() bool {
	return d.kind == action.Connect || d.act.Body != nil && (d.act.Body.Stream || d.act.Body.Unread)
}

// digest stands for the exact final action.
func (d *decision) digest() string {
	a := &d.act
	switch d.kind {
	case action.Tool:
		args, _ := action.Encode(d.vars.Args) // it came from JSON
		dir := ""
		if len(d.touched)+len(d.parts) > 0 {
			dir = a.Dir
		}
		return digest("tool", a.Server, a.Tool, string(args), dir)
	case action.HTTP:
		if a.Body == nil {
			return digest("http", a.HTTP, canonical(a.Args))
		}
		mediaType, _, _ := mime.ParseMediaType(a.Body.Type)
		content := a.Body.Data
		// A client picks a new boundary for each try.
		if args, err := bodyArgs(a.Body); mediaType == "multipart/form-data" && err == nil {
			content, _ = action.Encode(args)
		}
		return digest("http", a.HTTP, mediaType, a.Body.Encoding, string(content))
	case action.Exec:
		return digest(append([]string{"exec", a.Program, a.Dir}, a.Exec...)...)
	}
	return digest(string(d.kind), a.Target(), a.Dir)
}

// canonical returns JSON with its keys sorted and no spaces, and anything else as it is.
func canonical(text []byte) string {
	if value, err := action.Decode(text); err == nil {
		text, _ = action.Encode(value) // it came from JSON
	}
	return string(text)
}

// commandDigest stands for a command both as a hook sees it and as the sandbox then does.
func (d *decision) commandDigest(p *part) string {
	name := p.Run.Path
	if base := filepath.Base(p.Run.Argv[0]); slices.Contains(p.Run.Names, base) {
		name = base
	}
	return digest(append([]string{"command", d.rules.Version, name, paths.Real(p.Dir)}, p.Run.Argv[1:]...)...)
}
