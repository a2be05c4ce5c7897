package mcp

import (
	"os"
	"os/exec"
)

func ownGroup(*exec.Cmd) {}

func terminateGroup(p *os.Process) { killGroup(p) }

func killGroup(p *os.Process) { _ = p.Kill() }

// Stdin returns standard input.
func Stdin() *os.File { return os.Stdin }
