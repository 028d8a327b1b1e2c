package gpu_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/codegen/cl"
	cudagen "github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

// streamed streams every attention, and leaves the other decisions to choose.
func streamed(choose kernel.Chooser) kernel.Chooser {
	return func(d kernel.Decision) string {
		if d.Kind == "stream" && choose != nil {
			return choose(d)
		}
		return "streamed"
	}
}

func TestAttentions(t *testing.T) {
	for _, backend := range judge.Backends {
		cases := judge.Attentions(0, 30)
		if isSampled(backend) {
			cases = cases[1:2]
		}
		for seed, c := range cases {
			t.Run(backend, func(t *testing.T) {
				t.Parallel()
				float, choose := []ir.DType{ir.F32, ir.F32, ir.F64}[seed%3], []kernel.Chooser{nil, atRandom(seed)}[seed%2]
				judge.RunCases(t, machine(t, backend, "fp32", streamed(choose)), float, []judge.Case{c})
			})
		}
	}
}

func TestAttentionsOnSmallDevices(t *testing.T) {
	testenv.Long(t)
	for _, threads := range []int{8, 1, 64} {
		if threads != 8 && isSampled("opencl") {
			continue
		}
		t.Run(fmt.Sprint(threads), func(t *testing.T) {
			t.Parallel()
			m := machine(t, "opencl", "fp32", streamed(nil))
			device := m.Device.(*gpu.Device).GPU()
			device.MaxThreads, device.SharedBytes = threads, 64*max(threads, 8) // too little for the operands
			m.Backend = cl.Backend(device)
			p := newProgram(t)
			longAttention{19, 21, 30, 9, 5, 0}.build(p)
			if err := m.Agree(p.Program(), p.values, judge.Tolerance(ir.F32)); err != nil {
				t.Error(err)
			}
		})
	}
}

// longAttention spans several panels and blocks, and has two heads of queries for one of keys.
type longAttention struct {
	queries, keys, depth, width int
	before, after               int // as in ops.Band
}

var longAttentions = []longAttention{{256, 256, 64, 64, -1, 0}, {197, 197, 64, 64, -1, -1}, {150, 333, 128, 128, -1, -1}, {300, 300, 72, 40, 150, 0}, {140, 140, 20, 200, -1, 0}}

func (a longAttention) build(p *program) {
	random := func(heads, lines, length int) *ir.Tensor {
		x := ir.NewTensor(ir.Input, fmt.Sprint("x", len(p.values)), ir.F32, 1, heads, lines, length)
		maps.Copy(p.values, judge.Random(uint64(len(p.values)), x))
		return x
	}
	q, k, v := random(2, a.queries, a.depth), random(1, a.keys, a.depth), random(1, a.keys, a.width)
	seen := ops.Band(func(ir.Index) ir.Index { return ir.Index{} }, a.before, a.after)
	y, err := ops.Attend(p.Builder, q, k, v, ops.Attention{Scale: 0.5, Seen: []func([]ir.Index) *ir.Expr{seen}})
	p.output(p.must(y.Output, err))
	gradients, err := passes.Differentiate(p.Program(), ir.F32, map[*ir.Tensor]*ir.Tensor{y.Output: random(2, a.queries, a.width)}, []*ir.Tensor{q, k, v})
	p.output(p.must(gradients[q], err), gradients[k], gradients[v])
}

// roundedTolerances are a few times the rounding of one factor.
var roundedTolerances = map[string]float64{"tf32": 5e-3, "bf16": 3e-2}

func TestAttentionsOnTensorCores(t *testing.T) {
	agree := func(t *testing.T, p *ir.Program, values judge.Values, schedules int) {
		t.Helper()
		schedules = trials(t, "cuda", schedules)
		want, err := judge.Evaluate(p, values)
		if err != nil {
			t.Fatal(err)
		}
		for precision, tolerance := range roundedTolerances {
			for seed := range 2 * schedules {
				m := machine(t, "cuda", precision, streamed(atRandom(seed+len(p.Stages))))
				if card := m.Device.(*gpu.Device).GPU(); seed%2 == 1 && card.Capability > 80 {
					card.Capability = 80 // a later card runs its instructions too
					m.Backend = cudagen.Backend(card, precision)
				}
				got, err := m.Run(p, values)
				if err != nil {
					t.Fatal(err)
				}
				for name := range want {
					if distance, at := array.Distance(got[name].Floats(), want[name].Floats()); !(distance <= tolerance) {
						t.Errorf("%s, seed %d: %s is off by %.2g at element %d", precision, seed, name, distance, at)
					}
				}
			}
		}
	}
	for _, a := range longAttentions {
		t.Run(fmt.Sprint(a), func(t *testing.T) {
			t.Parallel()
			p := newProgram(t)
			a.build(p)
			agree(t, p.Program(), p.values, 2)
		})
	}
	for _, c := range judge.Attentions(0, 20) {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			p, values := c.Build(t, ir.F32)
			agree(t, p, values, 1)
		})
	}
}

func TestEachCardStreamsWithItsOwnInstructions(t *testing.T) {
	testenv.Long(t)
	for _, c := range []struct {
		capability, sharedBytes int
		precision, form         string
	}{{90, 227 << 10, "bf16", "wgmma_stream"}, {86, 99 << 10, "tf32", "mma_stream"}, {75, 64 << 10, "tf32", "stream"}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			card := host.H100()
			card.Capability, card.SharedBytes = c.capability, c.sharedBytes
			p := newProgram(t)
			longAttention{1024, 1024, 16, 16, 100, 0}.build(p)
			kernels := compileForCard(t, p.Program(), card, c.precision).Kernels
			if streams := slices.DeleteFunc(kernels, func(k plan.Kernel) bool { return !strings.HasPrefix(k.Symbol, c.form) }); len(streams) != 3 {
				t.Errorf("%d kernels have the form %s, want the forward one and two for gradients", len(streams), c.form)
			}
		})
	}
}
