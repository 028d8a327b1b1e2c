//go:build !linux

package host

func preferHugePages([]byte) {}
