package gpu_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/compile"
	"github.com/latte/latte/internal/cuda/nvrtc"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/suite"
	"github.com/latte/latte/internal/ops"
	"github.com/latte/latte/internal/passes"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/target"
	"github.com/latte/latte/internal/testenv"
	"github.com/latte/latte/ir"
)

// convolution is also a matrix product, with a window of 1.
type convolution struct{ batch, channels, filters, size, window, stride, groups int }

var convolutions = []convolution{
	{1, 264, 136, 12, 1, 1, 1}, {70, 500, 10, 1, 1, 1, 1}, {3, 32, 72, 9, 3, 1, 1}, {2, 3, 24, 23, 7, 2, 1},
	{5, 20, 50, 8, 3, 2, 1}, {2, 32, 64, 7, 3, 1, 2}, {1, 1030, 33, 5, 1, 1, 1},
}

// build returns the convolution and its two transposes. The values are small
// integers, so that every precision must give exactly the evaluator's results.
func (c convolution) build(t *testing.T) (*ir.Program, judge.Values) {
	t.Helper()
	b, values := ir.NewBuilder(&ir.Program{}, ir.F32), judge.Values{}
	given := func(role ir.Role, shape ...int) *ir.Tensor {
		x := ir.NewTensor(role, fmt.Sprint("x", len(values)), ir.F32, shape...)
		elements := judge.Random(uint64(len(values)), x)[x.Name()].Floats()
		for n := range elements {
			elements[n] = float64(int(elements[n]*1000) % 4)
		}
		values[x.Name()] = array.Of(elements, shape...)
		return x
	}
	// A sum over the channels gets the layout that a convolution's result has.
	mix := func(x *ir.Tensor) *ir.Tensor {
		w := given(ir.Param, x.Dim(1), 8)
		return b.Reduce("mixed", ir.Sum, x.Shape(), []int{8}, func(i, k []ir.Index) *ir.Expr {
			return x.At(i[0], k[0], i[2], i[3]).Mul(w.At(i[1], k[0]))
		})
	}
	both := func(n int) []int { return []int{n, n} }
	window := ops.Window{Kernel: both(c.window), Stride: both(c.stride), PadBefore: both(c.window / 2), PadAfter: both(c.window / 2)}
	x, w := mix(given(ir.Input, c.batch, c.channels, c.size, c.size)), given(ir.Param, c.filters, c.channels/c.groups, c.window, c.window)
	y, err := ops.Conv(b, x, w, given(ir.Param, c.filters), window, c.groups)
	if err != nil {
		t.Fatal(err)
	}
	gradients, err := passes.Differentiate(b.Program(), ir.F32, map[*ir.Tensor]*ir.Tensor{y: mix(given(ir.Input, y.Shape()...))}, []*ir.Tensor{x, w})
	if err != nil {
		t.Fatal(err)
	}
	b.Program().Outputs = []ir.Output{{Name: "y", Tensor: y}, {Name: "dx", Tensor: gradients[x]}, {Name: "dw", Tensor: gradients[w]}}
	return b.Program(), values
}

func TestTensorCoresAreExactOnIntegers(t *testing.T) {
	for _, c := range convolutions {
		for _, precision := range []string{"tf32", "bf16", "fp32"} {
			for seed := range 4 {
				t.Run(fmt.Sprint(c, precision, seed), func(t *testing.T) {
					t.Parallel()
					m := machine(t, "cuda", precision, atRandom(seed))
					m.Options.MutableParams = seed%2 == 1
					p, values := c.build(t)
					if err := m.Agree(p, values, 0); err != nil {
						t.Error(err)
					}
				})
			}
		}
	}
}

func compileForCard(t *testing.T, p *ir.Program, card target.GPU, precision string, seed int) *plan.Plan {
	t.Helper()
	_, err := nvrtc.Version()
	testenv.Require(t, err)
	planned, err := compile.Compile(p, cuda.Backend(card, precision), compile.Options{Choose: atRandom(seed)})
	if err != nil {
		t.Fatal(err)
	}
	for _, k := range planned.Kernels {
		if _, err := nvrtc.Compile(k.Source, card); err != nil || int(k.Scratch) > card.SharedBytes {
			t.Fatalf("%v, with %d bytes of shared memory\n%s", err, k.Scratch, k.Source)
		}
	}
	return planned
}

func TestFormsCompileWithNVRTC(t *testing.T) {
	for _, c := range named(suite.Forms(), "real", "integers", "gather", "scan", "random", "distance") {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			p, _ := c.Build(t, ir.F32)
			compileForCard(t, p, target.H100(), "fp32", 0)
		})
	}
}

func TestEachCardGetsItsOwnInstructions(t *testing.T) {
	for _, c := range []struct {
		capability, sharedBytes int
		precision, form         string
	}{{90, 227 << 10, "tf32", "wgmma"}, {90, 227 << 10, "bf16", "wgmma"}, {86, 99 << 10, "tf32", "mma"}, {80, 163 << 10, "bf16", "mma"}, {75, 64 << 10, "tf32", "tiles"}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			card := target.H100()
			card.Capability, card.SharedBytes = c.capability, c.sharedBytes
			p, _ := convolutions[0].build(t)
			kernels := compileForCard(t, p, card, c.precision, 1).Kernels
			if !slices.ContainsFunc(kernels, func(k plan.Kernel) bool { return strings.HasPrefix(k.Symbol, c.form) }) {
				t.Errorf("no kernel has the form %s", c.form)
			}
		})
	}
}
