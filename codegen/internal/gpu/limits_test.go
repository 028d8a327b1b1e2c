package gpu_test

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	cudagen "github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

func TestLimits(t *testing.T) {
	for _, backend := range judge.Backends {
		cases := slices.Concat(everything(), judge.Loops(), judge.Attentions(0, 8), judge.Corners())
		if isSampled(backend) {
			cases = named(cases, "long sums")
		}
		for n, c := range judge.Limited(0, cases) {
			t.Run(backend, func(t *testing.T) {
				t.Parallel()
				judge.RunCases(t, machine(t, backend, "fp32", []kernel.Chooser{nil, atRandom(n)}[n%2]), ir.F32, []judge.Case{c})
			})
		}
	}
}

// A machine with no card still runs a few of CUDA's kernels, and a thorough run some more.
func TestLimitsOnTheEmulatedCard(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the emulator needs x86-64")
	}
	testenv.Tool(t, "g++")
	t.Setenv("LATTE_TEST_EMULATE", "1")
	cases := judge.Nets(0, 1)
	if testenv.IsThorough() {
		cases = slices.Concat(judge.Nets(0, 3), judge.Loops()[:1], judge.Attentions(0, 1))
	}
	judge.RunCases(t, machine(t, "cuda", "fp32", nil), ir.F32, judge.Limited(0, cases))
}

// ranged builds a program of a batch n, from 1 to 5, of sequences of t steps, from 1 to 150.
type ranged struct {
	*program
	n, t   ir.Index
	inputs []*ir.Tensor
}

func newRanged(t *testing.T, form string) *ranged {
	r := &ranged{program: newProgram(t), n: ir.NewSize("n", 1, 5, 2), t: ir.NewSize("t", 1, 150, 70)}
	rangedForms[form].build(r)
	return r
}

// input returns small integers.
func (r *ranged) input(shape ...ir.Index) *ir.Tensor {
	x := ir.NewShaped(ir.Input, r.integers(ir.Input, 4, ir.Shape(shape).Extents()...).Name(), ir.F32, shape)
	r.inputs = append(r.inputs, x)
	return x
}

// at returns the values of a call.
func (r *ranged) at(n, t int) judge.Values {
	values, sizes := maps.Clone(r.values), map[string]int{"n": n, "t": t}
	for name, size := range sizes {
		values[ir.SizePrefix+name] = array.Of([]int64{int64(size)})
	}
	for _, x := range r.inputs {
		cut := array.New(x.DType(), x.Lengths().Given(func(s *ir.Size) int { return sizes[s.Name()] })...)
		copy(cut.Data, values[x.Name()].Convert(x.DType()).Data)
		values[x.Name()] = cut
	}
	return values
}

// rangedForms have limits where each of the schedules for tensor cores can meet one. Hopper has the given form for each.
var rangedForms = map[string]struct {
	symbol string
	build  func(r *ranged)
}{
	"rows": {"mma", func(r *ranged) {
		r.output(r.must(ops.Linear(r.Builder, r.input(r.n, r.t, ir.Fixed(264)), r.integers(ir.Param, 4, 136, 264), r.integers(ir.Param, 4, 136))))
	}},
	"depth": {"mma", func(r *ranged) {
		r.output(r.must(ops.MatMul(r.Builder, r.input(r.n, ir.Fixed(96), r.t.Times(3)), r.input(r.n, r.t.Times(3), ir.Fixed(72)))))
	}},
	"columns": {"mma", func(r *ranged) {
		r.output(r.must(ops.MatMul(r.Builder, r.input(r.n, r.t, ir.Fixed(256)), r.input(r.n, ir.Fixed(256), r.t))))
	}},
	"image": {"mma", func(r *ranged) {
		window := ops.Window{Kernel: []int{3, 3}, PadBefore: []int{1}, PadAfter: []int{1}}
		x := r.must(ops.Conv(r.Builder, r.input(ir.Fixed(1), ir.Fixed(2), r.n.Times(3), r.t), r.integers(ir.Param, 2, 32, 2, 3, 3), nil, window, 1))
		r.output(r.must(ops.Conv(r.Builder, x, r.integers(ir.Param, 4, 40, 32, 3, 3), nil, window, 1)))
	}},
	"attention": {"wgmma_stream", func(r *ranged) {
		heads := func() *ir.Tensor { return r.input(r.n, ir.Fixed(2), r.t, ir.Fixed(24)) }
		seen := ops.Band(func(ir.Index) ir.Index { return ir.Index{} }, -1, 0)
		y, err := ops.Attend(r.Builder, heads(), heads(), heads(), ops.Attention{Scale: 0.125, Seen: []func([]ir.Index) *ir.Expr{seen}})
		r.output(r.must(y.Output, err))
	}},
	"recurrence": {"loop", func(r *ranged) {
		states, err := ops.Recur(r.Builder, r.input(r.t, r.n, ir.Fixed(5)), ops.Recurrence{
			Cell: ops.GRU, Reverse: true, InputWeight: r.fractions(ir.Param, 60, 5), HiddenWeight: r.fractions(ir.Param, 60, 20),
		})
		r.output(r.must(states.Sequence, err), states.Hidden)
	}},
}

func TestLimitsOnTensorCores(t *testing.T) {
	for form := range rangedForms {
		for seed, precision := range []string{"tf32", "bf16", "tf32", "bf16", "fp32"} {
			t.Run(fmt.Sprint(form, "/", precision), func(t *testing.T) {
				t.Parallel()
				r := newRanged(t, form)
				for _, sizes := range [][2]int{{5, 150}, {1, 1}, {3, 67}} {
					m := machine(t, "cuda", precision, atRandom(seed))
					if form == "attention" {
						m.Options.Choose = streamed(m.Options.Choose)
					}
					if err := m.Agree(r.Program(), r.at(sizes[0], sizes[1]), max(roundedTolerances[precision], judge.Tolerance(ir.F32))); err != nil {
						t.Errorf("at sizes %v: %v", sizes, err)
					}
				}
			})
		}
	}
}

func TestLimitsKeepTheirSchedules(t *testing.T) {
	for form, want := range rangedForms {
		t.Run(form, func(t *testing.T) {
			t.Parallel()
			p := newRanged(t, form)
			planned := p.plan(cudagen.Backend(host.H100(), "tf32"))
			if !slices.ContainsFunc(planned.Kernels, func(k plan.Kernel) bool { return strings.Contains(k.Symbol, want.symbol) }) {
				t.Errorf("no kernel has the form %s", want.symbol)
			}
			if testenv.IsThorough() {
				compileForCard(t, p.Program(), host.H100(), "tf32")
			}
		})
	}
}

func TestALoopOfLaunchesStopsAtItsLimit(t *testing.T) {
	for _, backend := range judge.Backends {
		for _, reverse := range []bool{false, true} {
			t.Run(fmt.Sprint(backend, "/", reverse), func(t *testing.T) {
				t.Parallel()
				r := &ranged{program: newProgram(t), t: ir.NewSize("t", 0, 1000, 20)}
				x, back := r.input(r.t, ir.Fixed(3)), map[bool]int{false: -1, true: 1}[reverse]
				h := ir.NewShaped(ir.Computed, "h", ir.F32, x.Lengths())
				r.Loop(r.t, reverse, func(ir.Index) {
					r.Define(h, func(i []ir.Index) *ir.Expr { return h.At(i[0].Plus(back), i[1].Plus(1).Mod(3)).Add(x.At(i...)) })
				})
				r.output(h)
				m := machine(t, backend, "fp32", func(kernel.Decision) string { return "launches" })
				for _, steps := range []int{0, 1, 37} {
					if err := m.Agree(r.Program(), r.at(0, steps), 0); err != nil {
						t.Errorf("with %d steps: %v", steps, err)
					}
				}
			})
		}
	}
}

func TestTheGridDoesNotGrowWithTheBound(t *testing.T) {
	p := newProgram(t)
	x := ir.NewShaped(ir.Input, "x", ir.F32, ir.Shape{ir.NewSize("n", 1, 1<<18, 8), ir.Fixed(1024)})
	p.output(ops.Apply(p.Builder, "y", x, (*ir.Expr).Exp))
	if k := p.plan(cudagen.Backend(host.H100(), "fp32")).Kernels[0]; k.Tasks*k.Threads > 1<<20 {
		t.Errorf("the grid has %d groups of %d threads", k.Tasks, k.Threads)
	}
}
