package c_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/plan"
)

func TestShortReductionsAreFolded(t *testing.T) {
	m := ownMachine(t)
	judge.RunCases(t, m, ir.F32, append(judge.ShortRows(), judge.Limited(0, judge.ShortRows()[1:])...))
	judge.RunCases(t, m, ir.F64, judge.ShortRows()[1:])
	for _, c := range judge.ShortRows() {
		p, _ := c.Build(t, ir.F32)
		planned, err := compiler.Compile(p, m.Backend, compiler.Options{})
		if succeed(t, err); !slices.ContainsFunc(planned.Kernels, func(k plan.Kernel) bool { return strings.Contains(k.Schedule, "folded") }) {
			t.Errorf("%s has no folded kernel", c.Name)
		}
	}
}
