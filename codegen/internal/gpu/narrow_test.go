package gpu_test

import (
	"math"
	"slices"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// dense adds a product that is large enough to be stored as bf16, under a name.
func (p *program) dense(name string, x *ir.Tensor, then func(sum *ir.Expr, i []ir.Index) *ir.Expr) *ir.Tensor {
	w := p.integers(ir.Param, 2, 256, x.Dim(1))
	sums := p.Reduce(name, ir.Sum, ir.Dims(x.Dim(0), 256), ir.Dims(x.Dim(1)), func(i, k []ir.Index) *ir.Expr { return x.At(i[0], k[0]).Mul(w.At(i[1], k[0])) })
	return p.Map(name, sums.Lengths(), func(i []ir.Index) *ir.Expr { return then(sums.At(i...), i) })
}

func unchanged(sum *ir.Expr, _ []ir.Index) *ir.Expr { return sum }

func TestOnlyActivationsAreStoredAsBF16(t *testing.T) {
	p := newProgram(t)
	x := p.integers(ir.Input, 2, 1<<16, 64)
	hidden, angle := p.dense("hidden", x, unchanged), p.dense("angle", x, unchanged)
	total := p.Reduce("total", ir.Sum, ir.Dims(x.Dim(0)), ir.Dims(256), func(i, k []ir.Index) *ir.Expr { return hidden.At(i[0], k[0]) })
	p.output(p.Map("y", hidden.Lengths(), func(i []ir.Index) *ir.Expr {
		return hidden.At(i...).Div(total.At(i[0])).Add(angle.At(i[0], i[1].Plus(1)).Sin())
	}))
	var halved []string
	for _, b := range compileForCard(t, p.Program(), host.H100(), "bf16").Buffers {
		if b.Space == plan.Arena && b.Bytes == int64(2*ir.NewTensor(ir.Computed, "", ir.F32, b.Shape...).Len()) {
			halved = append(halved, b.Name)
		}
	}
	if slices.Sort(halved); !slices.Equal(halved, []string{"copy", "hidden"}) {
		t.Errorf("%q are bf16, want the copy of x, and hidden", halved)
	}
}

func TestOneRowReadsBF16Weights(t *testing.T) {
	t.Parallel()
	p := newProgram(t)
	p.output(p.dense("y", p.integers(ir.Input, 2, 1, 1024), unchanged))
	planned := compileForCard(t, p.Program(), host.H100(), "bf16")
	var traffic int64
	for _, launch := range planned.Launches[planned.Setup:] {
		traffic += planned.Kernels[launch.Kernel].Traffic
	}
	if weights := int64(256 * 1024); traffic > 3*weights {
		t.Errorf("a step moves %d bytes for %d weights", traffic, weights)
	}
	if err := machine(t, "cuda", "bf16", nil).Agree(p.Program(), p.values, 1e-6); err != nil {
		t.Error(err)
	}
}

func TestBF16ActivationsAgree(t *testing.T) {
	t.Parallel()
	p := newProgram(t)
	x := p.integers(ir.Input, 2, 300, 64)
	// The first row is all masked, by a number that bf16 would round to infinity.
	scores := p.dense("scores", x, func(sum *ir.Expr, i []ir.Index) *ir.Expr {
		return ir.Select(ir.Value(i[1]).Less(ir.Value(i[0])), sum.Div(ir.Num(8)), ir.Num(-math.MaxFloat32))
	})
	y := p.dense("y", p.must(ops.Softmax(p.Builder, scores, 1)), func(sum *ir.Expr, _ []ir.Index) *ir.Expr { return sum.Tanh() })
	shifted := p.Map("shifted", y.Lengths(), func(i []ir.Index) *ir.Expr { return y.AtOr(1, i[0].Plus(1), i[1]).Add(y.At(i[0], i[1].Plus(1))) })
	gradients, err := passes.Differentiate(p.Program(), ir.F32, map[*ir.Tensor]*ir.Tensor{shifted: p.integers(ir.Input, 3, y.Shape()...)}, []*ir.Tensor{x})
	p.output(shifted, p.must(gradients[x], err))
	for seed := range trials(t, "cuda", 3) {
		if err := machine(t, "cuda", "bf16", atRandom(seed)).Agree(p.Program(), p.values, 3e-2); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}
