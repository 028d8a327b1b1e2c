package autotune

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

// point is one element of a result, by the reference evaluator.
type point struct {
	Of   result
	At   int
	Want float64
}

const (
	randomPoints = 24
	// evaluatorPace is about what the evaluator takes for one point of a stage's domain.
	evaluatorPace = 15 * time.Nanosecond
)

// evaluate samples the results that the evaluator can reach in the given time. One element
// needs all that its stage reads, so that is any matrix product, but only a small net.
func evaluate(ctx context.Context, p *Problem, allowance time.Duration) (points []point) {
	results := map[result]*ir.Tensor{}
	for _, output := range p.Program.Outputs {
		results[result{Name: output.Name}] = output.Tensor
	}
	for _, update := range p.Program.Updates {
		results[result{update.Target.Name(), true}] = update.Value
	}
	if !affordable(p.Program, allowance) {
		return nil
	}
	evaluator := ir.NewEvaluator(p.Program, func(t *ir.Tensor) []float64 {
		if t.Role() == ir.Input || t.Role() == ir.Param {
			return p.Values[t.Name()].Floats()
		}
		return nil
	})
	for name, t := range results {
		for _, at := range positions(t) {
			if want, err := evaluator.Element(t, at); err == nil && ctx.Err() == nil {
				points = append(points, point{name, at, want})
			}
		}
	}
	return points
}

// affordable counts the stages that must be evaluated in full, and the values that they read.
func affordable(p *ir.Program, allowance time.Duration) bool {
	needed, stages, read := passes.Needed(p), p.Definitions(), map[*ir.Tensor]bool{}
	for _, s := range p.Stages {
		if needed[s.Out] {
			read[s.Out] = s.Loop != nil || s.Kind.IsOrdered()
			for _, r := range s.Reads() {
				read[r.Tensor()] = true
			}
		}
	}
	work := 0.0
	for t, whole := range read {
		if s := stages[t]; whole && s != nil {
			work += float64(ir.Volume(s.Vars()))
		} else if whole {
			work += float64(t.Len()) / 8
		}
	}
	return work*float64(evaluatorPace) <= float64(allowance)
}

// positions returns a tensor's first and last element, the far end of each axis from both, and some at random.
func positions(t *ir.Tensor) []int {
	if t.Len() == 0 {
		return nil
	}
	last, stride := t.Len()-1, t.Len()
	at, random := []int{0, last}, rand.New(rand.NewPCG(2, 2))
	for _, size := range t.Shape() {
		stride /= size
		at = append(at, (size-1)*stride, last-(size-1)*stride)
	}
	for range min(randomPoints, last) {
		at = append(at, random.IntN(t.Len()))
	}
	return at
}
