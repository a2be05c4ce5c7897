package lidtest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// PostgresServer is a real PostgreSQL on loopback that lasts as long as one test.
type PostgresServer struct {
	// URL names the database "postgres", as its superuser.
	URL string

	tb        testing.TB
	bin, dir  string
	port      string
	process   *exec.Cmd
	databases atomic.Int64
}

// Postgres starts a server. Subtests can share it, each with a Database of its own.
func Postgres(tb testing.TB) *PostgresServer {
	tb.Helper()
	initdb, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(initdb) == 0 {
		initdb = []string{Need(tb, "initdb")}
	}
	p := &PostgresServer{tb: tb, bin: filepath.Dir(initdb[len(initdb)-1]), port: FreePort(tb)}
	p.URL = p.url("postgres")
	var err error
	// Not tb.TempDir, whose parent the server's user could not enter.
	if p.dir, err = os.MkdirTemp("", "lidgate-pg"); err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		p.Stop()
		_ = os.RemoveAll(p.dir)
	})
	if out, err := p.command("initdb", "-D", p.dir, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync").CombinedOutput(); err != nil {
		tb.Fatalf("initdb: %v\n%s", err, out)
	}
	p.Start()
	return p
}

// FreePort returns a port on loopback for a server that must come back on the same one.
func FreePort(tb testing.TB) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	defer l.Close()
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}

func (p *PostgresServer) url(database string) string {
	return "postgres://postgres@127.0.0.1:" + p.port + "/" + database + "?sslmode=disable"
}

func (p *PostgresServer) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, program), args...)
	cmd.Dir = p.dir
	if err := withoutRoot(cmd, p.dir); err != nil {
		p.tb.Fatal(err)
	}
	return cmd
}

// Start starts the server again after Stop, on the same port and data.
func (p *PostgresServer) Start() {
	p.tb.Helper()
	log, err := os.Create(filepath.Join(p.tb.TempDir(), "log"))
	if err != nil {
		p.tb.Fatal(err)
	}
	defer log.Close()
	p.process = p.command("postgres", "-D", p.dir, "-p", p.port, "-h", "127.0.0.1", "-k", "", "-c", "max_connections=300")
	p.process.Stderr = log
	if err := p.process.Start(); err != nil {
		p.tb.Fatal(err)
	}
	for deadline := time.Now().Add(2 * time.Minute); p.exec("select 1") != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			text, _ := os.ReadFile(log.Name())
			p.tb.Fatalf("PostgreSQL did not start:\n%s", text)
		}
	}
}

// Stop ends the server at once, as a crash would.
func (p *PostgresServer) Stop() {
	if p.process != nil {
		_ = p.process.Process.Signal(quitSignal)
		_ = p.process.Wait()
		p.process = nil
	}
}

// Database makes an empty database and returns its URL.
func (p *PostgresServer) Database(tb testing.TB) string {
	tb.Helper()
	name := fmt.Sprint("test", p.databases.Add(1))
	if err := p.exec("create database " + name); err != nil {
		tb.Fatal(err)
	}
	return p.url(name)
}

func (p *PostgresServer) exec(sql string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, p.URL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

// EachStore runs test twice, for SQLite and for PostgreSQL. url gives the URL of a new, empty store.
func EachStore(t *testing.T, test func(t *testing.T, url func(testing.TB) string)) {
	t.Run("sqlite", func(t *testing.T) {
		test(t, func(tb testing.TB) string { return filepath.Join(tb.TempDir(), "store.db") })
	})
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t).Database) })
}
