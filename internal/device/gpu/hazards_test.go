package gpu_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/gpu/cuda"
	"github.com/latte/latte/internal/device/gpu/opencl"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/ir"
)

func TestManyGoroutinesAndCloseDuringRuns(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	onGPUs(t, func(r *rig) {
		e, x, y := r.squarer(small)
		var started, running sync.WaitGroup
		for g := range 64 {
			v, got := float32(g), filled(small, -1)
			in := r.instance(e, map[int][]float32{x: filled(small, v), y: got})
			started.Add(1)
			running.Go(func() {
				err := in.Run(r.plan.Step())
				for started.Done(); err == nil; err = in.Run(r.plan.Step()) {
					r.want("y", got, v*v+v)
					clear(got)
					time.Sleep(time.Millisecond)
				}
				if !errors.Is(err, executor.ErrClosed) {
					r.Error(err)
				}
			})
		}
		started.Wait()
		r.must(e.Close())
		running.Wait()
	})
}

func TestTheContextFollowsTheCall(t *testing.T) {
	onGPUs(t, func(r *rig) {
		e, x, y := r.squarer(large)
		got := filled(large, 0)
		in := r.instance(e, map[int][]float32{x: filled(large, 2), y: got})
		run := func() error { return in.Run(r.plan.Step()) }
		for _, work := range []func() error{run, run, e.Close} {
			done := make(chan error)
			go func() {
				runtime.LockOSThread() // the thread ends with the goroutine, so the next has another
				done <- work()
			}()
			r.must(<-done)
		}
		r.want("y", got, 6)
	})
}

func TestLoadingAThousandTimesDoesNotGrow(t *testing.T) {
	onGPUs(t, func(r *rig) {
		_, x, y := r.squarer(small)
		values := map[int][]float32{x: filled(small, 2), y: filled(small, 0)}
		sizeAfter := func(rounds int) int64 {
			for range rounds {
				e, err := r.device.Load(r.Context(), &r.plan)
				r.must(err)
				r.must(e.Setup(nil))
				r.step(r.instance(e, values))
				r.must(e.Close())
			}
			debug.FreeOSMemory()
			return r.residentKB()
		}
		before := sizeAfter(200)
		if grown := sizeAfter(800) - before; grown > 16<<10 {
			r.Errorf("the process grew by %d KB", grown)
		}
		r.want("y", values[y], 6)
	})
}

func (r *rig) residentKB() (kilobytes int64) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		r.Skip(err)
	}
	_, rest, _ := strings.Cut(string(status), "VmRSS:")
	_, err = fmt.Sscan(rest, &kilobytes)
	r.must(err)
	return kilobytes
}

func TestMoreThan65535Groups(t *testing.T) {
	onGPUs(t, func(r *rig) {
		const n = 100_003 * threads // also more than one piece of staging
		e, x, y := r.squarer(n)
		got := filled(n, 0)
		r.step(r.instance(e, map[int][]float32{x: filled(n, 2), y: got}))
		r.want("y", got, 6)
	})
}

func (r *rig) refuses(parts ...string) error {
	r.Helper()
	_, err := r.device.Load(r.Context(), &r.plan)
	testenv.WantError(r, err, parts...)
	return err
}

func TestLimitsAreCheckedBeforeCompiling(t *testing.T) {
	onGPUs(t, func(r *rig) {
		card, k := r.remote.GPU(), r.launch("this is not code", r.buffer(plan.Arena, "t", small))
		k.Threads = card.MaxThreads + 1
		_ = r.refuses("groups of", card.Name)
		k.Threads, k.Scratch = threads, int64(card.SharedBytes)+1
		_ = r.refuses("shared memory", card.Name)
		k.Scratch, k.Tasks = 0, 1<<31
		_ = r.refuses("2147483648 groups")
		k.Tasks, r.plan.ArenaBytes = 1, card.Memory+1
		if err := r.refuses("MB free", card.Name); !errors.Is(err, gpu.ErrMemory) {
			r.Errorf("%v is no ErrMemory", err)
		}
		if r.plan.ArenaBytes = card.MaxAllocation + 1; card.MaxAllocation > 0 && card.MaxAllocation < card.Memory {
			r.plan.Buffers[0].Bytes = r.plan.ArenaBytes
			if err := r.refuses("for one tensor", `"t"`); !errors.Is(err, gpu.ErrMemory) {
				r.Errorf("%v is no ErrMemory", err)
			}
		}
		r.plan.ArenaBytes, r.plan.Buffers[0].Bytes = plan.Align, 4*small
		_ = r.refuses("could not compile kernel k", "error")
	})
}

func TestAFailedAllocationIsAnError(t *testing.T) {
	onGPUs(t, func(r *rig) {
		_, err := r.newBuffer(small).Device(gpu.Write)
		r.must(err)
		if _, err := r.newBuffer(int(r.remote.GPU().Memory / 4)).Device(gpu.Write); !errors.Is(err, gpu.ErrMemory) {
			r.Errorf("got %v, want ErrMemory", err)
		}
	})
}

func TestAMissingKernelOrDeviceIsNamed(t *testing.T) {
	onGPUs(t, func(r *rig) {
		r.launch("a[i] = 0", r.buffer(plan.Arena, "sum", small)).Symbol = "absent"
		_ = r.refuses("loading kernel absent")
		open := map[string]func(gpu.Options) (*gpu.Device, error){"cuda": cuda.Open, "opencl": opencl.Open}[r.backend]
		_, err := open(gpu.Options{Index: 999})
		testenv.WantError(r, err, "device 999", "use from 0 to")
	})
}

func TestBinariesAreCachedAndADamagedOneIsRebuilt(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	onGPUs(t, func(r *rig) {
		r.squarer(small)
		store, err := host.DefaultCache()
		r.must(err)
		before, err := store.List(r.backend)
		if r.must(err); len(before) != 2 {
			r.Fatalf("the cache has %d entries, want 2", len(before))
		}
		r.must(os.Truncate(store.Path(before[0].CacheKey), before[0].Bytes/2))
		got := filled(small, 0)
		r.step(r.instance(r.load(nil), map[int][]float32{0: filled(small, 2), 1: got}))
		r.want("y", got, 6)
		after, err := store.List(r.backend)
		r.must(err)
		if _, whole := store.Get(before[0].CacheKey); !whole || after[1] != before[1] {
			r.Errorf("the cache held %v, and then %v", before, after)
		}
	})
}

func TestABinaryThatTheDriverRejectsIsRebuilt(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	onGPUs(t, func(r *rig) {
		r.squarer(small)
		store, err := host.DefaultCache()
		r.must(err)
		entries, err := store.List(r.backend)
		r.must(err)
		stale := []byte(strings.Repeat("from another driver", 20) + "\x00")
		r.must(errors.Join(store.Put(entries[0].CacheKey, stale), store.Put(entries[1].CacheKey, nil)))
		got := filled(small, 0)
		r.step(r.instance(r.load(nil), map[int][]float32{0: filled(small, 2), 1: got}))
		r.want("y", got, 6)
		if now, _ := store.Get(entries[0].CacheKey); string(now) == string(stale) {
			r.Error("the rejected binary is still cached")
		}
	})
}

func TestOwnPointersAreVerified(t *testing.T) {
	onGPUs(t, func(r *rig) {
		_, err := r.remote.Adopt(uintptr(unsafe.Pointer(&filled(large, 0)[0])), ir.F32)
		if r.backend == "opencl" {
			testenv.WantError(r, err, "OpenCL cannot share")
			return
		}
		testenv.WantError(r, err, "is not CUDA device memory")
		whole := r.newBuffer(small + 1)
		copy(r.host(whole, gpu.Write), filled(small+1, 3))
		address, err := whole.Device(gpu.Read)
		r.must(err)
		_, err = r.remote.Adopt(address.Base+4, ir.F32, 1<<20)
		testenv.WantError(r, err, "has room for 28 bytes")
		own, err := r.remote.Adopt(address.Base+4, ir.F32, small)
		r.must(err)
		e, x, y := r.squarer(small)
		got := filled(small, 0)
		in := r.instance(e, map[int][]float32{y: got}).(gpu.Instance)
		r.must(in.BindBuffer(x, own))
		r.step(in)
		r.want("y", got, 12)
		r.must(errors.Join(own.Close(), whole.Close()))
		_, err = r.remote.Adopt(address.Base, ir.F32)
		testenv.WantError(r, err, "is not CUDA device memory")
	})
}

func TestCUDAKernelsMayTakeAllTheSharedMemory(t *testing.T) {
	r := newRig(t, "cuda", gpu.Options{})
	y, got := r.buffer(plan.Output, "y", threads), filled(threads, 0)
	r.launch(`extern __shared__ float s[]; unsigned n; asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(n));
		s[n / 4 - 1 - i] = n; __syncthreads(); a[i] = s[n / 4 - 32 + i]`, y).Scratch = int64(r.remote.GPU().SharedBytes)
	r.step(r.instance(r.load(nil), map[int][]float32{y: got}))
	r.want("y", got, float32(r.remote.GPU().SharedBytes))
}

const earlyAdd = `asm volatile("griddepcontrol.launch_dependents;"); asm volatile("griddepcontrol.wait;" ::: "memory"); ` + add

func TestCUDAKernelsThatStartEarlyStillWait(t *testing.T) {
	r := newRig(t, "cuda", gpu.Options{Guard: true})
	if r.remote.GPU().Capability < 90 {
		t.Skip("the card is older than Hopper")
	}
	const n = 512 * threads
	y, want := r.tangle(n, 200, earlyAdd)
	r.plan.Kernels[0].Early = true
	got := filled(n, 0)
	in := r.instance(r.load(nil), map[int][]float32{y: got})
	for range 50 {
		r.step(in)
		r.want("y", got, want)
	}
	r.must(in.Profile(r.plan.Step(), make([]time.Duration, len(r.plan.Launches))))
	r.want("y when timed", got, want)
}

func TestRunAllocatesNothing(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); strings.Contains(info.String(), "-race=true") {
		t.Skip("the race detector empties pools")
	}
	for _, n := range []int{small, large} {
		onGPUs(t, func(r *rig) {
			l, x := r.learner(n), filled(n, 0)
			in := r.instance(l, map[int][]float32{l.y: filled(n, 0)})
			allocations := testing.AllocsPerRun(20, func() {
				x[0]++
				r.must(in.Bind(l.x, array.Bytes(x)))
				r.step(in)
			})
			if allocations != 0 {
				r.Errorf("a run makes %v allocations", allocations)
			}
		})
	}
}

func TestGoStillRecoversFromAFault(t *testing.T) {
	onGPUs(t, func(r *rig) {
		r.squarer(small)
		defer func() {
			if recover() == nil {
				r.Error("no panic")
			}
		}()
		var missing *rig
		r.Log(missing.backend)
	})
}

// Oclgrind is a driver that checks every access. It works only through the loader, so it needs a process of its own.
func TestUnderOclgrind(t *testing.T) {
	newRig(t, "opencl", gpu.Options{})
	vendors := t.TempDir()
	testenv.Write(t, vendors, "oclgrind.icd", testenv.File(t, "/usr/lib/oclgrind/liboclgrind-rt-icd.so"))
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run",
		"(ParametersLast|SetupDerives)/.*7$/opencl|(LoopsRun|SmallInputs|LimitsAre|BuffersCopy)/opencl")
	child.Env = append(os.Environ(), "CI=true", "OCL_ICD_VENDORS="+vendors, "OCLGRIND_DATA_RACES=1", "OCLGRIND_CHECK_API=1", "OCLGRIND_MAX_WGSIZE=32")
	output, err := child.CombinedOutput()
	if text := string(output); err != nil || strings.Count(text, "--- PASS") < 10 || strings.Contains(text, "Invalid") || strings.Contains(text, "race") {
		t.Errorf("%v\n%s", err, output)
	}
}
