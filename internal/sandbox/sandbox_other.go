//go:build !linux

package sandbox

import (
	"context"
	"net"
	"syscall"
)

// Sandbox cannot be made on this system.
type Sandbox struct{}

// New returns ErrUnsupported.
func New() (*Sandbox, error) { return nil, ErrUnsupported }

// Start builds the file tree and starts the command. It may be called once.
func (*Sandbox) Start(Spec) error { return ErrUnsupported }

// Wait returns when the command has ended and every other process inside is dead.
func (*Sandbox) Wait() (Exit, error) { return Exit{}, ErrUnsupported }

// Signal sends a signal to the command.
func (*Sandbox) Signal(syscall.Signal) error { return ErrUnsupported }

// Kill ends every process inside.
func (*Sandbox) Kill() {}

// Close kills the sandbox and frees it. The caller closes its own listeners and connections.
func (*Sandbox) Close() error { return nil }

// Mask covers a path of the running sandbox as Hidden or ReadOnly, and keeps it covered.
func (*Sandbox) Mask(string, Kind) error { return ErrUnsupported }

// Listen listens inside, on "tcp" (an IP address and port) or, before Start, on "unix" (a path
// that lies under no Mount, such as /run/lidgate/gate.sock).
func (*Sandbox) Listen(_, _ string) (net.Listener, error) { return nil, ErrUnsupported }

// ListenPacket listens inside, on "udp".
func (*Sandbox) ListenPacket(_, _ string) (net.PacketConn, error) { return nil, ErrUnsupported }

// Dial connects to a "tcp" server inside, by IP address and port.
func (*Sandbox) Dial(_ context.Context, _, _ string) (net.Conn, error) { return nil, ErrUnsupported }

// Notices lists, after Start, what works less well on this host, for the caller to print.
func (*Sandbox) Notices() []string { return nil }

// Examine tries each feature for real. probe is a command that calls Probe.
func Examine([]string) []Check {
	return []Check{Check{Name: "sandbox", Required: true}.failed(ErrUnsupported)}
}

// Probe does Examine's bidding inside a sandbox.
func Probe(string) error { return ErrUnsupported }

// Fix lifts AppArmor's restriction on user namespaces for one program, and says what it did.
func Fix(string) (string, error) { return "", ErrUnsupported }
