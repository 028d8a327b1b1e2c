package gpu_test

import (
	"fmt"
	"strings"
	"testing"

	cudagen "github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

// lookUpGradient scatters rows to a table. Half of them go to one target, and some outside.
func lookUpGradient(p *program, reducer ir.Reducer, updates, targets, features int) {
	x, rows := p.integers(ir.Input, 9, updates, features), p.integers(ir.Input, targets+9, updates)
	for n := 0; n < updates; n += 2 {
		p.values[rows.Name()].Set(n, 7)
	}
	p.output(p.Scatter("table", reducer, ir.Dims(targets, features), x.Lengths(), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
		return []ir.Index{rows.At(k[0]).Index(), k[1]}, x.At(k...)
	}))
}

func TestScatterMethods(t *testing.T) {
	for _, backend := range judge.Backends {
		for n, c := range []struct {
			method   string
			reducer  ir.Reducer
			features int
		}{{"sorted", ir.Sum, 8}, {"masked", ir.Max, 6}, {"sorted", ir.Min, 1}, {"sorted", ir.Max, 6}, {"masked", ir.Sum, 1}} {
			if n > 0 && isSampled(backend) {
				break
			}
			t.Run(fmt.Sprint(backend, "/", c), func(t *testing.T) {
				t.Parallel()
				p := newProgram(t)
				lookUpGradient(p, c.reducer, 700, 31, c.features)
				for seed := range trials(t, backend, 3) {
					random, chosen := atRandom(seed), false
					choose := func(d kernel.Decision) string {
						if d.Kind != "scatter" {
							return random(d)
						}
						chosen = strings.Contains(fmt.Sprint(d.Options), c.method)
						return c.method
					}
					if err := machine(t, backend, "fp32", choose).Agree(p.Program(), p.values, 0); err != nil || !chosen {
						t.Errorf("%v; the method was offered: %v", err, chosen)
					}
				}
			})
		}
	}
}

func TestALargeVocabularyIsSorted(t *testing.T) {
	p := newProgram(t)
	lookUpGradient(p, ir.Sum, 8192, 50000, 16)
	var forms string
	for _, k := range p.plan(cudagen.Backend(host.H100(), "tf32")).Kernels {
		forms += k.Symbol + " "
	}
	if !strings.Contains(forms, "sort_") || strings.Contains(forms, "scatter_") {
		t.Errorf("the kernels are %s", forms)
	}
}
