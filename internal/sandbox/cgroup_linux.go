package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	cgroupMounts = "/sys/fs/cgroup"
	cgroupPrefix = "lidgate-"
	// anyController asks for a cgroup of version 2, each of which counts CPU time.
	anyController = ""
)

// cgroup is one that was made for a sandbox.
type cgroup struct {
	dir string
	// legacy says that it is of version 1.
	legacy bool
	// members is the open file through which the command joins.
	members int
	// lock is the folder, locked for as long as its supervisor lives.
	lock int
}

// cgroups makes a sandbox at most one cgroup in each hierarchy.
type cgroups struct {
	enabled bool
	made    []*cgroup
}

// with returns a cgroup in which a controller works.
func (c *cgroups) with(controller string) (*cgroup, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if !c.enabled || err != nil {
		return nil, errors.New("this host has no cgroups")
	}
	own, legacy := ownCgroup(string(membership), controller)
	parent := own
	if !legacy {
		// Version 2 gives no controller to the children of a cgroup that has processes, as ours
		// does. So the sandbox's goes below the nearest one that hands controllers down.
		for len(parent) > len(cgroupMounts) && len(handedDown(parent)) == 0 && parent != cgroupMounts+"/unified" {
			parent = path.Dir(parent)
		}
		if controller != anyController && !slices.Contains(handedDown(parent), controller) {
			return nil, fmt.Errorf("the %s controller is not delegated to %s", controller, parent)
		}
	}
	for _, group := range c.made {
		if path.Dir(group.dir) == parent {
			return group, nil
		}
	}
	group, err := makeCgroup(parent, legacy)
	if err == nil {
		c.made = append(c.made, group)
	}
	return group, err
}

// ownCgroup returns the folder of this process's cgroup in the hierarchy that has a controller.
func ownCgroup(membership, controller string) (dir string, legacy bool) {
	unified, hybrid := "/", false
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		switch {
		case len(fields) < 3:
		case fields[1] == "":
			unified = fields[2]
		case slices.Contains(strings.Split(fields[1], ","), controller):
			return path.Join(cgroupMounts, fields[1], fields[2]), true
		default:
			hybrid = hybrid || !isUnified(cgroupMounts)
		}
	}
	if hybrid {
		return path.Join(cgroupMounts, "unified", unified), false
	}
	return path.Join(cgroupMounts, unified), false
}

func isUnified(dir string) bool { return unix.Access(dir+"/cgroup.controllers", unix.F_OK) == nil }

func handedDown(dir string) []string {
	text, _ := os.ReadFile(dir + "/cgroup.subtree_control")
	return strings.Fields(string(text))
}

func makeCgroup(parent string, legacy bool) (*cgroup, error) {
	sweep(parent)
	dir, err := os.MkdirTemp(parent, cgroupPrefix)
	if err != nil {
		return nil, fmt.Errorf("cannot make a cgroup in %s: %w", parent, errors.Unwrap(err))
	}
	g := &cgroup{dir: dir, legacy: legacy, members: -1}
	members := "/cgroup.procs"
	if legacy {
		members = "/tasks" // moving one thread takes no machine-wide lock
	}
	if g.lock, err = lockFolder(dir); err == nil {
		g.members, err = unix.Open(dir+members, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use the cgroup %s: %w", dir, err), g.remove())
	}
	return g, nil
}

func lockFolder(dir string) (int, error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		if err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
			closeFD(fd)
			return -1, err
		}
	}
	return fd, err
}

// sweep removes the cgroups that killed supervisors left. A new one is spared, as it may be about to be locked.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), cgroupPrefix) {
			continue
		}
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		if lock, err := lockFolder(path.Join(parent, entry.Name())); err == nil {
			_ = unix.Rmdir(path.Join(parent, entry.Name()))
			closeFD(lock)
		}
	}
}

func (g *cgroup) set(file, value string) error {
	return os.WriteFile(g.dir+"/"+file, []byte(value), 0)
}

// count reads the number after a key in one of the cgroup's files, or with no key its first.
func (g *cgroup) count(file, key string) (int64, error) {
	text, err := os.ReadFile(g.dir + "/" + file)
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(string(text))
	if at := slices.Index(fields, key) + 1; at < len(fields) && (at > 0 || key == "") {
		return strconv.ParseInt(fields[at], 10, 64)
	}
	return 0, fmt.Errorf("%s has no %s", file, key)
}

func (g *cgroup) cpuTime() (time.Duration, error) {
	if g.legacy {
		nanoseconds, err := g.count("cpuacct.usage", "")
		return time.Duration(nanoseconds), err
	}
	microseconds, err := g.count("cpu.stat", "usage_usec")
	return time.Duration(microseconds) * time.Microsecond, err
}

func (g *cgroup) memoryKills() int64 {
	file := "memory.events"
	if g.legacy {
		file = "memory.oom_control"
	}
	kills, _ := g.count(file, "oom_kill")
	return kills
}

func (g *cgroup) remove() error {
	closeFD(g.members)
	defer closeFD(g.lock)
	// A process that has been reaped can take a moment longer to leave its cgroup.
	err := unix.Rmdir(g.dir)
	for pause := time.Millisecond; errors.Is(err, unix.EBUSY) && pause < 2*time.Second; pause *= 2 {
		time.Sleep(pause)
		err = unix.Rmdir(g.dir)
	}
	if err != nil {
		return fmt.Errorf("cannot remove the cgroup %s: %w", g.dir, err)
	}
	return nil
}

func (c *cgroups) remove() (err error) {
	for _, group := range c.made {
		err = errors.Join(err, group.remove())
	}
	c.made = nil
	return err
}
