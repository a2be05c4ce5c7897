package hook

import (
	"maps"
	"strings"
	"unicode"
)

// derived returns further arguments for the tools that name files or URLs inside other text, so
// that the catalogue can point at them.
func (e *Event) derived(args map[string]any) map[string]any {
	if e.protocol.derive == nil {
		return nil
	}
	return e.protocol.derive(e.tool, args)
}

func (e *Event) withDerived(args map[string]any) map[string]any {
	all := maps.Clone(args)
	maps.Copy(all, e.derived(args))
	return all
}

// patchFiles lists the files that Codex's apply_patch writes and deletes.
func patchFiles(tool string, args object) map[string]any {
	if tool != "apply_patch" {
		return nil
	}
	written, deleted := []any{}, []any{}
	for line := range strings.Lines(args.text("command")) {
		header, name, _ := strings.Cut(strings.TrimSpace(line), ": ")
		switch header {
		case "*** Move to":
			deleted = append(deleted, written[max(len(written)-1, 0):]...)
			fallthrough
		case "*** Add File", "*** Update File":
			written = append(written, name)
		case "*** Delete File":
			deleted = append(deleted, name)
		}
	}
	return map[string]any{"written": written, "deleted": deleted}
}

// promptURLs lists the URLs that Gemini CLI's web_fetch finds in its prompt.
func promptURLs(tool string, args object) map[string]any {
	if tool != "web_fetch" {
		return nil
	}
	urls := []any{}
	for word := range strings.FieldsFuncSeq(args.text("prompt"), isScriptSpace) {
		if strings.Contains(word, "://") {
			urls = append(urls, word)
		}
	}
	return map[string]any{"urls": urls}
}

// isScriptSpace reports whether JavaScript parts words at r.
func isScriptSpace(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }
