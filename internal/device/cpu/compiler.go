package cpu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/latte/latte/internal/device/host"
)

const advice = "install one with `apt install gcc` (Debian, Ubuntu), `dnf install gcc` (Fedora), " +
	"`apk add build-base` (Alpine) or `xcode-select --install` (macOS), or set CC to gcc or clang"

// Compiler is a C compiler that takes gcc's options. It is safe for concurrent use.
type Compiler struct {
	// Command is the program's path, and the arguments that came with it in $CC.
	Command []string
	// Version is the first line that it prints for --version.
	Version string

	cache    *host.Cache
	identity []string // changes whenever its output might
	extra    []string // from LATTE_CFLAGS
}

// FindCompiler returns $CC, or else the first of cc, gcc and clang on the PATH, working
// with the default cache. It runs the compiler only if the cache has not met it.
func FindCompiler(ctx context.Context) (*Compiler, error) {
	command, err := findCommand()
	if err != nil {
		return nil, err
	}
	return UseCompiler(ctx, command...)
}

// UseCompiler is FindCompiler for a given program and its first arguments, such as a wrapper round the compiler.
func UseCompiler(ctx context.Context, command ...string) (_ *Compiler, err error) {
	c := &Compiler{Command: command, extra: strings.Fields(os.Getenv("LATTE_CFLAGS"))}
	if c.cache, err = host.DefaultCache(); err != nil {
		return nil, err
	}
	var times []string
	c.identity, times = stamp(command)
	version, err := c.remember(slices.Concat(c.identity, times), func() (string, error) { return c.run(ctx, "", "--version") })
	if err != nil {
		return nil, fmt.Errorf("the C compiler %s does not work: %w", command[0], err)
	}
	c.Version, _, _ = strings.Cut(version, "\n")
	c.identity = append(c.identity, version)
	return c, nil
}

func findCommand() ([]string, error) {
	setting := strings.TrimSpace(os.Getenv("CC"))
	if setting == "" {
		for _, name := range []string{"cc", "gcc", "clang"} {
			if path, err := exec.LookPath(name); err == nil {
				return []string{path}, nil
			}
		}
		return nil, errors.New("there is no C compiler on the PATH: " + advice)
	}
	// A path may have spaces in it.
	for _, words := range [][]string{{setting}, strings.Fields(setting)} {
		if path, err := exec.LookPath(words[0]); err == nil {
			return append([]string{path}, words[1:]...), nil
		}
	}
	return nil, fmt.Errorf("CC is %q, but there is no such C compiler: %s", setting, advice)
}

// stamp describes the words of a command, and the programs that they name: "ccache gcc" has two.
func stamp(command []string) (contents, times []string) {
	for _, word := range command {
		contents = append(contents, word)
		if path, err := exec.LookPath(word); err == nil {
			if info, err := os.Stat(path); err == nil {
				contents = append(contents, strconv.FormatInt(info.Size(), 10))
				times = append(times, strconv.FormatInt(info.ModTime().UnixNano(), 10))
			}
		}
	}
	return contents, times
}

// remember returns a fact about the compiler, and asks for it only once.
func (c *Compiler) remember(question []string, ask func() (string, error)) (string, error) {
	key := host.NewCacheKey("compiler", question...)
	if answer, ok := c.cache.Get(key); ok {
		return string(answer), nil
	}
	answer, err := ask()
	if err == nil {
		_ = c.cache.Put(key, []byte(answer)) // a read-only cache may still hold every kernel
	}
	return answer, err
}

// accepts reports whether the compiler takes a flag without complaint.
func (c *Compiler) accepts(ctx context.Context, flag string) bool {
	answer, _ := c.remember(append([]string{flag}, c.identity...), func() (string, error) {
		_, err := c.run(ctx, "", flag, "-Werror", "-fsyntax-only", "-xc", os.DevNull)
		return strconv.FormatBool(err == nil), ctx.Err()
	})
	return answer == "true"
}

// run runs the compiler, with its temporary files in scratch, and returns what it prints.
func (c *Compiler) run(ctx context.Context, scratch string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, c.Command[0], slices.Concat(c.Command[1:], args)...)
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	if scratch != "" {
		cmd.Env = append(cmd.Env, "TMPDIR="+scratch)
	}
	// The driver's children do the work, so cancelling ends its whole group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil:
		return "", errors.New(strings.TrimSpace(fmt.Sprintf("%v\n%s", err, output)))
	}
	return string(output), nil
}
