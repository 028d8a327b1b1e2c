package passes

import (
	"math"

	"github.com/latte/latte/internal/ir"
)

// SinkReLU moves a ReLU below the max pool that follows it.
//
//	r[i] = max(0, x[i])                   pooled[i] = max(k) x[2*i+k]
//	y[i] = max(k) r[2*i+k]        =>      y[i] = max(0, pooled[i])
//
// Values and gradients stay the same, but the ReLU sees fewer elements, and the backward pass no longer needs the large tensor.
func SinkReLU(p *ir.Program) { sinkReLU(p, nil) }

// sinkReLU is SinkReLU, but leaves a ReLU whose own gradient is wanted.
func sinkReLU(p *ir.Program, wanted []*ir.Tensor) {
	definitions, stays := p.Definitions(), setOf(wanted)
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		if s.Kind != ir.Reduce || s.Reducer != ir.Max || s.Body.Op() != ir.OpRead || !isPlain(p, s) {
			return false
		}
		source := definitions[s.Body.Tensor()]
		if source == nil || !isPlain(p, source) || stays[source.Out] || !isReLU(source) || !neverEmpty(s) {
			return false
		}
		floor, x := source.Body.Args()[0], source.Body.Args()[1].Tensor()
		pooled := partial(b, s, "pooled", s.Axes, s.Over, x.AtOr(s.Body.Number(), s.Body.Indices()...))
		b.Add("", nil, asMap(s, floor.Max(pooled)))
		return true
	})
}

func isPlain(p *ir.Program, s *ir.Stage) bool {
	_, ruled := p.Gradients[s.Out]
	return !ruled && s.Loop == nil
}

func isReLU(s *ir.Stage) bool {
	if s.Kind != ir.Map || s.Body.Op() != ir.OpMax {
		return false
	}
	floor, x := s.Body.Args()[0], s.Body.Args()[1]
	return floor.Op() == ir.OpConst && x.Op() == ir.OpRead && x.Tensor().Lengths().Equal(s.Out.Lengths()) && readsAt(x, s.Axes)
}

// neverEmpty reports whether each window of a pooling stage holds an element, and padding never wins.
func neverEmpty(s *ir.Stage) bool {
	used := map[*ir.Var]bool{}
	for d, i := range s.Body.Indices() {
		size := s.Body.Tensor().Length(d)
		if ir.Below(i, size).Is(1) {
			continue
		}
		start, width := i, 1
		for _, k := range s.Over {
			if i.Scale(k) == 1 && !used[k] && width == 1 {
				start, width, used[k] = start.Sub(k.Index()), k.Extent(), true
			}
		}
		if !ir.Below(start.Plus(width-1), size.Plus(width-1)).Is(1) || !math.IsInf(s.Body.Number(), -1) {
			return false
		}
	}
	return ir.Volume(s.Over) > 0 && ir.ShapeOf(s.Over).IsFixed()
}
