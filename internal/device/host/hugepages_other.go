//go:build !linux

package host

func preferHugePages([]byte) {}

// AvoidHugePages does nothing here.
func AvoidHugePages([]byte) {}
