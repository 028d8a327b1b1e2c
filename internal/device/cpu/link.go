package cpu

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/latte/latte/internal/device/host"
)

// crossCompilers holds the usual name of the compiler for each architecture, on a Linux host of another.
var crossCompilers = map[string]string{"amd64": "x86_64-linux-gnu-gcc", "arm64": "aarch64-linux-gnu-gcc"}

// FindCompilerFor is FindCompiler for an architecture, as GOARCH names it. For another than the host's, it is $CC_ARCH or else a cross gcc.
func FindCompilerFor(ctx context.Context, arch string) (*Compiler, error) {
	if arch == runtime.GOARCH {
		return FindCompiler(ctx)
	}
	setting := "CC_" + strings.ToUpper(arch)
	command := strings.Fields(os.Getenv(setting))
	if len(command) == 0 {
		command = []string{crossCompilers[arch]}
	}
	path, err := exec.LookPath(command[0])
	if err != nil {
		return nil, fmt.Errorf("there is no C compiler for %s: install %s, or set %s", arch, command[0], setting)
	}
	return UseCompiler(ctx, append([]string{path}, command[1:]...)...)
}

// Link returns one shared library of all the units. It assumes no more of the CPU than each unit's own flags do.
func (c *Compiler) Link(ctx context.Context, units ...Unit) ([]byte, error) {
	units = slices.Clone(units)
	for i := range units {
		units[i].Flags = append([]string{"-c"}, units[i].Flags...)
	}
	contents, _, err := c.build(ctx, host.CPU{}, units)
	if err != nil {
		return nil, err
	}
	scratch, err := makeScratch()
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	objects := make([]string, len(contents))
	for i, content := range contents {
		objects[i] = filepath.Join(scratch, fmt.Sprintf("%d.o", i))
		if err := os.WriteFile(objects[i], content, 0o600); err != nil {
			return nil, err
		}
	}
	library := filepath.Join(scratch, "library.so")
	if _, err := c.run(ctx, scratch, slices.Concat(objects, c.libraryFlags(ctx, host.CPU{}), c.extra, []string{"-o", library, "-lm", "-pthread"})...); err != nil {
		return nil, fmt.Errorf("%s could not link the library: %w", filepath.Base(c.Command[0]), err)
	}
	return os.ReadFile(library)
}
