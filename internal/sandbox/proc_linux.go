package sandbox

import "golang.org/x/sys/unix"

// finishProc settles /proc. A container masks parts of its own, and the kernel then refuses a
// fresh one, which would unmask them.
func (s *Sandbox) finishProc(b *batch, rules *ruleset) error {
	if !s.kernel.mountsProc || s.base.errno(s.base.proc) != 0 {
		own, err := s.replaceProc()
		if err != nil {
			return err
		}
		if !own {
			// Links such as /proc/self/exe need no right, and lead nowhere for an outside process.
			for _, name := range [...]string{"cpuinfo", "meminfo", "stat", "uptime", "loadavg", "version", "filesystems"} {
				rules.allow(s.view, "/proc/"+name, unix.LANDLOCK_ACCESS_FS_READ_FILE)
			}
			return nil
		}
	}
	rules.allow(s.view, "/proc", rightsRead|rightsChange)
	b.doing("restrict", "/proc")
	if hostRoot() || s.spec.Exec != nil {
		// Root can write to /proc/sys with no capability, and anyone to a judged command's memory.
		b.restrict(unix.AT_FDCWD, "proc", 0, unix.MOUNT_ATTR_RDONLY)
	}
	if hostRoot() {
		// Only their mode keeps these from other users.
		for _, name := range [...]string{"kpageflags", "kpagecount", "kpagecgroup", "slabinfo", "vmallocinfo", "timer_list", "pagetypeinfo", "keys"} {
			b.cover("proc/"+name, false)
		}
	}
	return nil
}

// replaceProc mounts the best /proc that the host allows, and says whether it is the sandbox's own.
func (s *Sandbox) replaceProc() (own bool, err error) {
	var b batch
	b.doing("mount", "/proc")
	if s.kernel.mountsProc {
		processesOnly := b.mountProc(",subset=pid")
		if err := s.init.run(&b); err != nil {
			return false, err
		}
		if b.errno(processesOnly) == 0 {
			s.notices = append(s.notices, "/proc shows only processes, because this host masks parts of its own; see `lidgate doctor`")
			return true, nil
		}
	}
	b.calls = nil
	b.attach(b.copyTree(unix.AT_FDCWD, "/proc", 0, attrReadOnly|unix.MOUNT_ATTR_NOEXEC), unix.AT_FDCWD, "proc")
	s.notices = append(s.notices, "most of /proc cannot be read, because this host masks parts of its own; see `lidgate doctor`")
	return false, s.init.run(&b)
}
