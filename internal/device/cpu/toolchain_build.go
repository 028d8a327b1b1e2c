package cpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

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

// build is one distinct library.
type build struct {
	Unit
	key host.CacheKey
}

// Build makes sure that the cache holds each unit's library, and returns their
// paths. It compiles those that are missing in parallel, each distinct one once.
func (c *Compiler) Build(ctx context.Context, cpu host.CPU, units ...Unit) ([]string, error) {
	common := c.libraryFlags(ctx, cpu)
	paths := make([]string, len(units))
	var builds []build
	seen := map[host.CacheKey]bool{}
	for i, unit := range units {
		unit.Flags = slices.Concat(common, unit.Flags, c.extra)
		key := host.NewCacheKey("cpu", slices.Concat(c.identity, []string{runtime.GOOS, runtime.GOARCH, cpu.Model, unit.Source}, unit.Flags)...)
		paths[i] = c.cache.Path(key)
		host.Note(ctx, key)
		if !seen[key] {
			if _, cached := c.cache.Get(key); !cached {
				builds = append(builds, build{unit, key})
			}
		}
		seen[key] = true
	}
	if err := c.buildAll(ctx, builds); err != nil {
		return nil, err
	}
	return paths, nil
}

// Load is Build, and then opens each library. The caller closes them.
func (c *Compiler) Load(ctx context.Context, cpu host.CPU, units ...Unit) ([]*host.Library, error) {
	if err := cpu.Runnable(); err != nil {
		return nil, err
	}
	paths, err := c.Build(ctx, cpu, units...)
	if err != nil {
		return nil, err
	}
	libraries := make([]*host.Library, len(paths))
	for i, path := range paths {
		if libraries[i], err = c.open(ctx, cpu, units[i], path); err != nil {
			_ = host.CloseAll(libraries[:i])
			return nil, err
		}
	}
	return libraries, nil
}

// open builds a library once more if another process has cleaned the cache since.
func (c *Compiler) open(ctx context.Context, cpu host.CPU, unit Unit, path string) (*host.Library, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if _, err := c.Build(ctx, cpu, unit); err != nil {
			return nil, err
		}
	}
	library, err := host.OpenLibrary(path)
	if err != nil {
		return nil, c.loadError(unit.Name, err)
	}
	return library, nil
}

func (c *Compiler) loadError(name string, err error) error {
	for _, symptom := range []string{"failed to map segment", "not permitted", "Permission denied"} {
		if strings.Contains(err.Error(), symptom) {
			return c.cache.Blame("does not let code run, as if mounted noexec", err)
		}
	}
	return fmt.Errorf("loading %s: %w", name, err)
}

// compilers has a slot for each compiler that the process may run at once.
var compilers = sync.OnceValue(func() chan struct{} { return make(chan struct{}, host.Cores()) })

func (c *Compiler) buildAll(parent context.Context, builds []build) error {
	// The longest go first, so that no core is left waiting for one at the end.
	slices.SortStableFunc(builds, func(a, b build) int { return cmp.Compare(len(b.Source), len(a.Source)) })
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	var running sync.WaitGroup
	for _, b := range builds {
		select {
		case compilers() <- struct{}{}:
			running.Go(func() {
				defer func() { <-compilers() }()
				if err := c.buildOnce(ctx, b); err != nil {
					stop(err)
				}
			})
		case <-ctx.Done():
		}
	}
	running.Wait()
	return context.Cause(ctx)
}

// underway holds a channel for each library that is being built, by its path.
var underway sync.Map

// buildOnce waits for a goroutine that is building the same library, rather than repeat its work.
func (c *Compiler) buildOnce(ctx context.Context, b build) error {
	path, done := c.cache.Path(b.key), make(chan struct{})
	for {
		other, busy := underway.LoadOrStore(path, done)
		if !busy {
			break
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer close(done)
	defer underway.Delete(path)
	if _, cached := c.cache.Get(b.key); cached {
		return nil
	}
	library, err := c.compile(ctx, b.Unit)
	if err != nil {
		return fmt.Errorf("%s could not compile %s: %w", filepath.Base(c.Command[0]), b.Name, err)
	}
	return c.cache.Put(b.key, library)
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
		return nil, err
	}
	return os.ReadFile(library)
}
