package c_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

type joiner func(b *ir.Builder, branches []*ir.Tensor) (*ir.Tensor, error)

// wideNet returns the gradients of so many products of one input, joined.
func wideNet(t *testing.T, count int, join joiner) *ir.Program {
	b, x := ir.NewBuilder(&ir.Program{}, ir.F32), ir.NewTensor(ir.Input, "x", ir.F32, 2, 8)
	sources, branches := []*ir.Tensor{x}, []*ir.Tensor{}
	for n := range count {
		w := ir.NewTensor(ir.Param, fmt.Sprint("w", n), ir.F32, 8, 8)
		branch, err := ops.MatMul(b, x, w)
		succeed(t, err)
		sources, branches = append(sources, w), append(branches, branch)
	}
	y, err := join(b, branches)
	succeed(t, err)
	p, err := judge.WithGradients(b.Program(), y, sources)
	succeed(t, err)
	return p
}

func TestCostIsLinearInBranches(t *testing.T) {
	for name, join := range map[string]joiner{
		"concat": func(b *ir.Builder, all []*ir.Tensor) (*ir.Tensor, error) { return ops.Concat(b, 1, all...) },
		"sum":    func(b *ir.Builder, all []*ir.Tensor) (*ir.Tensor, error) { return ops.Fold(b, "sum", ir.OpAdd, all...) },
	} {
		cost := func(count int) (allocated uint64, mostArguments int) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			planned, err := compiler.Compile(wideNet(t, count, join), ownMachine(t).Backend, compiler.Options{})
			succeed(t, err)
			runtime.ReadMemStats(&after)
			for _, launch := range planned.Launches {
				mostArguments = max(mostArguments, len(launch.Args))
			}
			return after.TotalAlloc - before.TotalAlloc, mostArguments
		}
		small, _ := cost(60)
		large, arguments := cost(600)
		if large > 11*small {
			t.Errorf("%s: ten times the branches allocate %.1f times the bytes", name, float64(large)/float64(small))
		}
		if arguments > 100 {
			t.Errorf("%s: one kernel takes %d arguments", name, arguments)
		}
	}
}

func TestManyChoicesAreNoBranches(t *testing.T) {
	n := slices.IndexFunc(judge.Corners(), func(c judge.Case) bool { return c.Name == "many branches" })
	p, _ := judge.Corners()[n].Build(t, ir.F32)
	planned, err := compiler.Compile(p, ownMachine(t).Backend, compiler.Options{})
	succeed(t, err)
	if branches := strings.Count(planned.Kernels[0].Source, " ? "); branches > 1 {
		t.Errorf("the kernel has %d branches", branches)
	}
}

func TestALargeBodyIsNotUnrolled(t *testing.T) {
	b, x := ir.NewBuilder(&ir.Program{}, ir.F32), ir.NewTensor(ir.Input, "x", ir.F32, 3, 20)
	y := b.Reduce("y", ir.Sum, ir.Dims(3), ir.Dims(3), func(i, k []ir.Index) *ir.Expr {
		term := x.At(k[0], i[0])
		for range 1000 {
			term = term.Mul(term).Add(ir.Value(i[0])).Sin()
		}
		return term
	})
	b.Program().Outputs = []ir.Output{{Name: "y", Tensor: y}}
	planned, err := compiler.Compile(b.Program(), ownMachine(t).Backend, compiler.Options{})
	succeed(t, err)
	if copies := strings.Count(planned.Kernels[0].Source, ";\n") / 3000; copies != 1 {
		t.Errorf("the body is written %d times", copies)
	}
}
