//go:build !linux

package paths

func plain(string) bool { return false }
