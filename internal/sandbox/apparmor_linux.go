package sandbox

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"
)

// packagedProgram is where the Debian package puts the program, beside its own copy of the profile.
const packagedProgram = "/usr/bin/lidgate"

// appArmorProfile returns a profile that lets one program make user namespaces, and changes nothing else.
func appArmorProfile(program string) (name, text string, err error) {
	if !filepath.IsAbs(program) || strings.ContainsAny(program, `"\*?[]{}^@$,#`) || strings.ContainsFunc(program, unicode.IsControl) {
		return "", "", fmt.Errorf("AppArmor would not take %q as a plain path\n\thint: move the program to /usr/local/bin", program)
	}
	if name = "lidgate"; program != packagedProgram {
		sum := sha256.Sum256([]byte(program))
		name = fmt.Sprintf("lidgate-%x", sum[:4])
	}
	return name, fmt.Sprintf(`# Lets Lidgate make the user namespace that its sandbox needs.
# What runs in the sandbox inherits this profile, but seccomp refuses it any further namespace.

abi <abi/4.0>,
include <tunables/global>

profile %s "%s" flags=(unconfined) {
  userns,

  include if exists <local/%[1]s>
}
`, name, program), nil
}

// Fix lifts AppArmor's restriction on user namespaces for one program, and says what it did.
func Fix(program string) (string, error) {
	if h := thisHost(); !h.appArmorRestricts() || h.container() {
		return "nothing to change: --fix only installs an AppArmor profile, and none would help here", nil
	}
	if !hostRoot() {
		return "", fmt.Errorf("installing an AppArmor profile takes root\n\thint: run `sudo %s doctor --fix`", program)
	}
	return installProfile(program, "/etc/apparmor.d", "/sbin/apparmor_parser")
}

func installProfile(program, dir, parser string) (string, error) {
	name, text, err := appArmorProfile(program)
	if err != nil {
		return "", err
	}
	// Loading comes first, so that a profile that this AppArmor rejects is not left to fail at each boot.
	load := exec.Command(parser, "--replace", "--skip-cache") //nolint:noctx // it is brief
	load.Stdin = strings.NewReader(text)
	if output, err := load.CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot load the AppArmor profile: %w", errors.Join(err, errors.New(strings.TrimSpace(string(output)))))
	}
	file := filepath.Join(dir, name)
	if err := os.WriteFile(file, []byte(text), 0o644); err != nil { //nolint:gosec // profiles are public
		return "", err
	}
	done := fmt.Sprintf("installed %s, which lets %s make user namespaces", file, program)
	if !onlyRootReplaces(program) {
		done += "; whoever can replace that file gets the same right, so prefer a copy in /usr/local/bin"
	}
	return done, nil
}

func onlyRootReplaces(file string) bool {
	var stat unix.Stat_t
	if unix.Stat(file, &stat) != nil || stat.Uid != 0 || stat.Mode&0o022 != 0 {
		return false
	}
	return file == "/" || onlyRootReplaces(filepath.Dir(file))
}
