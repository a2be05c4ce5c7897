//go:build linux

package run_test

import "testing"

// A folder of an overlay keeps its upper layer's change time when a lower layer gains a file.
func TestAFileThatALowerLayerGainsIsHidden(t *testing.T) {
	h := host(t, "unshare")
	h.Start("unshare", "--map-root-user", "--mount", "bash", "-ec", `
		mkdir ../layers merged; mount -t tmpfs layers ../layers; mkdir -p ../layers/{lower/{1..200},upper/1,work}
		with() { (cd ../layers; mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work $OLDPWD/merged); "$@" || true; umount merged; }
		sleep 2.1 # until the times are believed
		with $lidgate run true
		echo hunter2 > ../layers/lower/1/.env; echo shown > ../layers/lower/1/plain
		with $lidgate run -- bash -c 'cat merged/1/{.env,plain}'`).Wait().Want(0, "shown").Without("hunter2")
}
