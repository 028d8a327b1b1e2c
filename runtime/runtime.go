// Package runtime tells what lattec finds on this machine, and manages its
// cache of compiled kernels. docs/runtime.md lists the settings that it follows.
package runtime

import (
	"context"
	"time"

	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/host"
)

// Host describes the machine as this process can use it.
type Host struct {
	CPU     string // the kind of processor, as tuning records name it
	Target  string // the instruction set that kernels use: avx512, avx2, neon or portable
	Threads int    // how many a run uses by default
	Memory  int64  // the bytes that are still available
}

// FindHost describes the machine. It fails if LATTE_TARGET or LATTE_NUM_THREADS is bad.
func FindHost() (Host, error) {
	cpu, err := host.DefaultCPU()
	if err != nil {
		return Host{}, err
	}
	threads, err := host.Threads()
	if err != nil {
		return Host{}, err
	}
	return Host{host.Identity(), cpu.Name, threads, host.AvailableMemory()}, nil
}

// Compiler describes a C compiler.
type Compiler struct {
	Command []string // its path, and any arguments from $CC
	Version string
}

// FindCompiler returns the compiler that kernels are built with: $CC, or else
// cc, gcc or clang. With none, the error says how to install one.
func FindCompiler(ctx context.Context) (Compiler, error) {
	found, err := cpu.FindCompiler(ctx)
	if err != nil {
		return Compiler{}, err
	}
	return Compiler{found.Command, found.Version}, nil
}

// CacheDir returns the folder of the cache, which it makes if need be.
func CacheDir() (string, error) {
	c, err := host.DefaultCache()
	if err != nil {
		return "", err
	}
	return c.Dir(), nil
}

// CacheEntry describes one file of the cache.
type CacheEntry struct {
	Kind     string // such as "cpu" for a compiled kernel
	Path     string
	Bytes    int64
	Modified time.Time
}

// ListCache returns the cache's entries of the given kinds, or of all kinds if none is given.
func ListCache(kinds ...string) ([]CacheEntry, error) { return visit((*host.Cache).List, kinds) }

// CleanCache removes and returns the entries that ListCache would.
// Programs that are running keep the kernels that they have loaded.
func CleanCache(kinds ...string) ([]CacheEntry, error) { return visit((*host.Cache).Clean, kinds) }

func visit(action func(*host.Cache, ...string) ([]host.CacheEntry, error), kinds []string) ([]CacheEntry, error) {
	c, err := host.DefaultCache()
	if err != nil {
		return nil, err
	}
	found, err := action(c, kinds...)
	entries := make([]CacheEntry, len(found))
	for i, e := range found {
		entries[i] = CacheEntry{e.Kind, c.Path(e.CacheKey), e.Bytes, e.Modified}
	}
	return entries, err
}
