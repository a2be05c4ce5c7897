package lidtest

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// MariaDB starts a real server on loopback for the length of a test. It returns a mysql:// URL
// that names no database, for a user with every right.
func MariaDB(tb testing.TB) string {
	tb.Helper()
	server, err := exec.LookPath("/usr/sbin/mariadbd") // not on an ordinary user's PATH
	if err != nil {
		server = Need(tb, "mariadbd")
	}
	// Not tb.TempDir, whose parent the server's user could not enter.
	dir, err := os.MkdirTemp("", "lidgate-mariadb")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = os.RemoveAll(dir) })
	port, log := FreePort(tb), filepath.Join(dir, "log")
	// With no grant tables, it needs no system database either.
	cmd := exec.Command(server, "--no-defaults", "--datadir="+dir, "--tmpdir="+dir, "--socket="+filepath.Join(dir, "socket"),
		"--log-error="+log, "--bind-address=127.0.0.1", "--port="+port, "--skip-grant-tables", "--character-set-server=utf8mb4",
		"--innodb-log-file-size=4M", "--innodb-buffer-pool-size=16M", "--innodb-flush-log-at-trx-commit=0")
	if err := withoutRoot(cmd, dir); err != nil {
		tb.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	address := "127.0.0.1:" + port
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			_ = conn.Close()
			return "mysql://root@" + address + "/"
		}
	}
	text, _ := os.ReadFile(log)
	tb.Fatalf("MariaDB did not start:\n%s", text)
	return ""
}
