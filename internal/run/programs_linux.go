package run

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lidgate/lidgate/internal/policy/paths"
)

// programs knows the programs that the agent cannot change, by the names that PATH gives them.
type programs struct {
	rules  *layout
	search string

	mu sync.Mutex
	// folders are PATH's, as real paths.
	folders []string
	// links holds the links in them by the inode that each leads to, as that was at the time listed.
	// Following them all would take longer than starting the sandbox.
	links  map[uint64][]string
	listed time.Time
	known  map[string][]string
}

func newPrograms(l *layout, search string) *programs {
	p := &programs{rules: l, search: search, known: map[string][]string{ownFolder + "/bin/lidgate": {"lidgate"}}}
	if self, err := os.Executable(); err == nil {
		p.known[self] = []string{"lidgate"}
	}
	return p
}

// fixed reports whether a path inside shows a file of the host's that the agent cannot write.
func (p *programs) fixed(file string) bool {
	rights := p.rules.lookup(file)
	if rights.Write && rights.By.Rule == monitoring {
		return !p.rules.policy.lookup(file).Write
	}
	return rights.Read && !rights.Write && !guarded(rights)
}

// prepare does ahead of time what the first question needs.
func (p *programs) prepare() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links == nil {
		p.list()
	}
}

func (p *programs) list() {
	p.folders, p.links, p.listed = nil, map[uint64][]string{}, time.Now()
	for _, dir := range append(filepath.SplitList(p.search), "/usr/bin", "/bin") {
		if !path.IsAbs(dir) {
			continue
		}
		reached, links := paths.Follow(dir)
		if slices.Contains(p.folders, reached) || !p.fixed(reached) || p.rules.policy.changeable(links) {
			continue
		}
		p.folders = append(p.folders, reached)
		entries, _ := os.ReadDir(reached) // a folder that cannot be read names nothing
		for _, entry := range entries {
			var stat unix.Stat_t
			if entry.Type()&os.ModeSymlink == 0 {
				continue
			} else if link := reached + "/" + entry.Name(); unix.Stat(link, &stat) == nil {
				p.links[stat.Ino] = append(p.links[stat.Ino], link)
			}
		}
	}
}

// onPath returns the names that lead to a fixed program, which is given by its real path.
func (p *programs) onPath(program string) (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if names, ok := p.known[program]; ok {
		return names
	}
	var stat unix.Stat_t
	if !p.fixed(program) || unix.Lstat(program, &stat) != nil {
		return nil
	}
	if p.links == nil || p.listed.Sub(time.Unix(stat.Ctim.Unix())) < settled {
		p.list() // the host may have installed it since
	}
	if slices.Contains(p.folders, path.Dir(program)) {
		names = []string{path.Base(program)}
	}
	for _, link := range p.links[stat.Ino] {
		reached, links := paths.Follow(link)
		if name := path.Base(link); reached == program && !p.rules.policy.changeable(links[min(1, len(links)):]) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	p.known[program] = names
	return names
}

// maxNames is the most names that one tool has. A program with more, such as busybox, is many tools.
const maxNames = 8

func (p *programs) names(program string, argv []string) []string {
	names := p.onPath(program)
	if len(names) > maxNames && len(argv) > 0 && slices.Contains(names, path.Base(argv[0])) {
		return []string{path.Base(argv[0])}
	}
	return names
}
