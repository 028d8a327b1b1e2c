package cpu

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/latte/latte/internal/device/host"
)

// Unit is the source of one shared library.
type Unit struct {
	Name   string // for messages only
	Source string
	Flags  []string // beyond the usual ones
}

// codeFlags returns the flags that every kernel for cpu is compiled with,
// whatever it is linked into. None of them loosens the rules for NaN.
func codeFlags(cpu host.CPU) []string {
	return append(strings.Fields("-O2 -ffp-contract=fast -fno-math-errno -fno-strict-aliasing -Werror=implicit-function-declaration"), cpu.Flags...)
}

func (c *Compiler) libraryFlags(ctx context.Context, cpu host.CPU) []string {
	flags := append(codeFlags(cpu), "-fPIC", "-shared", "-pipe")
	if runtime.GOOS == "linux" {
		flags = append(flags, "-Wl,-Bsymbolic") // a library's calls to itself stay within it
	}
	// gcc would turn short loops that copy or clear into string instructions, which are slow to start.
	if keepLoops := "-fno-tree-loop-distribute-patterns"; c.accepts(ctx, keepLoops) {
		flags = append(flags, keepLoops)
	}
	if cpu.Model != "" && c.accepts(ctx, "-mtune=native") {
		flags = append(flags, "-mtune=native")
	}
	return flags
}

// build returns each unit's library and its key in the cache. It compiles those that the cache lacks.
func (c *Compiler) build(ctx context.Context, cpu host.CPU, units []Unit) ([][]byte, []host.CacheKey, error) {
	common := c.libraryFlags(ctx, cpu)
	recipes, keys := make([]host.Recipe, len(units)), make([]host.CacheKey, len(units))
	for i, unit := range units {
		unit.Flags = slices.Concat(common, unit.Flags, c.extra)
		keys[i] = host.NewCacheKey("cpu", slices.Concat(c.identity, []string{runtime.GOOS, runtime.GOARCH, cpu.Model, unit.Source}, unit.Flags)...)
		recipes[i] = host.Recipe{Key: keys[i], Name: unit.Name, Cost: len(unit.Source), Make: func(ctx context.Context) ([]byte, error) {
			return c.compile(ctx, unit)
		}}
	}
	libraries, err := c.cache.Build(ctx, recipes)
	return libraries, keys, err
}

// Load compiles each unit's library, or finds it in the cache, and opens it. The caller closes them.
func (c *Compiler) Load(ctx context.Context, cpu host.CPU, units ...Unit) ([]*host.Library, error) {
	if err := cpu.Runnable(); err != nil {
		return nil, err
	}
	contents, keys, err := c.build(ctx, cpu, units)
	if err != nil {
		return nil, err
	}
	libraries := make([]*host.Library, len(units))
	for i := range units {
		if libraries[i], err = c.open(keys[i], contents[i]); err != nil {
			_ = host.CloseAll(libraries[:i])
			return nil, c.loadError(units[i].Name, err)
		}
	}
	return libraries, nil
}

// open opens a library in the cache, or else a copy, since any process may have dropped it from there by now.
func (c *Compiler) open(key host.CacheKey, content []byte) (*host.Library, error) {
	library, err := host.OpenLibrary(c.cache.Path(key))
	if err == nil {
		return library, nil
	}
	path := filepath.Join(c.cache.Dir(), "."+rand.Text()) // TMPDIR is often mounted noexec
	defer func() { _ = os.Remove(path) }()
	if os.WriteFile(path, content, 0o600) != nil {
		return nil, err
	}
	return host.OpenLibrary(path)
}

func (c *Compiler) loadError(name string, err error) error {
	for _, symptom := range []string{"failed to map segment", "not permitted", "Permission denied"} {
		if strings.Contains(err.Error(), symptom) {
			return c.cache.Blame("does not let code run, as if mounted noexec", err)
		}
	}
	return fmt.Errorf("loading %s: %w", name, err)
}

func makeScratch() (string, error) {
	scratch, err := os.MkdirTemp("", "latte-build-")
	if err != nil {
		return "", fmt.Errorf("%w: set TMPDIR to a folder that can be written", err)
	}
	return scratch, nil
}

func (c *Compiler) compile(ctx context.Context, unit Unit) ([]byte, error) {
	scratch, err := makeScratch()
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	source, library := filepath.Join(scratch, "kernel.c"), filepath.Join(scratch, "kernel.so")
	if err := os.WriteFile(source, []byte(unit.Source), 0o600); err != nil {
		return nil, err
	}
	if _, err := c.run(ctx, scratch, slices.Concat([]string{source, "-o", library}, unit.Flags, []string{"-lm"})...); err != nil {
		return nil, fmt.Errorf("%s could not compile %s: %w", filepath.Base(c.Command[0]), unit.Name, err)
	}
	return os.ReadFile(library)
}
