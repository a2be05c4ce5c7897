package sandbox

import (
	"cmp"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// mounter turns a tree into init's calls.
type mounter struct {
	*batch
	// made holds the folders of the root's tmpfs that exist already.
	made   map[string]bool
	stored int
}

func (b *batch) mountTree(t *tree) {
	m := mounter{batch: b, made: map[string]bool{".": true, "dev": true}}
	for _, n := range t.nodes {
		b.doing("mount", strconv.Quote(n.Path))
		m.mount(n)
	}
	for _, n := range t.nodes {
		if n.Kind == Tmpfs {
			m.pin(n, n.backing)
		}
	}
}

// pin covers n's pins in a copy of n that the command cannot reach. The kernel will not rename or
// remove a folder that is a mount point anywhere in the namespace, and a mount on a copy adds no
// boundary that renames of the files in that folder would have to cross.
func (m *mounter) pin(n *node, copied string) {
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(n.pins))) {
		m.cover(copied+n.below(dir), true)
	}
}

func (m *mounter) mount(n *node) {
	switch {
	case n.bound():
		m.mountHost(n)
	case n.Kind == Hidden && !n.inhabited:
		m.cover(n.Path[1:], n.folder())
	case n.Kind == Tmpfs || n.parent.bound():
		m.stored++
		n.backing = store + "/" + strconv.Itoa(m.stored)
		m.made[store] = true
		m.create(n, n.backing)
		m.makeMountPoint(n)
		m.place(n, m.copyTree(unix.AT_FDCWD, n.backing, unix.AT_SYMLINK_NOFOLLOW, n.attrs()))
	default:
		n.backing = n.inParent()
		m.create(n, n.backing)
	}
}

func (m *mounter) mountHost(n *node) {
	m.makeMountPoint(n)
	if len(n.pins) > 0 {
		m.place(n, m.copyHost(n))
		m.pin(n, n.Path[1:])
	}
	m.place(n, m.copyHost(n))
}

func (m *mounter) copyHost(n *node) result {
	if n.Source != "" {
		return m.copyTree(unix.AT_FDCWD, n.Source, 0, n.attrs())
	}
	source := m.locate(n.Path)
	tree := m.copyTree(source, "", 0, n.attrs())
	m.close(source)
	return tree
}

// place mounts a detached tree at n's path. Only in a host's folder could a link lead it astray.
func (m *mounter) place(n *node, tree result) {
	if n.parent.Path == "/" {
		m.attach(tree, unix.AT_FDCWD, n.Path[1:])
		return
	}
	target := m.locate(n.Path[1:])
	m.attach(tree, target, "")
	m.close(target)
}

// inParent returns where n lies in the root's tmpfs, when its parent does.
func (n *node) inParent() string { return path.Join(n.parent.backing, n.parent.below(n.Path)) }

func (m *mounter) makeMountPoint(n *node) {
	if n.parent.bound() {
		return
	}
	if n.folder() {
		m.makeFolders(n.inParent())
		return
	}
	m.makeFolders(path.Dir(n.inParent()))
	m.touch(n.inParent())
}

func (m *mounter) makeFolders(dir string) {
	if !m.made[dir] {
		m.makeFolders(path.Dir(dir))
		m.mkdir(dir, 0o755)
		m.made[dir] = true
	}
}

// create makes n's content at a path of the root's tmpfs.
func (m *mounter) create(n *node, at string) {
	m.makeFolders(path.Dir(at))
	switch n.Kind {
	case Symlink:
		m.add(unix.SYS_SYMLINKAT, n.Source, unix.AT_FDCWD, at)
	case File:
		m.writeFile(at, unix.O_CREAT|unix.O_EXCL, int(cmp.Or(n.Mode.Perm(), 0o644)), n.Data)
	default:
		m.mkdir(at, n.folderMode())
		m.made[at] = true
	}
}

func (n *node) folderMode() int {
	switch {
	case n.Kind == Hidden:
		return 0o111
	case n.Path == "/tmp" || n.Path == "/var/tmp" || n.Path == "/dev/shm":
		return 0o1777
	}
	return int(cmp.Or(n.Mode.Perm(), 0o755))
}

func (n *node) writable() bool { return n.Kind == Writable || n.Kind == NoDelete || n.Kind == Tmpfs }

func (n *node) attrs() uint64 {
	attrs := uint64(attrInert)
	if !n.writable() {
		attrs |= unix.MOUNT_ATTR_RDONLY
	}
	if n.NoExec {
		attrs |= unix.MOUNT_ATTR_NOEXEC
	}
	if n.bound() && within(n.host, "/dev") {
		attrs &^= unix.MOUNT_ATTR_NODEV
	}
	return attrs
}

// fill writes the Data of Files that were mounted empty.
func (b *batch) fill(t *tree, late map[string][]byte) {
	for file, data := range late {
		if n := t.byPath[file]; n != nil && n.Kind == File {
			n.Data = data
			b.doing("write", strconv.Quote(file))
			b.writeFile(n.backing, 0, 0, data)
		}
	}
}

// boundTempSpace sizes the one tmpfs that holds every Tmpfs mount, leaving room for Files.
func (b *batch) boundTempSpace(t *tree, bytes int64) {
	page := int64(os.Getpagesize())
	files := bytes/page + 4*int64(len(t.nodes)) + 1024
	for _, n := range t.nodes {
		bytes += (int64(len(n.Data)) + page - 1) / page * page
	}
	b.doing("bound the temporary space", "")
	config := b.open(unix.SYS_FSPICK, unix.AT_FDCWD, "", unix.FSPICK_CLOEXEC|unix.FSPICK_EMPTY_PATH)
	b.add(unix.SYS_FSCONFIG, config, unix.FSCONFIG_SET_STRING, "size", strconv.FormatInt(bytes, 10), 0)
	b.add(unix.SYS_FSCONFIG, config, unix.FSCONFIG_SET_STRING, "nr_inodes", strconv.FormatInt(files, 10), 0)
	b.add(unix.SYS_FSCONFIG, config, unix.FSCONFIG_CMD_RECONFIGURE, 0, 0, 0)
	b.close(config)
}
