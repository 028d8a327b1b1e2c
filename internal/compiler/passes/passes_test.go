package passes_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

// example builds a small program.
type example struct {
	*ir.Builder
	inputs []*ir.Tensor
}

func newExample() *example { return &example{Builder: ir.NewBuilder(&ir.Program{}, ir.F64)} }

func (e *example) input(name string, shape ...int) *ir.Tensor {
	e.inputs = append(e.inputs, ir.NewTensor(ir.Input, name, ir.F64, shape...))
	return e.inputs[len(e.inputs)-1]
}

func (e *example) apply(name string, x *ir.Tensor, f func(*ir.Expr) *ir.Expr) *ir.Tensor {
	return ops.Apply(e.Builder, name, x, f)
}

// after returns the stages that compute y after a pass, having checked that y stays the same.
func (e *example) after(t *testing.T, pass func(*ir.Program), y *ir.Tensor) string {
	t.Helper()
	before := e.Program()
	before.Outputs = []ir.Output{{Name: "y", Tensor: y}}
	after := &ir.Program{Stages: slices.Clone(before.Stages), Outputs: before.Outputs}
	pass(after)
	passes.DeadCode(after)
	judge.Equivalent(t, before, after, judge.Random(1, e.inputs...))
	return strings.TrimSpace(strings.ReplaceAll((&ir.Program{Stages: after.Stages}).String(), "float64 ", ""))
}

// gives fails the test unless the pass leaves these stages.
func (e *example) gives(t *testing.T, pass func(*ir.Program), y *ir.Tensor, want ...string) {
	t.Helper()
	if got := e.after(t, pass, y); got != strings.Join(want, "\n") {
		t.Errorf("got\n%s\nwant\n%s", got, strings.Join(want, "\n"))
	}
}
