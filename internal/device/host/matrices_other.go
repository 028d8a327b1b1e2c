//go:build !linux

package host

func mayUseMatrices() bool { return false }
