package gate

import (
	"fmt"
	"slices"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// applyMode holds a tool call to the session's posture. It never lifts a deny.
func (d *decision) applyMode() error {
	mode := d.who.Mode
	isCall := d.kind == action.Tool || d.kind == action.Shell || d.kind == action.Write || d.kind == action.Delete || d.kind == action.Exec
	if mode == "" || mode == action.ModeBypass || !isCall || d.act.Process != nil || d.main.Effect == action.Reads {
		return nil
	}
	at := "--mode " + string(mode)
	if mode == action.ModePlan {
		return refuse(at, "in plan mode only reads run")
	}
	if why := d.needsAsking(mode == action.ModeAcceptEdits); why != "" {
		d.asks = append(d.asks, finding{reason: why, at: at, cause: byMode})
	}
	return nil
}

// needsAsking returns why an action that is not a read must be asked about, or "".
func (d *decision) needsAsking(editsGo bool) string {
	if len(d.unknown) > 0 {
		return "what this runs cannot be known beforehand: " + d.unknown[0]
	}
	edits := false
	for _, t := range d.touched {
		if t.op == action.Read {
			continue
		}
		if edits = true; !editsGo {
			return fmt.Sprintf("this changes %s", action.Clip(t.path, 200))
		}
		workspace := d.who.Place.Workspace
		if t.unknown || slices.ContainsFunc(t.real, func(path string) bool {
			return !paths.Within(path, workspace) && !paths.Within(path, paths.Real(workspace))
		}) {
			return fmt.Sprintf("this changes %s, which may be outside the workspace", action.Clip(t.path, 200))
		}
	}
	commands := false
	for i := range d.parts {
		p := &d.parts[i]
		if p.Kind != action.Exec {
			continue
		}
		commands = true
		// A preset names programs such as sed only for reading.
		named := p.named && slices.ContainsFunc(d.matched, func(r *policy.Rule) bool {
			return r.Kind == action.Exec && !r.Preset && !r.Broad() && r.Command.Matches(&p.Run)
		})
		if p.Effect != action.Reads && !named && !p.command.Builtin && (!editsGo || !p.command.EditsOnly || len(p.Run.Names) == 0) {
			return fmt.Sprintf("no rule names %s", &p.Part)
		}
	}
	if !commands && !edits {
		return fmt.Sprintf("%s is not a read", &d.main)
	}
	return ""
}
