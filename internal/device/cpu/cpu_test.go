package cpu_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// kernel does body for each task i, with its buffers as a, b and c. All have one symbol.
func kernel(tasks int, body string) plan.Kernel {
	return plan.Kernel{Symbol: "kernel", Tasks: tasks, Source: `#define _POSIX_C_SOURCE 200809L
#include <time.h>
#define a ((float *)args[0])
#define b ((float *)args[1])
#define c ((float *)args[2])
void kernel(void *const *args, long first, long last, long step, char *scratch) {
    for (long i = first; i < last; i++) { ` + body + ` }
}`}
}

func buffer(name string, space plan.Space, floats int) plan.Buffer {
	return plan.Buffer{Name: name, Space: space, Shape: []int{floats}, Bytes: int64(4 * floats)}
}

// single is a plan of one kernel, from the input a to the output b, with the arena as c.
func single(k plan.Kernel, floats int) *plan.Plan {
	return &plan.Plan{
		Buffers:    []plan.Buffer{buffer("a", plan.Input, floats), buffer("b", plan.Output, floats), buffer("c", plan.Arena, floats)},
		Kernels:    []plan.Kernel{k},
		Launches:   []plan.Launch{{Args: []int{0, 1, 2}}},
		ArenaBytes: int64(4 * floats),
	}
}

const n = 37

// tour uses every space and every kind of loop. Each launch reads what other
// tasks of the one before wrote, so that a missing barrier shows.
func tour() *plan.Plan {
	const x, y, w, three, packed, t, local = 0, 1, 2, 3, 4, 5, 6
	p := &plan.Plan{
		Buffers: []plan.Buffer{
			buffer("x", plan.Input, n), buffer("y", plan.Output, n), buffer("w", plan.Param, n), buffer("three", plan.Constant, 1),
			buffer("packed", plan.Derived, n), buffer("t", plan.Arena, n), buffer("local", plan.Local, 3),
		},
		Kernels: []plan.Kernel{
			kernel(n, "c[i] = a[36 - i] * b[0];"),
			kernel(n, "*(volatile float *)scratch = a[i]; c[i] = *(volatile float *)scratch + b[i] + (long)scratch % 64;"),
			kernel(n, "b[i] = a[36 - i] + step;"),
			kernel(1, "a[0] = a[36] - a[0] * step;"),
			kernel(3, "b[i] = a[36 - step] + i;"),
			kernel(1, "b[step] = a[0] + a[1] + a[2];"),
		},
		Launches: []plan.Launch{
			{Kernel: 0, Args: []int{w, three, packed}},
			{Kernel: 1, Args: []int{x, packed, t}},
			{Kernel: 2, Args: []int{t, y}}, {Kernel: 3, Args: []int{y}}, {Kernel: 2, Args: []int{y, t}},
			{Kernel: 4, Args: []int{t, local}}, {Kernel: 5, Args: []int{local, y}},
		},
		Loops: []plan.Loop{
			{Range: plan.Range{First: 2, End: 5}, Count: 4, Reverse: true},
			{Range: plan.Range{First: 5, End: 7}, Count: n, Parallel: true},
		},
		Setup: 1, DerivedBytes: 4 * n, ArenaBytes: 4 * n, LocalBytes: 12,
	}
	p.Buffers[three].Data = array.Bytes([]float32{3})
	p.Kernels[1].Scratch = 4
	return p
}

func tourResult(x, w []float32) []float32 {
	t, y := make([]float32, n), make([]float32, n)
	for i := range n {
		t[i] = x[i] + 3*w[n-1-i]
	}
	for step := float32(3); step >= 0; step-- {
		for i := range n {
			y[i] = t[n-1-i] + step
		}
		y[0] = y[n-1] - y[0]*step
		for i := range n {
			t[i] = y[n-1-i] + step
		}
	}
	for i := range n {
		y[i] = 3*t[n-1-i] + 3
	}
	return y
}

func ramp(length, start int) []float32 {
	values := make([]float32, length)
	for i := range values {
		values[i] = float32(start + i)
	}
	return values
}

var weights = ramp(n, 5)

func device(t testing.TB, options cpu.Options) plan.Device {
	t.Helper()
	d, err := cpu.New(options)
	check(t, err)
	return d
}

func load(t testing.TB, d plan.Device, p *plan.Plan) plan.Executable {
	t.Helper()
	e, err := d.Load(t.Context(), p)
	check(t, err)
	t.Cleanup(func() { check(t, e.Close()) })
	check(t, e.Setup(map[string][]byte{"w": array.Bytes(weights)}))
	return e
}

// bound returns an instance with x as its input, and its output.
func bound(t testing.TB, e plan.Executable, x []float32) (plan.Instance, []float32) {
	t.Helper()
	in, err := e.NewInstance()
	check(t, err)
	y := make([]float32, len(x))
	check(t, in.Bind(0, array.Bytes(x)))
	check(t, in.Bind(1, array.Bytes(y)))
	return in, y
}

func runTour(t *testing.T, d plan.Device, times int) {
	p, x := tour(), make([]float32, n)
	in, y := bound(t, load(t, d, p), x)
	for i := range times {
		copy(x, ramp(n, i))
		check(t, in.Run(p.Step()))
		if want := tourResult(x, weights); !slices.Equal(y, want) {
			t.Fatalf("run %d gave %v, want %v", i, y, want)
		}
	}
}

func TestStrategiesAndThreadCountsAgree(t *testing.T) {
	for _, strategy := range []cpu.Strategy{cpu.Pool, cpu.OpenMP, cpu.Pipeline} {
		for _, threads := range []int{1, 2, 3, 40} {
			t.Run(fmt.Sprint(strategy, threads), func(t *testing.T) {
				times := 2000
				if strategy != cpu.Pool || threads > 3 {
					times = 20
				}
				runTour(t, device(t, cpu.Options{Strategy: strategy, Threads: threads, Guard: threads != 2}), times)
			})
		}
	}
}

func TestClang(t *testing.T) {
	t.Setenv("CC", testenv.Tool(t, "clang"))
	runTour(t, device(t, cpu.Options{}), 2)
}

func TestStandalone(t *testing.T) {
	t.Run("address sanitizer", func(t *testing.T) {
		d := cpu.Standalone{Compiler: []string{testenv.Tool(t, "gcc"), "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O0"}, Threads: 3}
		runTour(t, d, 1)
		p := single(kernel(5, "c[i + 1] = a[i];"), 5)
		in, _ := bound(t, load(t, d, p), ramp(5, 0))
		testenv.WantError(t, in.Run(p.Step()), "heap-buffer-overflow")
	})
	t.Run("arm64", func(t *testing.T) {
		compiler, qemu := testenv.Tool(t, "aarch64-linux-gnu-gcc"), testenv.Tool(t, "qemu-aarch64")
		d := cpu.Standalone{Compiler: []string{compiler, "-static"}, Runner: []string{qemu}, Threads: 3}
		runTour(t, d, 1)
		flushesDenormals(t, d)
	})
}

func flushesDenormals(t *testing.T, d plan.Device) {
	p, x := single(kernel(1000, "b[i] = a[i] * 2;"), 1000), slices.Repeat([]float32{1e-40}, 1000)
	in, y := bound(t, load(t, d, p), x)
	check(t, in.Run(p.Step()))
	if slices.Max(y) != 0 {
		t.Error("a kernel computed with denormals")
	}
	if x[0]+x[1] == 0 {
		t.Error("Go lost its denormals")
	}
}

func TestAPlanThatIsTooBigNamesItsLargestTensors(t *testing.T) {
	p := single(kernel(1, ""), 1<<20)
	p.Buffers[2], p.ArenaBytes = buffer("wide", plan.Arena, 1<<24), 4<<24
	p.Launches[0].Layers = []string{"fc", "relu"}
	t.Setenv("LATTE_MEMORY_LIMIT", "70MB")
	_, err := device(t, cpu.Options{}).Load(t.Context(), p)
	testenv.WantError(t, err, "needs 75.5 MB", "are:\n  67.1 MB for \"wide\" (16777216) of layers \"fc\", \"relu\"")
}
