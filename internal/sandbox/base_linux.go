package sandbox

import (
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// Until the pivot, init's root is the host's and its working folder is the sandbox's. So in a
// batch an absolute path is the host's, and a relative one is inside.

// The store is a folder that the command cannot enter. It holds what mounts are made from.
const (
	store        = "dev/.lidgate"
	hiddenFile   = store + "/file"
	hiddenFolder = store + "/folder"
	// shadows has stacked on it the copies on which folders are pinned while the sandbox runs.
	shadows = store + "/shadows"
)

const (
	attrInert    = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	attrReadOnly = attrInert | unix.MOUNT_ATTR_RDONLY
	attrDevice   = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC | unix.MOUNT_ATTR_RDONLY
)

// base is the part of a sandbox that no Spec changes.
type base struct {
	batch
	root, umask, proc result
}

func newBase() *base {
	b := &base{batch: batch{calls: make([]call, 0, 96)}}
	b.try(unix.SYS_PRCTL, unix.PR_SET_NAME, "sandbox-init")
	b.doing("map the user into a namespace", "")
	b.writeFile("/proc/self/setgroups", 0, 0, []byte("deny"))
	b.writeFile("/proc/self/uid_map", 0, 0, fmt.Appendf(nil, "%d %[1]d 1", os.Geteuid()))
	b.writeFile("/proc/self/gid_map", 0, 0, fmt.Appendf(nil, "%d %[1]d 1", os.Getegid()))
	b.doing("create the mount and network namespaces", "")
	b.add(unix.SYS_UNSHARE, unix.CLONE_NEWNS|unix.CLONE_NEWNET|unix.CLONE_NEWIPC|unix.CLONE_NEWUTS)
	b.addLoopback()
	b.addRoot()
	b.addDevices()
	b.doing("mount", "/proc")
	b.mkdir("proc", 0o555)
	b.proc = b.mountProc("")
	return b
}

// descriptors returns those that the batch left open, once it has run.
func (b *base) descriptors() []int {
	if root := b.calls[b.root]; root.ran && root.result >= 0 {
		return []int{root.result}
	}
	return nil
}

func (b *base) addLoopback() {
	b.doing("bring up the loopback interface", "")
	request, _ := unix.NewIfreq("lo")
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	socket := b.open(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	b.add(unix.SYS_IOCTL, socket, unix.SIOCSIFFLAGS, request)
	b.close(socket)
}

func (b *base) addRoot() {
	b.doing("mount the sandbox's root", "")
	b.add(unix.SYS_MOUNT, 0, "/", 0, unix.MS_REC|unix.MS_PRIVATE, 0)
	config := b.open(unix.SYS_FSOPEN, "tmpfs", unix.FSOPEN_CLOEXEC)
	b.add(unix.SYS_FSCONFIG, config, unix.FSCONFIG_SET_STRING, "mode", "755", 0)
	b.add(unix.SYS_FSCONFIG, config, unix.FSCONFIG_CMD_CREATE, 0, 0, 0)
	b.root = b.add(unix.SYS_FSMOUNT, config, unix.FSMOUNT_CLOEXEC, attrInert)
	b.close(config)
	b.add(unix.SYS_MOVE_MOUNT, b.root, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH)
	b.add(unix.SYS_FCHDIR, b.root)
	b.umask = b.add(unix.SYS_UMASK, 0)
}

func (b *base) addDevices() {
	b.doing("make", "/dev")
	b.mkdir("dev", 0o755)
	b.mkdir(store, 0)
	b.mkdir(hiddenFolder, 0)
	b.mkdir(shadows, 0)
	b.touch(hiddenFile)
	for _, name := range [...]string{"null", "zero", "full", "random", "urandom"} {
		b.bindDevice("/dev/"+name, "dev/"+name)
	}
	for _, link := range [...][2]string{
		{"fd", "/proc/self/fd"}, {"stdin", "fd/0"}, {"stdout", "fd/1"}, {"stderr", "fd/2"}, {"ptmx", "pts/ptmx"},
	} {
		b.add(unix.SYS_SYMLINKAT, link[1], unix.AT_FDCWD, "dev/"+link[0])
	}
	b.mkdir("dev/pts", 0o755)
	b.add(unix.SYS_MOUNT, "devpts", "dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620")
}

// mountProc tries to mount /proc. Init is hidden there, as its command line is the supervisor's.
func (b *batch) mountProc(options string) result {
	return b.try(unix.SYS_MOUNT, "proc", "proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "hidepid=ptraceable"+options)
}

func (b *batch) mkdir(dir string, mode int) {
	b.calls[b.add(unix.SYS_MKDIRAT, unix.AT_FDCWD, dir, mode)].tolerate = unix.EEXIST
}

func (b *batch) mkdirAll(dir string) {
	if dir != "." {
		b.mkdirAll(path.Dir(dir))
		b.mkdir(dir, 0o755)
	}
}

func (b *batch) touch(file string) {
	b.calls[b.add(unix.SYS_MKNODAT, unix.AT_FDCWD, file, unix.S_IFREG, 0)].tolerate = unix.EEXIST
}

// bindDevice shows a device. The mount is read-only, which stops chmod but not writing to it.
func (b *batch) bindDevice(source, target string) {
	b.touch(target)
	b.attach(b.copyTree(unix.AT_FDCWD, source, 0, attrDevice), unix.AT_FDCWD, target)
}

// locate opens a path with no link among its folders. A link at its end is not followed.
func (b *batch) locate(file string) result { return b.locateIn(unix.AT_FDCWD, file) }

func (b *batch) locateIn(dir int, file string) result {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	return b.open(unix.SYS_OPENAT2, dir, file, how, unix.SizeofOpenHow)
}

// copyTree makes a detached copy of the mounts at and below a path, with attrs set on each.
func (b *batch) copyTree(dir any, file string, flags int, attrs uint64) result {
	tree := b.open(unix.SYS_OPEN_TREE, dir, file, flags|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH)
	b.restrict(tree, "", unix.AT_RECURSIVE, attrs)
	return tree
}

func (b *batch) restrict(dir any, file string, flags int, attrs uint64) {
	b.add(unix.SYS_MOUNT_SETATTR, dir, file, flags|unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: attrs}, unix.MOUNT_ATTR_SIZE_VER0)
}

// attach mounts a detached tree, and closes it.
func (b *batch) attach(tree result, dir any, file string) {
	b.add(unix.SYS_MOVE_MOUNT, tree, "", dir, file, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	b.close(tree)
}

func hiddenSource(folder bool) string {
	if folder {
		return hiddenFolder
	}
	return hiddenFile
}

// cover hides a path if it exists.
func (b *batch) cover(file string, folder bool) {
	target := b.locate(file)
	b.attach(b.copyTree(unix.AT_FDCWD, hiddenSource(folder), 0, attrReadOnly), target, "")
	b.close(target)
	b.skipOn(target, unix.ENOENT)
}

// pivot makes the sandbox's root the only one, and read-only.
func (b *batch) pivot() {
	b.doing("enter the sandbox's root", "")
	b.restrict(unix.AT_FDCWD, "", 0, unix.MOUNT_ATTR_RDONLY)
	b.add(unix.SYS_PIVOT_ROOT, ".", ".")
	b.add(unix.SYS_UMOUNT2, ".", unix.MNT_DETACH)
}
