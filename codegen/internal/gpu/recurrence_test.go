package gpu_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	cudagen "github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

// fractions returns a tensor whose elements are small enough for a recurrence to stay in range.
func (p *program) fractions(role ir.Role, shape ...int) *ir.Tensor {
	return ops.Apply(p.Builder, "fraction", p.integers(role, 9, shape...), func(x *ir.Expr) *ir.Expr { return x.Div(ir.Num(32)) })
}

// recurrent adds a layer in each of some directions, with the gradients of its hidden weights.
func (p *program) recurrent(cell ops.Cell, batch, units int, reversed ...bool) {
	const steps, features = 6, 5
	x, rows := p.fractions(ir.Input, steps, batch, features), cell.Gates()*units
	seeds, weights := map[*ir.Tensor]*ir.Tensor{}, []*ir.Tensor{}
	for _, reverse := range reversed {
		r := ops.Recurrence{
			Cell: cell, Reverse: reverse, InputWeight: p.fractions(ir.Param, rows, features), HiddenWeight: p.fractions(ir.Param, rows, units),
			HiddenBias: p.fractions(ir.Param, rows), InitialHidden: p.fractions(ir.Input, batch, units),
		}
		states, err := ops.Recur(p.Builder, x, r)
		p.output(p.must(states.Sequence, err))
		seeds[states.Sequence], weights = p.fractions(ir.Input, steps, batch, units), append(weights, r.HiddenWeight)
	}
	gradients, err := passes.Differentiate(p.Program(), ir.F32, seeds, weights)
	for _, w := range weights {
		p.output(p.must(gradients[w], err))
	}
}

// stepwise adds a loop of one map, which reads its own earlier results.
func (p *program) stepwise(next func(h *ir.Tensor, i []ir.Index) *ir.Expr) {
	x := p.integers(ir.Input, 9, 11, 6, 50)
	h := ir.NewTensor(ir.Computed, "h", ir.F32, x.Shape()...)
	p.Loop(ir.Fixed(x.Dim(0)), false, func(ir.Index) {
		p.Define(h, func(i []ir.Index) *ir.Expr { return next(h, i).Add(x.At(i...)) })
	})
	p.output(h)
}

var recurrences = map[string]func(p *program){
	"rnn":  func(p *program) { p.recurrent(ops.RNN, 4, 7, true) },
	"gru":  func(p *program) { p.recurrent(ops.GRU, 6, 20, false) },
	"lstm": func(p *program) { p.recurrent(ops.LSTM, 8, 48, false, true) },
	"wide": func(p *program) { p.recurrent(ops.RNN, 36, 203, false) },
	"shifted state": func(p *program) {
		p.stepwise(func(h *ir.Tensor, i []ir.Index) *ir.Expr { return h.AtOr(1, i[0].Plus(-1), i[1], i[2].Plus(1)) })
	},
	"steps of one map": func(p *program) {
		p.stepwise(func(h *ir.Tensor, i []ir.Index) *ir.Expr { return h.At(i[0].Plus(-1), i[1], i[2]) })
		p.stepwise(func(h *ir.Tensor, i []ir.Index) *ir.Expr { return h.At(i[0].Plus(-2), i[1], i[2]) })
		p.stepwise(func(h *ir.Tensor, i []ir.Index) *ir.Expr { return h.At(i[0].Plus(-1), i[1].Plus(1).Mod(6), i[2]) })
	},
}

func TestRecurrences(t *testing.T) {
	for _, backend := range judge.Backends {
		for name, build := range recurrences {
			if name != "rnn" && name != "shifted state" && isSampled(backend) || name == "wide" && backend != "cuda" { // its weights need a cluster
				continue
			}
			t.Run(backend+"/"+name, func(t *testing.T) {
				t.Parallel()
				p := newProgram(t)
				build(p)
				for seed := range trials(t, backend, 9) {
					random, loops := rand.New(rand.NewPCG(uint64(seed), 1)), 0
					choose := func(d kernel.Decision) string {
						if d.Kind != "loop" {
							return ""
						}
						options := slices.DeleteFunc(slices.Clone(d.Options), func(o string) bool { return o == "launches" })
						loops++
						return options[random.IntN(len(options))]
					}
					precision := []string{"fp32", "tf32", "bf16"}[seed%3]
					tolerance := map[string]float64{"fp32": 1e-4, "tf32": 5e-3, "bf16": 4e-2}[precision]
					if err := machine(t, backend, precision, choose).Agree(p.Program(), p.values, tolerance); err != nil || loops == 0 {
						t.Errorf("seed %d, with %d loops in one launch: %v", seed, loops, err)
					}
				}
			})
		}
	}
}

func TestASmallLayerTakesOneLaunchEachWay(t *testing.T) {
	p := newProgram(t)
	p.recurrent(ops.GRU, 64, 32, false)
	planned, loops := compileForCard(t, p.Program(), host.H100(), "tf32"), 0
	for _, k := range planned.Kernels {
		if strings.HasPrefix(k.Symbol, "loop") {
			loops++
		}
	}
	if loops != 2 || len(planned.Loops) > 0 {
		t.Errorf("%d kernels are whole loops, and %d loops launch in each step", loops, len(planned.Loops))
	}
}

func TestBothDirectionsRunAtOnce(t *testing.T) {
	p := newProgram(t)
	p.recurrent(ops.RNN, 4, 8, false, true)
	choose := func(kernel.Decision) string { return "launches" }
	planned, err := compiler.Compile(p.Program(), cudagen.Backend(host.H100(), "tf32"), compiler.Options{Choose: choose, Verify: true})
	if err != nil || len(planned.Loops) != 4 {
		t.Fatal(planned, err)
	}
	for pair := range slices.Chunk(planned.Loops, 2) {
		if pair[0].End != pair[1].First {
			t.Errorf("launches lie between the loops %v", pair)
		}
	}
}
