package frontend

import (
	"math/rand/v2"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
)

// This file draws random inputs that a net accepts, for timing, tuning and checking it.

// SampleInputs draws values for a graph's inputs: valid ones for labels and indices, and otherwise normal ones.
// Sizes have their typical values, and are inputs too.
func SampleInputs(g *Graph, seed uint64) map[string]array.Array {
	random, bounds := rand.New(rand.NewPCG(seed, 0)), InputBounds(g.Program)
	inputs := map[string]array.Array{}
	for _, t := range g.Inputs {
		for _, size := range t.Sizes() {
			inputs[size.Tensor().Name()] = array.Of([]int64{int64(typical(size))})
		}
		a := array.New(t.DType(), t.Lengths().Given(typical)...)
		check, bounded := bounds[t]
		if !bounded {
			check = ir.Check{High: 1}
		}
		for i := range a.Len() {
			if t.DType().IsFloat() && !bounded {
				a.Set(i, random.NormFloat64())
			} else {
				low := max(check.Low, min(0, check.High))
				a.Set(i, float64(low+random.IntN(max(1, check.High-low+1))))
			}
		}
		inputs[t.Name()] = a
	}
	return inputs
}

func typical(s *ir.Size) int { return s.Index().Typical().Offset() }

// InputBounds returns the tightest check on each input, or on a copy, cast or reshape of it.
func InputBounds(p *ir.Program) map[*ir.Tensor]ir.Check {
	stages, bounds := p.Definitions(), map[*ir.Tensor]ir.Check{}
	for _, check := range p.Checks {
		t := check.Tensor
		for s := stages[t]; s != nil && s.Kind == ir.Map && s.Loop == nil; s = stages[t] {
			body := s.Body
			if body.Op() == ir.OpCast {
				body = body.Args()[0]
			}
			if body.Op() != ir.OpRead {
				break
			}
			t = body.Tensor()
		}
		if other, found := bounds[t]; found {
			check.Low, check.High = max(check.Low, other.Low), min(check.High, other.High)
		}
		bounds[t] = check
	}
	return bounds
}
