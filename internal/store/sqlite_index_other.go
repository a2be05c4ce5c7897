//go:build !linux

package store

func clearIndex(string) (release func()) { return func() {} }
