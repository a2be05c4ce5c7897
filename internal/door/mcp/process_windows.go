package mcp

import (
	"io"
	"os"
	"os/exec"
)

func ownGroup(*exec.Cmd) {}

func terminateGroup(p *os.Process) { killGroup(p) }

func killGroup(p *os.Process) { _ = p.Kill() }

// Stdio returns standard input and output.
func Stdio() (in io.Reader, out io.Writer, restore func()) { return os.Stdin, os.Stdout, func() {} }
