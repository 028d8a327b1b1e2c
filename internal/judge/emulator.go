package judge

import (
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

//go:embed emulator.hpp
var emulatorHeader string

// emulator is a gpu.Driver that runs CUDA kernels on the host, as a small Ampere card would, for those who have none.
// It shows what kernels compute, tensor cores included. Copies end at once and launches never overlap, so it misses most races.
type emulator struct {
	mu       sync.Mutex // held by a launch too, since kernels keep their state in globals
	memory   map[uintptr]*host.Memory
	launches map[uintptr]*host.Function
	handles  uintptr
	stacks   *host.Memory
}

var theEmulator = &emulator{memory: map[uintptr]*host.Memory{}, launches: map[uintptr]*host.Function{}}

const emulatedThreads, emulatedStack = 1024, 256 << 10

func (e *emulator) Describe() (host.GPU, error) {
	const memory = 4 << 30
	return host.GPU{
		Name: "an emulated card", Capability: 80, Multiprocessors: 2, MaxThreads: emulatedThreads, SharedBytes: 163 << 10, F64: true, Memory: memory, FreeMemory: memory,
	}, nil
}

func (e *emulator) Compiler() (string, []string) { return "emulated", []string{emulatorHeader} }

var (
	asmStatement = regexp.MustCompile(`(?s)\basm(?: volatile)?\s*\(\s*"([\w.:]*)[^"]*"(.*?)\);`)
	asmNoise     = regexp.MustCompile(`"memory"|"[=+]?\w"`)
	asmOperand   = regexp.MustCompile(`\((?:[^()]|\([^()]*\))*\)`)
	hopperMacro  = regexp.MustCompile(`(?m)^#define (?:.*\\\n)*.*`)
	kernelName   = regexp.MustCompile(`__launch_bounds__\([^)]*\)\s+void (\w+)`)
)

func (e *emulator) Compile(source string) ([]byte, error) {
	// asm("ex2.approx.f32 %0, %1;" : "=f"(y) : "f"(x));    =>    ptx_ex2_approx_f32((y), (x));
	source = asmStatement.ReplaceAllStringFunc(hopperMacro.ReplaceAllString(source, ""), func(statement string) string {
		parts := asmStatement.FindStringSubmatch(statement)
		operands := asmOperand.FindAllString(asmNoise.ReplaceAllString(parts[2], ""), -1)
		return "ptx_" + strings.NewReplacer(".", "_", ":", "_").Replace(parts[1]) + "(" + strings.Join(operands, ", ") + ");"
	})
	dir, err := os.MkdirTemp("", "emulated")
	if err != nil {
		return nil, err
	}
	library := filepath.Join(dir, "kernel.so")
	compiler := exec.Command("g++", "-w", "-shared", "-fPIC", "-fno-gnu-unique", "-fno-exceptions", "-fsanitize=alignment", "-nodefaultlibs", "-o", library, "-x", "c++", "-", "-lm", "-lc")
	compiler.Stdin = strings.NewReader(emulatorHeader + source + "\nvoid emulated::run_thread() { call(::" + kernelName.FindStringSubmatch(source)[1] + "); }\n")
	if output, err := compiler.CombinedOutput(); err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %s", err, output), os.RemoveAll(dir))
	}
	compiled, err := os.ReadFile(library)
	return compiled, errors.Join(err, os.RemoveAll(dir))
}

func (e *emulator) Load(_ *plan.Kernel, compiled []byte) (gpu.Function, error) {
	file, err := os.CreateTemp("", "emulated*.so")
	if err != nil {
		return gpu.Function{}, err
	}
	_, err = file.Write(compiled)
	library, openErr := host.OpenLibrary(file.Name())
	launch := &host.Function{Name: "launch"}
	if err = errors.Join(err, openErr, file.Close(), os.Remove(file.Name())); err == nil {
		err = library.Find(launch)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.handles++
	e.launches[e.handles] = launch
	return gpu.Function{Handle: e.handles, Unload: library.Close}, err
}

func (e *emulator) Allocate(bytes int64) (uintptr, error) {
	memory, err := host.Allocate("emulated memory", bytes)
	if err != nil {
		return 0, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.memory[host.Address(memory.Bytes)] = memory
	return host.Address(memory.Bytes), nil
}

func (e *emulator) Free(base uintptr) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	defer delete(e.memory, base)
	return e.memory[base].Free()
}

func (e *emulator) Pin(bytes int64) (*gpu.Pinned, error) {
	base, err := e.Allocate(bytes)
	if err != nil {
		return nil, err
	}
	return &gpu.Pinned{Bytes: host.View(base, bytes), Mapped: gpu.Address{Base: base}, Free: func() error { return e.Free(base) }}, nil
}

func (e *emulator) Verify(uintptr, int64) error  { return nil }
func (e *emulator) NewQueue() (gpu.Queue, error) { return emulatedQueue{e}, nil }

// emulatedQueue does its work at once.
type emulatedQueue struct{ *emulator }

func view(a gpu.Address, bytes int64) []byte { return host.View(a.Base+uintptr(a.Offset), bytes) }

func (emulatedQueue) Upload(to gpu.Address, from []byte) error {
	copy(view(to, int64(len(from))), from)
	return nil
}

func (emulatedQueue) Download(to []byte, from gpu.Address) error {
	copy(to, view(from, int64(len(to))))
	return nil
}

func (q emulatedQueue) Copy(to, from gpu.Address, bytes int64) error {
	return q.Upload(to, view(from, bytes))
}

func (emulatedQueue) Fill(to gpu.Address, bytes int64, value byte) error {
	memory := view(to, bytes)
	for i := range memory {
		memory[i] = value
	}
	return nil
}

func (emulatedQueue) Wait() error  { return nil }
func (emulatedQueue) Close() error { return nil }

func (q emulatedQueue) Record(calls []gpu.Call, _ bool) (gpu.Recording, error) {
	return emulatedRecording{q, calls}, nil
}

type emulatedRecording struct {
	emulatedQueue
	calls []gpu.Call
}

func (emulatedRecording) AddTimes([]time.Duration) error { return nil }

func (r emulatedRecording) Start() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stacks == nil { // the arguments follow the stacks
		if r.stacks, err = host.Allocate("emulated stacks", (emulatedThreads+1)*emulatedStack); err != nil {
			return err
		}
	}
	for _, call := range r.calls {
		k, values := call.Kernel, r.stacks.Bytes[emulatedThreads*emulatedStack:][:0]
		for _, a := range call.Args {
			values = binary.NativeEndian.AppendUint64(values, uint64(a.Base)+uint64(a.Offset))
		}
		values = binary.NativeEndian.AppendUint64(values, uint64(call.Step))
		fault := r.launches[call.Function].Call(uintptr(k.Tasks), uintptr(k.Threads), uintptr(k.Scratch), host.Address(values), host.Address(r.stacks.Bytes), emulatedStack)
		if fault != 0 {
			return fmt.Errorf("%s %s", k.Symbol, [...]string{1: "waits for ever at a barrier", 2: "makes a misaligned access", 3: "goes beyond its shared memory"}[fault])
		}
	}
	return nil
}
