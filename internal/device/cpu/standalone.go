package cpu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

// Standalone is a plan.Device for tests, which makes a plan a program of its own, to run under a sanitizer
// or an emulator. Each Run is a new process, so the arena does not last from one to the next: run whole steps.
type Standalone struct {
	Compiler []string // such as {"cc", "-fsanitize=address"} or {"aarch64-linux-gnu-gcc", "-static"}
	Runner   []string // such as {"qemu-aarch64"}; may be empty
	Target   host.CPU
	Threads  int // 0 means 1, with which a sanitizer also sees the ends of scratch and Local buffers
}

// Load builds the plan's program in a temporary folder, which Close removes.
func (d Standalone) Load(ctx context.Context, p *plan.Plan) (plan.Executable, error) {
	dir, err := os.MkdirTemp("", "latte-standalone-")
	if err != nil {
		return nil, err
	}
	e := &executable{device: d, plan: p, dir: dir}
	sources, err := writeProgram(dir, p)
	if err == nil {
		// The caller's flags come last, so that they can lower the optimisation level.
		err = command(ctx, slices.Concat(d.Compiler[:1], codeFlags(d.Target), d.Compiler[1:], sources, []string{"-o", e.program(), "-lm", "-pthread"}))
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func command(ctx context.Context, words []string) error {
	if output, err := exec.CommandContext(ctx, words[0], words[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", words[0], err, output)
	}
	return nil
}

type executable struct {
	device Standalone
	plan   *plan.Plan
	dir    string
	params map[string][]byte
}

func (e *executable) program() string { return filepath.Join(e.dir, "program") }
func (e *executable) Fetch() error    { return nil }
func (e *executable) Close() error    { return os.RemoveAll(e.dir) }

func (e *executable) Setup(params map[string][]byte) error {
	e.params = params
	return executor.CheckParams(e.plan, params)
}

func (e *executable) NewInstance() (plan.Instance, error) {
	dir, err := os.MkdirTemp(e.dir, "buffers-")
	return &instance{e, dir, map[int][]byte{}}, err
}

type instance struct {
	owner *executable
	dir   string
	bound map[int][]byte
}

func (in *instance) Bind(buffer int, memory []byte) error {
	err := executor.CheckBinding(in.owner.plan, buffer, memory)
	if err == nil {
		in.bound[buffer] = memory
	}
	return err
}

func (in *instance) file(buffer int) string { return filepath.Join(in.dir, strconv.Itoa(buffer)) }

func (in *instance) memory(buffer int) []byte {
	switch b := in.owner.plan.Buffers[buffer]; {
	case b.Space == plan.Param:
		return in.owner.params[b.Name]
	case b.Space == plan.Constant:
		return b.Data
	case in.bound[buffer] == nil:
		return bytes.Repeat([]byte{0xff}, int(b.Bytes))
	}
	return in.bound[buffer]
}

func (in *instance) Run(launches plan.Range) error {
	e := in.owner
	err := executor.CheckRange(e.plan, launches)
	for i, b := range e.plan.Buffers {
		if err == nil && isRead(b) {
			err = os.WriteFile(in.file(i), in.memory(i), 0o600)
		}
	}
	if err != nil {
		return err
	}
	args := []string{e.program(), in.dir, strconv.Itoa(max(1, e.device.Threads)), strconv.Itoa(launches.First), strconv.Itoa(launches.End)}
	if err := command(context.Background(), slices.Concat(e.device.Runner, args)); err != nil {
		return err
	}
	return in.readBack()
}

func (in *instance) readBack() error {
	for i, b := range in.owner.plan.Buffers {
		if !isWritten(b) {
			continue
		}
		result, err := os.ReadFile(in.file(i))
		if err != nil {
			return err
		}
		// Weights that the plan only reads may be in read-only memory.
		if memory := in.memory(i); !bytes.Equal(memory, result) {
			copy(memory, result)
		}
	}
	return nil
}

func (in *instance) Profile(plan.Range, []time.Duration) error {
	return fmt.Errorf("profiling a standalone program: %w", errors.ErrUnsupported)
}

func (in *instance) Close() error { return os.RemoveAll(in.dir) }
