package c_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	cgen "github.com/latte/latte/codegen/c"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
)

func ownMachine(t *testing.T) judge.Machine {
	t.Helper()
	m, err := judge.CPU(cpu.Options{Threads: 3})
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// separate returns a machine that builds each plan as a program of its own.
func separate(t *testing.T, targetName string, runner []string, command ...string) judge.Machine {
	t.Helper()
	processor, err := host.NamedCPU(targetName)
	if err != nil {
		t.Fatal(err)
	}
	command[0] = testenv.Tool(t, command[0])
	device := cpu.Standalone{Compiler: command, Runner: runner, Target: processor}
	return judge.Machine{Backend: cgen.Backend(processor, 3), Device: device, Options: compiler.Options{Verify: true}}
}

func forms(names ...string) []judge.Case {
	return slices.DeleteFunc(judge.Forms(), func(c judge.Case) bool { return !slices.Contains(names, c.Name) })
}

func TestForms(t *testing.T) { judge.RunCases(t, ownMachine(t), ir.F32, judge.Forms()) }

func TestConvolutions(t *testing.T) { judge.RunCases(t, ownMachine(t), ir.F32, judge.Convolutions()) }

func TestRandomNets(t *testing.T) { judge.RunCases(t, ownMachine(t), ir.F32, judge.Nets(0, 8)) }

func TestFloat64(t *testing.T) {
	judge.RunCases(t, ownMachine(t), ir.F64, append(forms("real functions", "special values", "integers", "distance", "random"), judge.Nets(8, 2)...))
}

func TestAnyScheduleComputesTheSame(t *testing.T) {
	m, random := ownMachine(t), rand.New(rand.NewPCG(1, 1))
	m.Options.Choose = func(d kernel.Decision) string { return d.Options[random.IntN(len(d.Options))] }
	judge.RunCases(t, m, ir.F32, slices.Concat(judge.Convolutions()[:4], forms("deep product"), judge.Nets(10, 2)))
}

// With such caches small cases get the blocks, copies and prefetches of large ones.
func TestTinyCaches(t *testing.T) {
	m, processor := ownMachine(t), host.OwnCPU()
	processor.L1, processor.L2, processor.L3 = 256, 1<<10, 8<<10
	m.Backend = cgen.Backend(processor, 3)
	judge.RunCases(t, m, ir.F32, slices.Concat(forms("deep product"), judge.Convolutions()[:1], judge.Attentions(0, 1)))
}

func TestWinograd(t *testing.T) {
	for tile := 2; tile <= 4; tile++ {
		m, chosen := ownMachine(t), 0
		m.Options.Choose = func(d kernel.Decision) string {
			name := fmt.Sprintf("winograd %dx%d", tile, tile)
			if slices.Contains(d.Options, name) {
				chosen++
			}
			return name
		}
		judge.RunCases(t, m, ir.F32, judge.Convolutions()[:1])
		if chosen != 3 {
			t.Errorf("tile %d was offered for %d products, want the forward one and both backward ones", tile, chosen)
		}
	}
}

// The largest tiles round the most.
func TestWinogradOfAnyWindow(t *testing.T) {
	m, chosen := ownMachine(t), 0
	m.Options.Choose = func(d kernel.Decision) string {
		if largest := slices.Max(d.Options); strings.HasPrefix(largest, "winograd") {
			chosen++
			return largest
		}
		return ""
	}
	if judge.RunCases(t, m, ir.F32, judge.Windows()); chosen != 3*len(judge.Windows()) {
		t.Errorf("it was offered for %d products, want the forward one and both backward ones of each case", chosen)
	}
}

func TestChannelBlocks(t *testing.T) {
	m, offered := ownMachine(t), 0
	m.Options.Choose = func(d kernel.Decision) string {
		if d.Kind == "layout" {
			offered++
			return d.Options[1]
		}
		return "direct"
	}
	judge.RunCases(t, m, ir.F32, judge.Stacks()[:1])
	if offered == 0 {
		t.Error("no convolution was offered a blocked layout")
	}
}

func TestPipelines(t *testing.T) {
	for _, backend := range []compiler.Backend{cgen.Backend(host.OwnCPU(), 3), cgen.Pipelined(host.OwnCPU(), 3, 2)} {
		m := ownMachine(t)
		m.Backend = backend
		judge.RunCases(t, m, ir.F32, judge.Stacks())
		p, _ := judge.Stacks()[0].Build(t, ir.F32)
		planned, err := compiler.Compile(p, backend, compiler.Options{})
		if err != nil || len(planned.Loops) == 0 || planned.LocalBytes == 0 {
			t.Errorf("no parallel loop with buffers of its own (error: %v)", err)
		}
	}
}

func TestAddressSanitizer(t *testing.T) {
	m := separate(t, host.OwnCPU().Name, nil, "gcc", "-fsanitize=address", "-O0")
	judge.RunCases(t, m, ir.F32, append(forms("gather and scatter", "views"), judge.Nets(12, 4)...))
}

func TestClang(t *testing.T) {
	testenv.Long(t)
	m := separate(t, host.OwnCPU().Name, nil, "clang", "-Wall", "-Wextra", "-Werror", "-Wno-psabi")
	judge.RunCases(t, m, ir.F32, append(forms("real functions", "special values", "integers", "random"), judge.Nets(16, 3)...))
}

func TestPortable(t *testing.T) {
	judge.RunCases(t, separate(t, "portable", nil, "gcc"), ir.F32, append(forms("special values"), judge.Nets(20, 1)...))
}

func TestNEON(t *testing.T) {
	if runtime.GOARCH == "arm64" {
		t.Skip("the host's own tests cover it")
	}
	m := separate(t, "neon", []string{testenv.Tool(t, "qemu-aarch64")}, "aarch64-linux-gnu-gcc", "-static")
	judge.RunCases(t, m, ir.F32, append(forms("special values"), judge.Nets(22, 1)...))
}

func TestRandomPrograms(t *testing.T) {
	judge.RunCases(t, ownMachine(t), ir.F32, judge.Programs(0, 12))
}

func TestRandomSteps(t *testing.T) { judge.RunCases(t, ownMachine(t), ir.F32, judge.Steps(0, 4)) }

func TestExactPrograms(t *testing.T) { judge.RunCases(t, ownMachine(t), ir.F32, judge.Exact(0, 10)) }

func TestCorners(t *testing.T) {
	for name, backend := range map[string]compiler.Backend{
		"few threads":  cgen.Backend(host.OwnCPU(), 3),
		"many threads": cgen.Backend(host.OwnCPU(), 64),
		"pipelined":    cgen.Pipelined(host.OwnCPU(), 3, 2),
	} {
		m := ownMachine(t)
		m.Backend = backend
		t.Run(name, func(t *testing.T) { judge.RunCases(t, m, ir.F32, judge.Corners()) })
	}
}

func TestAttentions(t *testing.T) {
	m := ownMachine(t)
	m.Options.Choose = func(kernel.Decision) string { return "streamed" }
	judge.RunCases(t, m, ir.F32, judge.Attentions(0, 10))
}

// Narrow vectors give short attentions rows enough for two parts.
func TestCrossedStreamsSumInParts(t *testing.T) {
	m, crossed := separate(t, "portable", nil, "gcc", "-O0"), atomic.Int32{}
	t.Cleanup(func() {
		if crossed.Load() == 0 {
			t.Error("no gradient of queries was summed in parts, with those of keys and values")
		}
	})
	m.Options.Choose = func(d kernel.Decision) string {
		if slices.Contains(d.Options, "crossed, parts 2") {
			crossed.Add(1)
			return "crossed, parts 2"
		}
		return "streamed"
	}
	judge.RunCases(t, m, ir.F32, judge.Attentions(3, 1))
}

func TestLoops(t *testing.T) { judge.RunCases(t, ownMachine(t), ir.F32, judge.Loops()) }

func TestPlanes(t *testing.T) { judge.RunCases(t, ownMachine(t), ir.F32, judge.Planes()) }

// The shuffles and tiles of the widest vectors, on any host.
func TestSixteenLanes(t *testing.T) {
	m := separate(t, "portable", nil, "gcc", "-Wno-psabi", "-O0")
	wide := m.Device.(cpu.Standalone).Target
	wide.VectorBytes, wide.Registers = 64, 32
	m.Backend, m.Options.Choose = cgen.Backend(wide, 3), func(kernel.Decision) string { return "streamed" }
	judge.RunCases(t, m, ir.F32, slices.Concat(judge.Planes()[:1], judge.Planes()[7:], judge.Attentions(1, 1)[:1]))
}
