package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// host reads the signs of what kind of machine this is.
type host struct{ root fs.FS }

func thisHost() host { return host{os.DirFS("/")} }

func (h host) read(file string) string {
	text, _ := fs.ReadFile(h.root, file)
	return strings.TrimSpace(string(text))
}

func (h host) has(file string) bool {
	_, err := fs.Stat(h.root, file)
	return err == nil
}

func (h host) wsl() bool {
	return strings.Contains(strings.ToLower(h.read("proc/sys/kernel/osrelease")), "microsoft")
}

func (h host) container() bool {
	return h.has(".dockerenv") || h.has("run/.containerenv") || h.has("var/run/secrets/kubernetes.io")
}

func (h host) appArmorRestricts() bool {
	return h.read("proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1"
}

// kernelFix says how to get a kernel that is new enough.
func (h host) kernelFix() string {
	switch {
	case h.wsl() && strings.HasSuffix(h.read("proc/sys/kernel/osrelease"), "-Microsoft"):
		return "this is WSL1, which has no Linux kernel; in Windows, run `wsl --set-version DISTRIBUTION 2`"
	case h.wsl():
		return "in Windows, run `wsl --update` and then `wsl --shutdown`"
	case h.container():
		return "the container's host needs Linux 5.19 or later, and its seccomp profile must allow the landlock calls"
	case strings.Contains(h.read("etc/os-release"), `VERSION_ID="22.04"`):
		return "run `sudo apt install linux-generic-hwe-22.04`, and reboot"
	}
	return "the sandbox needs Linux 5.19 or later, built with CONFIG_SECURITY_LANDLOCK"
}

// namespaceFix names the least invasive change that lets this user make namespaces.
func (h host) namespaceFix() string {
	switch {
	case h.has(store):
		return "this is a Lidgate sandbox already, and sandboxes do not nest"
	case h.container() && h.appArmorRestricts():
		return containerFix + "; its Ubuntu host restricts them too, so in place of apparmor=unconfined name a profile that has the rule `userns,`"
	case h.container():
		return containerFix
	case h.appArmorRestricts():
		return "AppArmor restricts user namespaces here; `sudo lidgate doctor --fix` allows them for this program alone"
	case h.read("proc/sys/kernel/unprivileged_userns_clone") == "0":
		return "user namespaces are switched off; run `sudo sysctl kernel.unprivileged_userns_clone=1`"
	case h.read("proc/sys/user/max_user_namespaces") == "0":
		return "user namespaces are switched off; run `sudo sysctl user.max_user_namespaces=15000`"
	case h.wsl():
		return h.kernelFix()
	case strings.Contains(h.read("proc/self/status"), "Seccomp:\t2"):
		return "a seccomp filter forbids namespaces here; in a systemd unit, remove RestrictNamespaces= and allow @mount"
	}
	return "this user may not make namespaces; they are refused in a chroot, and beyond the limits in /proc/sys/user"
}

const containerFix = "this container forbids namespaces; start it with --security-opt seccomp=unconfined " +
	"--security-opt apparmor=unconfined --security-opt systempaths=unconfined, which adds no capability"

// explain adds the fix to an error from making the namespaces.
func explain(err error) error {
	for _, refused := range [...]unix.Errno{unix.EPERM, unix.EACCES, unix.ENOSPC, unix.EUSERS, unix.EINVAL, unix.ENOSYS} {
		if errors.Is(err, refused) {
			return fmt.Errorf("%w\n\thint: %s", err, thisHost().namespaceFix())
		}
	}
	return err
}
