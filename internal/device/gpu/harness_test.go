package gpu_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/ir"
)

// Sizes in floats, on either side of what goes in a packet.
const small, large = 7, 300_001

const threads = 32

// rig is a device, and a plan for it that is written by hand.
type rig struct {
	testing.TB
	backend string
	device  plan.Device
	remote  *gpu.Device // nil on the CPU
	plan    plan.Plan
}

func newRig(t testing.TB, backend string, options gpu.Options) *rig {
	t.Helper()
	r := &rig{TB: t, backend: backend}
	if backend == "c" {
		var err error
		r.device, err = cpu.New(cpu.Options{Guard: options.Guard})
		r.must(err)
		return r
	}
	r.remote = judge.OpenDevice(t, backend, options)
	r.device = r.remote
	t.Cleanup(func() {
		if left := r.remote.Usage().Bytes; left != 0 {
			t.Errorf("%d bytes of device memory were never freed", left)
		}
	})
	return r
}

func onEach(t *testing.T, backends []string, options gpu.Options, test func(*rig)) {
	t.Helper()
	for _, backend := range backends {
		t.Run(backend, func(t *testing.T) { test(newRig(t, backend, options)) })
	}
}

func onGPUs(t *testing.T, test func(*rig)) { onEach(t, judge.Backends, gpu.Options{}, test) }

var everyBackend = append([]string{"c"}, judge.Backends...)

// conform runs a test on every back end, at both sizes, with each of the options that change where buffers lie.
func conform(t *testing.T, test func(r *rig, n int)) {
	for name, options := range map[string]gpu.Options{"plain": {}, "guard": {Guard: true}, "apart": {Apart: true}} {
		for _, n := range []int{small, large} {
			t.Run(fmt.Sprint(name, n), func(t *testing.T) { onEach(t, everyBackend, options, func(r *rig) { test(r, n) }) })
		}
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// buffer adds n floats to the plan, after the others in their space.
func (r *rig) buffer(space plan.Space, name string, n int) int {
	b := plan.Buffer{Name: name, DType: ir.F32, Shape: []int{n}, Space: space, Bytes: 4 * int64(n)}
	if end := map[plan.Space]*int64{plan.Arena: &r.plan.ArenaBytes, plan.Derived: &r.plan.DerivedBytes}[space]; end != nil {
		b.Offset, *end = *end, *end+(b.Bytes/plan.Align+1)*plan.Align
	}
	r.plan.Buffers = append(r.plan.Buffers, b)
	return len(r.plan.Buffers) - 1
}

// launch adds a kernel that does a statement for each element i of its first buffer. The buffers are a, b, c...
func (r *rig) launch(statement string, args ...int) *plan.Kernel {
	n := r.plan.Buffers[args[0]].Shape[0]
	k := plan.Kernel{Symbol: "k", Source: source(r.backend, statement, n, len(args)), Tasks: (n + threads - 1) / threads, Threads: threads}
	index := slices.IndexFunc(r.plan.Kernels, func(other plan.Kernel) bool { return other.Source == k.Source })
	if index < 0 {
		index, r.plan.Kernels = len(r.plan.Kernels), append(r.plan.Kernels, k)
	}
	r.plan.Launches = append(r.plan.Launches, plan.Launch{Kernel: index, Args: args, Writes: 1})
	return &r.plan.Kernels[index]
}

func source(backend, statement string, n, args int) string {
	each := func(format string) (text string) {
		for i := range args {
			text += strings.NewReplacer("$", string(rune('a'+i)), "#", fmt.Sprint(i)).Replace(format)
		}
		return text
	}
	body := fmt.Sprintf("if (i < %d) { %s; } }", n, statement)
	switch backend {
	case "cuda":
		return `extern "C" __global__ void k(` + each("float *$, ") + "long step) { long i = blockIdx.x * (long)blockDim.x + threadIdx.x; " + body
	case "opencl":
		return "__kernel void k(" + each("__global char *base#, long offset#, ") + "long step) { " +
			each("__global float *$ = (__global float *)(base# + offset#); ") + "long i = get_global_id(0); " + body
	}
	return "void k(void *const *args, long first, long last, long step, char *scratch) { " + each("float *$ = args[#]; ") +
		fmt.Sprintf("for (long i = first * %d; i < last * %[1]d; i++) ", threads) + body
}

const multiply, add = "a[i] = b[i] * c[i]", "a[i] = b[i] + c[i]"

// learner is a plan that gives y = x * w, and then adds x to w.
type learner struct {
	plan.Executable
	x, y int
	w    []float32
}

func (r *rig) learner(n int) *learner {
	l := &learner{x: r.buffer(plan.Input, "x", n), y: r.buffer(plan.Output, "y", n), w: filled(n, 2)}
	w := r.buffer(plan.Param, "w", n)
	r.launch(multiply, l.y, l.x, w)
	r.launch(add, w, w, l.x)
	l.Executable = r.load(map[string][]byte{"w": array.Bytes(l.w)})
	return l
}

// squarer returns a loaded plan that gives y = x * x + x, through the arena.
func (r *rig) squarer(n int) (e plan.Executable, x, y int) {
	x, y = r.buffer(plan.Input, "x", n), r.buffer(plan.Output, "y", n)
	square := r.buffer(plan.Arena, "square", n)
	r.launch(multiply, square, x, x)
	r.launch(add, y, square, x)
	return r.load(nil), x, y
}

func (r *rig) load(params map[string][]byte) plan.Executable {
	r.Helper()
	e, err := r.device.Load(r.Context(), &r.plan)
	r.must(err)
	r.Cleanup(func() { r.must(e.Close()) })
	r.must(e.Setup(params))
	return e
}

func (r *rig) instance(e plan.Executable, bound map[int][]float32) plan.Instance {
	r.Helper()
	in, err := e.NewInstance()
	r.must(err)
	for buffer, values := range bound {
		r.must(in.Bind(buffer, array.Bytes(values)))
	}
	return in
}

func (r *rig) step(in plan.Instance) {
	r.Helper()
	r.must(in.Run(r.plan.Step()))
}

func filled(n int, value float32) []float32 { return slices.Repeat([]float32{value}, n) }

func (r *rig) want(what string, values []float32, value float32) {
	r.Helper()
	if i := slices.IndexFunc(values, func(v float32) bool { return v != value }); i >= 0 {
		r.Errorf("%s: element %d is %v, want %v", what, i, values[i], value)
	}
}

// copies fails unless work makes exactly that many copies to and from the device.
func (r *rig) copies(what string, uploads, downloads int64, work func()) {
	r.Helper()
	before := r.remote.Usage()
	work()
	after := r.remote.Usage()
	if up, down := after.Uploads-before.Uploads, after.Downloads-before.Downloads; up != uploads || down != downloads {
		r.Errorf("%s: %d uploads and %d downloads, want %d and %d", what, up, down, uploads, downloads)
	}
}
