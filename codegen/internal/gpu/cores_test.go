package gpu_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	cudagen "github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/device/gpu/cuda"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

// convolution is also a matrix product, with a window of 1.
type convolution struct{ batch, channels, filters, size, window, stride, groups int }

var convolutions = []convolution{
	{1, 264, 136, 12, 1, 1, 1}, {70, 500, 10, 1, 1, 1, 1}, {3, 32, 72, 9, 3, 1, 1}, {2, 3, 24, 23, 7, 2, 1},
	{5, 20, 50, 8, 3, 2, 1}, {2, 32, 64, 7, 3, 1, 2}, {1, 1030, 33, 5, 1, 1, 1}, {4, 32, 32, 32, 3, 1, 32},
}

// build adds the convolution and its two transposes. The values are small
// integers, so that every precision must give exactly the evaluator's results.
func (c convolution) build(p *program) {
	// A sum over the channels gets the layout that a convolution's result has.
	mixed := func(shape ...int) *ir.Tensor {
		x, w := p.integers(ir.Input, 4, shape[0], 8, shape[2], shape[3]), p.integers(ir.Param, 4, shape[1], 8)
		return p.Reduce("mixed", ir.Sum, ir.Dims(shape...), ir.Dims(8), func(i, k []ir.Index) *ir.Expr {
			return x.At(i[0], k[0], i[2], i[3]).Mul(w.At(i[1], k[0]))
		})
	}
	both := func(n int) []int { return []int{n, n} }
	window := ops.Window{Kernel: both(c.window), Stride: both(c.stride), PadBefore: both(c.window / 2), PadAfter: both(c.window / 2)}
	x, w := mixed(c.batch, c.channels, c.size, c.size), p.integers(ir.Param, 4, c.filters, c.channels/c.groups, c.window, c.window)
	y := p.must(ops.Conv(p.Builder, x, w, p.integers(ir.Param, 4, c.filters), window, c.groups))
	gradients, err := passes.Differentiate(p.Program(), ir.F32, map[*ir.Tensor]*ir.Tensor{y: mixed(y.Shape()...)}, []*ir.Tensor{x, w})
	p.output(y, p.must(gradients[x], err), gradients[w])
}

func TestTensorCoresAreExactOnIntegers(t *testing.T) {
	for _, c := range convolutions {
		for _, precision := range []string{"tf32", "bf16", "fp32"} {
			t.Run(fmt.Sprint(precision, "/", c), func(t *testing.T) {
				t.Parallel()
				p := newProgram(t)
				c.build(p)
				for seed := range trials(t, "cuda", 4) {
					m := machine(t, "cuda", precision, atRandom(seed))
					m.Options.MutableParams = seed%2 == 1
					if err := m.Agree(p.Program(), p.values, 0); err != nil {
						t.Errorf("seed %d: %v", seed, err)
					}
				}
			})
		}
	}
}

func compileForCard(t *testing.T, p *ir.Program, card host.GPU, precision string) *plan.Plan {
	t.Helper()
	_, err := cuda.NVRTCVersion()
	testenv.Require(t, err)
	planned, err := compiler.Compile(p, cudagen.Backend(card, precision), compiler.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, k := range planned.Kernels {
		if _, err := cuda.Compile(k.Source, card); err != nil || int(k.Scratch) > card.SharedBytes {
			t.Fatalf("%v, with %d bytes of shared memory\n%s", err, k.Scratch, k.Source)
		}
	}
	return planned
}

func TestFormsCompileWithNVRTC(t *testing.T) {
	for _, c := range named(judge.Forms(), "real", "gather", "scan", "random") {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			p, _ := c.Build(t, ir.F32)
			compileForCard(t, p, host.H100(), "fp32")
		})
	}
}

func TestTrafficCountsBF16AtTwoBytes(t *testing.T) {
	const side = 1024
	p := newProgram(t)
	p.output(p.must(ops.MatMul(p.Builder, ir.NewTensor(ir.Input, "a", ir.F32, side, side), ir.NewTensor(ir.Input, "b", ir.F32, side, side))))
	planned := compileForCard(t, p.Program(), host.H100(), "bf16")
	if product := planned.Kernels[planned.Launches[len(planned.Launches)-1].Kernel]; product.Traffic != (2+2+4)*side*side {
		t.Errorf("%s moves %d bytes", product.Schedule, product.Traffic)
	}
}

func TestAnInputImageIsTransposedOnceForItsConvolutions(t *testing.T) {
	p := newProgram(t)
	x, window := ir.NewTensor(ir.Input, "x", ir.F32, 16, 32, 64, 64), ops.Window{Kernel: []int{3, 3}}
	for range 2 {
		p.output(p.must(ops.Conv(p.Builder, x, p.integers(ir.Param, 4, 32, 32, 3, 3), nil, window, 1)))
	}
	planned, readers := p.plan(cudagen.Backend(host.H100(), "tf32")), 0
	for _, launch := range planned.Launches {
		if slices.Contains(launch.Args, planned.Find(plan.Input, "x")) {
			readers++
		}
	}
	if readers != 1 {
		t.Errorf("%d launches read the input, want only its copy", readers)
	}
}

func TestEachCardGetsItsOwnInstructions(t *testing.T) {
	for _, c := range []struct {
		capability, sharedBytes int
		precision, form         string
	}{{90, 227 << 10, "tf32", "wgmma"}, {90, 227 << 10, "bf16", "wgmma"}, {86, 99 << 10, "tf32", "mma"}, {80, 163 << 10, "bf16", "mma"}, {75, 64 << 10, "tf32", "tiles"}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			card := host.H100()
			card.Capability, card.SharedBytes = c.capability, c.sharedBytes
			p := newProgram(t)
			p.output(p.must(ops.MatMul(p.Builder, p.integers(ir.Input, 4, 512, 1024), p.integers(ir.Param, 4, 1024, 512))))
			kernels := compileForCard(t, p.Program(), card, c.precision).Kernels
			if !slices.ContainsFunc(kernels, func(k plan.Kernel) bool { return strings.HasPrefix(k.Symbol, c.form) }) {
				t.Errorf("no kernel has the form %s", c.form)
			}
		})
	}
}
