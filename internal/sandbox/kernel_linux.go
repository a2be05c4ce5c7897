package sandbox

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// withoutVariable lists, by name, features to treat as missing, so that one machine can test what
// older ones do. It weakens nothing: each protection then holds by other means or stops the start.
const withoutVariable = "LIDGATE_KERNEL_WITHOUT"

// The versions of Landlock that brought what the sandbox uses.
const (
	landlockRenames  = 2 // Linux 5.19
	landlockTruncate = 3 // Linux 6.2
	landlockScopes   = 6 // Linux 6.12
	landlockSockets  = 9
)

// kernel is what the sandbox may try on this host.
type kernel struct {
	landlock   int
	notifies   bool
	mountsProc bool
	cgroups    bool
	inotify    bool
	threadFDs  bool
}

func (k kernel) guardsTruncate() bool { return k.landlock >= landlockTruncate }
func (k kernel) guardsSignals() bool  { return k.landlock >= landlockScopes }
func (k kernel) guardsSockets() bool  { return k.landlock >= landlockSockets }

func probeKernel() (kernel, error) {
	k := kernel{notifies: true, mountsProc: true, cgroups: true, inotify: true, threadFDs: true}
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno == 0 {
		k.landlock = int(version)
	}
	for name := range strings.FieldsFuncSeq(os.Getenv(withoutVariable), func(r rune) bool { return r == ',' || r == ' ' }) {
		if err := k.drop(name); err != nil {
			return k, err
		}
	}
	switch {
	case k.landlock >= landlockRenames:
		return k, nil
	case errno == unix.EOPNOTSUPP:
		return k, errors.New("this kernel has Landlock switched off\n\thint: add landlock to the lsm= list on the kernel's command line, and reboot")
	}
	return k, fmt.Errorf("this kernel lacks Landlock version %d\n\thint: %s", landlockRenames, thisHost().kernelFix())
}

func (k *kernel) drop(name string) error {
	if version, ok := map[string]int{
		"landlock": 1, "landlock-renames": landlockRenames, "landlock-truncate": landlockTruncate,
		"landlock-scopes": landlockScopes, "landlock-sockets": landlockSockets,
	}[name]; ok {
		k.landlock = min(k.landlock, version-1)
		return nil
	}
	feature := map[string]*bool{
		"seccomp-listener": &k.notifies, "proc": &k.mountsProc, "cgroups": &k.cgroups,
		"inotify": &k.inotify, "thread-pidfds": &k.threadFDs,
	}[name]
	if feature == nil {
		return fmt.Errorf("%s names an unknown feature %q", withoutVariable, name)
	}
	*feature = false
	return nil
}
