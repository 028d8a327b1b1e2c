package gpu_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/latte/latte/codegen/cl"
	cudagen "github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

// program builds a test's program, with values for its inputs.
type program struct {
	*ir.Builder
	t      *testing.T
	values judge.Values
}

func newProgram(t *testing.T) *program {
	return &program{ir.NewBuilder(&ir.Program{}, ir.F32), t, judge.Values{}}
}

// integers returns a tensor of whole numbers below a limit in size, whose sums no order or precision changes.
func (p *program) integers(role ir.Role, limit int, shape ...int) *ir.Tensor {
	x := ir.NewTensor(role, fmt.Sprint("x", len(p.values)), ir.F32, shape...)
	elements := judge.Random(uint64(len(p.values)), x)[x.Name()].Floats()
	for n := range elements {
		elements[n] = float64(int(elements[n]*1e6) % limit)
	}
	p.values[x.Name()] = array.Of(elements, shape...)
	return x
}

func (p *program) must(x *ir.Tensor, err error) *ir.Tensor {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
	return x
}

func (p *program) output(tensors ...*ir.Tensor) {
	for _, x := range tensors {
		p.Program().Outputs = append(p.Program().Outputs, ir.Output{Name: fmt.Sprint("y", len(p.Program().Outputs)), Tensor: x})
	}
}

func (p *program) plan(backend compiler.Backend) *plan.Plan {
	p.t.Helper()
	planned, err := compiler.Compile(p.Program(), backend, compiler.Options{})
	if err != nil {
		p.t.Fatal(err)
	}
	return planned
}

// largeForms are large enough for the schedules that only GPUs have.
var largeForms = map[string]func(p *program){
	"argmax": func(p *program) {
		x := p.integers(ir.Input, 50, 3, 1001)
		p.values[x.Name()].Set(700, math.NaN())
		p.output(p.must(ops.Reduce(p.Builder, ir.ArgMax, x, []int{1}, false)), p.must(ops.Reduce(p.Builder, ir.Min, x, []int{1}, false)))
	},
	"scan": func(p *program) {
		x := p.integers(ir.Input, 9, 3, 1001)
		p.output(p.Scan("running", ir.Sum, x.Lengths(), 1, func(i []ir.Index) *ir.Expr { return x.At(i...) }))
	},
	"sort": func(p *program) {
		for order, x := range []*ir.Tensor{p.integers(ir.Input, 900, 1, 4100), p.integers(ir.Param, 20, 300, 2)} {
			p.values[x.Name()].Set(290, math.NaN())
			p.output(p.Sort("order", []ir.Reducer{ir.ArgMax, ir.ArgMin}[order], x.Lengths(), 1-order, func(i []ir.Index) *ir.Expr { return x.At(i...) }))
		}
	},
	"sort of computed keys": func(p *program) {
		x := p.integers(ir.Input, 50, 3, 300)
		for _, key := range []func(i []ir.Index) *ir.Expr{
			func(i []ir.Index) *ir.Expr { return x.At(ir.Fixed(0), i[1]) },
			func(i []ir.Index) *ir.Expr { return x.At(i[0], ir.Fixed(0)) },
			func(i []ir.Index) *ir.Expr { return x.At(i[0], x.At(i...).Index()) },
			func(i []ir.Index) *ir.Expr { return x.At(i[0], i[1].Plus(-7)) },
			func(i []ir.Index) *ir.Expr { return ir.Value(i[1].Mod(7)) },
		} {
			p.output(p.Sort("order", ir.ArgMax, x.Lengths(), 1, key))
		}
		for _, keys := range []*ir.Tensor{x, p.integers(ir.Param, 50, 3, 300)} {
			p.Loop(ir.Fixed(3), false, func(ir.Index) {
				p.output(p.Sort("order", ir.ArgMin, x.Lengths(), 1, func(i []ir.Index) *ir.Expr { return keys.At(i...) }))
			})
		}
	},
	"scatter": func(p *program) { lookUpGradient(p, ir.Sum, 12, 31, 6) },
	"group norm": func(p *program) {
		x := p.must(ops.Transpose(p.Builder, p.integers(ir.Input, 9, 2, 70, 12), []int{0, 2, 1}))
		p.output(p.must(ops.GroupNorm(p.Builder, x, ops.Norm{Eps: 1e-5}, 3)))
	},
	"transpose": func(p *program) {
		for _, shape := range [][]int{{2, 72, 40}, {3, 45, 35}} {
			p.output(p.must(ops.Transpose(p.Builder, p.integers(ir.Input, 999, shape...), []int{0, 2, 1})))
		}
	},
	"wide product": func(p *program) {
		p.output(p.must(ops.MatMul(p.Builder, p.integers(ir.Input, 9, 130, 16), p.integers(ir.Input, 9, 16, 2050))))
	},
	"normalisation": normalisation,
	"many rows":     func(p *program) { p.output(p.must(ops.Softmax(p.Builder, p.integers(ir.Input, 9, 6, 200, 68), 2))) },
}

func normalisation(p *program) {
	y, _, _, err := ops.LayerNorm(p.Builder, p.integers(ir.Input, 9, 5, 200), ops.Norm{Weight: p.integers(ir.Param, 3, 200), Eps: 1e-5}, 1)
	p.output(p.must(ops.Softmax(p.Builder, p.must(y, err), 1)))
}

func TestLargeForms(t *testing.T) {
	testenv.Long(t)
	for _, backend := range judge.Backends {
		for name, build := range largeForms {
			t.Run(backend+"/"+name, func(t *testing.T) {
				t.Parallel()
				p := newProgram(t)
				build(p)
				for seed := range trials(t, backend, 6) {
					if err := machine(t, backend, "fp32", atRandom(seed)).Agree(p.Program(), p.values, 1e-5); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
}

// Only the first axis of a CUDA grid goes beyond 65,535.
func TestABatchOf65536(t *testing.T) {
	m, p := machine(t, "cuda", "tf32", atRandom(0)), newProgram(t)
	y := p.must(ops.MatMul(p.Builder, p.integers(ir.Input, 3, 1<<16, 8, 8), p.integers(ir.Input, 3, 1<<16, 8, 8)))
	p.output(y, p.must(ops.Reduce(p.Builder, ir.Max, y, []int{1, 2}, false)))
	if err := m.Agree(p.Program(), p.values, 0); err != nil {
		t.Error(err)
	}
}

func TestNormalisationsOfOneRowShareALaunch(t *testing.T) {
	p := newProgram(t)
	normalisation(p)
	if launches := p.plan(cudagen.Backend(host.H100(), "tf32")).Launches; len(launches) != 1 {
		t.Errorf("%d launches, want 1", len(launches))
	}
}

func TestIndicesAreWideOnlyWhereTheyMustBe(t *testing.T) {
	for size, want := range map[int]string{1 << 20: "const int task", 1 << 32: "const long long task"} {
		p := newProgram(t)
		p.output(ops.Apply(p.Builder, "relu", ir.NewTensor(ir.Input, "x", ir.F32, size), ops.ReLU))
		if source := p.plan(cudagen.Backend(host.H100(), "tf32")).Kernels[0].Source; !strings.Contains(source, want) || !strings.Contains(source, "float4") {
			t.Errorf("want %q and 16-byte accesses in\n%s", want, source)
		}
	}
}

func TestLimitsOfASmallDeviceHold(t *testing.T) {
	small := host.GPU{Name: "a small device", Multiprocessors: 4, MaxThreads: 64, SharedBytes: 8 << 10}
	p := newProgram(t)
	convolutions[2].build(p)
	for _, build := range largeForms {
		build(p)
	}
	for _, k := range p.plan(cl.Backend(small)).Kernels {
		if k.Threads > small.MaxThreads || int(k.Scratch) > small.SharedBytes {
			t.Errorf("%s takes %d threads and %d bytes", k.Schedule, k.Threads, k.Scratch)
		}
	}
	p.output(ops.Apply(p.Builder, "relu", ir.NewTensor(ir.Input, "x", ir.F64, 3), ops.ReLU))
	_, err := compiler.Compile(p.Program(), cl.Backend(small), compiler.Options{})
	testenv.WantError(t, err, "float64", small.Name)
}
