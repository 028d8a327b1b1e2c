package cpu_test

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

func TestDenormalsAreFlushedOnlyDuringARun(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	flushesDenormals(t, device(t, cpu.Options{Threads: 3}))
	flushesDenormals(t, device(t, cpu.Options{Threads: 3, Strategy: cpu.OpenMP}))
}

func TestEveryTaskRunsOnce(t *testing.T) {
	d := device(t, cpu.Options{Threads: 5})
	for _, tasks := range []int{0, 1, 2, 4, 5, 6, 79, 81, 10007} {
		for _, flops := range []int64{0, 1, 4e6, 1e12} {
			p := single(kernel(tasks, "b[i] += 1;"), tasks)
			p.Kernels[0].FLOPs = flops
			in, y := bound(t, load(t, d, p), make([]float32, tasks))
			for range 20 {
				check(t, in.Run(p.Step()))
			}
			if slices.ContainsFunc(y, func(runs float32) bool { return runs != 20 }) {
				t.Fatalf("%d tasks of %d FLOPs ran %v times", tasks, flops, y)
			}
		}
	}
}

// Task 0 waits for the last task of its own share, which only another thread can do.
func TestAStuckThreadIsRobbed(t *testing.T) {
	p := single(kernel(32, `
		for (int tries = 0; i == 0 && !((volatile float *)b)[15] && tries < 20000; tries++) nanosleep(&(struct timespec){0, 500000}, 0);
		b[i] = i ? 1 : b[15];`), 32)
	in, y := bound(t, load(t, device(t, cpu.Options{Threads: 2}), p), ramp(32, 0))
	check(t, in.Run(p.Step()))
	if y[0] != 1 {
		t.Error("no thread stole from the one that was stuck")
	}
}

func TestAnIdlePoolUsesNoCPU(t *testing.T) {
	runTour(t, device(t, cpu.Options{Threads: 8}), 10)
	used := func() time.Duration {
		var usage syscall.Rusage
		check(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	for range 50 {
		before := used()
		time.Sleep(100 * time.Millisecond)
		if used()-before < 2*time.Millisecond {
			return
		}
	}
	t.Error("the workers never went to sleep")
}

func countEntries(t *testing.T) (threads, mappings int) {
	tasks, err := os.ReadDir(testenv.File(t, "/proc/self/task"))
	check(t, err)
	maps, err := os.ReadFile("/proc/self/maps")
	check(t, err)
	return len(tasks), strings.Count(string(maps), "\n")
}

func TestManyCallersAndCloseDuringRun(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	for _, strategy := range []cpu.Strategy{cpu.Pool, cpu.OpenMP} {
		p := tour()
		e := load(t, device(t, cpu.Options{Threads: 2, Strategy: strategy}), p)
		threadsBefore, _ := countEntries(t)
		var started, finished sync.WaitGroup
		for caller := range 64 {
			x := ramp(n, caller)
			in, y := bound(t, e, x)
			started.Add(1)
			finished.Go(func() {
				underway := sync.OnceFunc(started.Done)
				defer underway()
				for runs := 0; ; runs++ {
					if runs == 20 {
						underway()
					}
					if err := in.Run(p.Step()); errors.Is(err, executor.ErrClosed) {
						return
					} else if err != nil || !slices.Equal(y, tourResult(x, weights)) {
						t.Errorf("caller %d got %v, %v", caller, y, err)
						return
					}
				}
			})
		}
		started.Wait()
		check(t, e.Close())
		finished.Wait()
		if threads, _ := countEntries(t); threads > threadsBefore+3*runtime.NumCPU()+8 {
			t.Errorf("%s: 64 callers took the threads from %d to %d", strategy, threadsBefore, threads)
		}
	}
}

func TestLoadRunAndCloseDoNotGrow(t *testing.T) {
	for _, strategy := range []cpu.Strategy{cpu.Pool, cpu.OpenMP} {
		d, p := device(t, cpu.Options{Threads: 2, Strategy: strategy}), single(kernel(8, "b[i] = a[i] + 7;"), 8)
		var before int
		for i := range 1000 {
			e, err := d.Load(t.Context(), p)
			check(t, err)
			check(t, e.Setup(nil))
			in, y := bound(t, e, ramp(8, i))
			check(t, errors.Join(in.Run(p.Step()), e.Close()))
			if !slices.Equal(y, ramp(8, i+7)) {
				t.Fatal(y)
			}
			if i == 10 {
				_, before = countEntries(t)
			}
		}
		if _, after := countEntries(t); after > before+40 {
			t.Errorf("%s: the mappings grew from %d to %d", strategy, before, after)
		}
	}
}

func TestSetupAgainRebindsInstances(t *testing.T) {
	p, x, other := tour(), ramp(n, 0), ramp(n, -9)
	e := load(t, device(t, cpu.Options{Guard: true}), p)
	in, y := bound(t, e, x)
	check(t, e.Setup(map[string][]byte{"w": array.Bytes(other)}))
	check(t, in.Run(plan.Range{First: 1, End: 2}))
	times := make([]time.Duration, len(p.Launches))
	check(t, in.Profile(plan.Range{First: 2, End: 7}, times))
	if !slices.Equal(y, tourResult(x, other)) {
		t.Error(y)
	}
	if times[1] != 0 || slices.Min(times[2:]) <= 0 {
		t.Error("times:", times)
	}
}

func TestBindAndRunAllocateNothing(t *testing.T) {
	p, inputs, i := tour(), [][]byte{array.Bytes(ramp(n, 0)), array.Bytes(ramp(n, 1))}, 0
	in, _ := bound(t, load(t, device(t, cpu.Options{Threads: 2}), p), ramp(n, 0))
	if allocations := testing.AllocsPerRun(100, func() {
		i++
		check(t, errors.Join(in.Bind(0, inputs[i%2]), in.Run(p.Step())))
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestGuardsShowStrayAccess(t *testing.T) {
	d := device(t, cpu.Options{Guard: true})
	for body, want := range map[string]string{
		"c[i + 1] = 0;": "past the end of the arena", "c[i - 1] = 0;": "before the start of the arena", "*scratch = 0;": "a thread's scratch",
	} {
		p := single(kernel(3, body), 3)
		in, _ := bound(t, load(t, d, p), ramp(3, 0))
		testenv.WantError(t, in.Run(p.Step()), want)
	}
	p := single(kernel(3, "b[i] = c[i] != c[i]; c[i] = 0;"), 3)
	in, y := bound(t, load(t, d, p), ramp(3, 0))
	check(t, errors.Join(in.Run(p.Step()), in.Run(p.Step())))
	if slices.Min(y) != 1 {
		t.Error("the arena was not NaN at the start of a step")
	}
}

func TestMisuseIsAnError(t *testing.T) {
	p := tour()
	e, err := device(t, cpu.Options{}).Load(t.Context(), p)
	check(t, err)
	in, err := e.NewInstance()
	check(t, err)
	testenv.WantError(t, in.Run(p.Step()), "not set up")
	testenv.WantError(t, e.Setup(nil), `parameter "w" has no value`)
	check(t, e.Setup(map[string][]byte{"w": array.Bytes(weights)}))
	testenv.WantError(t, in.Run(p.Step()), `no memory is bound to "x"`)
	testenv.WantError(t, in.Bind(0, make([]byte, 8)), `"x" is float32 [37]`, "148 bytes, not 8")
	testenv.WantError(t, in.Bind(0, make([]byte, 4*n+1)[1:]), "not aligned")
	testenv.WantError(t, in.Bind(2, nil), "neither an input nor an output")
	testenv.WantError(t, in.Run(plan.Range{First: 1, End: 3}), "cut the loop")
	testenv.WantError(t, in.Run(plan.Range{End: 8}), "not among")
	testenv.WantError(t, in.Profile(p.Step(), nil), "times of 7 launches")
	check(t, errors.Join(in.Bind(0, make([]byte, 4*n)), in.Bind(1, make([]byte, 4*n))))
	executor.Unbind(e)
	testenv.WantError(t, in.Run(p.Step()), "not set up")
	check(t, e.Setup(map[string][]byte{"w": array.Bytes(weights)}))
	testenv.WantError(t, in.Run(p.Step()), `no memory is bound to "x"`)
	check(t, errors.Join(in.Close(), e.Close(), in.Close(), e.Close()))
	testenv.WantError(t, in.Run(p.Step()), "closed")
}

func TestBadPlansAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*plan.Plan){
		"of memory, but only":     func(p *plan.Plan) { p.ArenaBytes = 1 << 50 },
		"outside its space":       func(p *plan.Plan) { p.ArenaBytes-- },
		"calls kernel 9":          func(p *plan.Plan) { p.Launches[0].Kernel = 9 },
		"takes buffer 9":          func(p *plan.Plan) { p.Launches[0].Args[0] = 9 },
		"in two loops":            func(p *plan.Plan) { p.Loops[1].First-- },
		"outside a parallel loop": func(p *plan.Plan) { p.Loops[1].Parallel = false },
		"has no symbol absent":    func(p *plan.Plan) { p.Kernels[2].Symbol = "absent" },
		"could not compile":       func(p *plan.Plan) { p.Kernels[2].Source = "?" },
	} {
		p := tour()
		spoil(p)
		_, err := device(t, cpu.Options{}).Load(t.Context(), p)
		testenv.WantError(t, err, want)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for _, setting := range []string{"LATTE_NUM_THREADS", "LATTE_TARGET", "LATTE_PARALLEL_STRATEGY"} {
		t.Run(setting, func(t *testing.T) {
			t.Setenv(setting, "many")
			_, err := cpu.New(cpu.Options{})
			testenv.WantError(t, err, setting, `"many"`)
		})
	}
}

// BenchmarkBarrier gives the cost of one launch that does nothing on every thread.
func BenchmarkBarrier(b *testing.B) {
	for _, launches := range []int{1, 1000} {
		b.Run(fmt.Sprint(launches), func(b *testing.B) {
			p := single(kernel(256, "break;"), 1)
			p.Kernels[0].FLOPs = 1
			p.Loops = []plan.Loop{{Range: p.Step(), Count: launches}}
			in, _ := bound(b, load(b, device(b, cpu.Options{}), p), ramp(1, 0))
			for b.Loop() {
				if err := in.Run(p.Step()); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*launches), "ns/launch")
		})
	}
}

func BenchmarkWarmLoadOf150Kernels(b *testing.B) {
	d, p := device(b, cpu.Options{}), &plan.Plan{}
	for i := range 150 {
		p.Kernels = append(p.Kernels, kernel(1, fmt.Sprintf("a[i] = %d;", i)))
	}
	check(b, load(b, d, p).Close())
	for b.Loop() {
		check(b, load(b, d, p).Close())
	}
}
