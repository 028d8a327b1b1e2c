package gpu

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

// hopeless is how many times slower than the best, by the cost model, an option must be for the tuner to be spared it.
const hopeless = 8

// Algorithms picks a method for each scatter, and trades stores for arithmetic.
// Convolutions stay as they are: tensor cores make the plain sums cheaper than any transform.
func (b *backend) Algorithms(p *ir.Program, constant func(*ir.Tensor) bool, choose kernel.Chooser) {
	passes.Recompute(p, constant)
	passes.Segment(p, func(s passes.ScatterForm) passes.ScatterMethod {
		cycles := b.scatterCycles(s)
		methods := []passes.ScatterMethod{passes.InOrder, passes.Masked, passes.Sorted}
		slices.SortStableFunc(methods, func(a, b passes.ScatterMethod) int { return cmp.Compare(cycles[a], cycles[b]) })
		best := cycles[methods[0]]
		methods = slices.DeleteFunc(methods, func(m passes.ScatterMethod) bool { return cycles[m] > hopeless*best })
		describe := func() string {
			return fmt.Sprint(b.device.Name, s.Stage.Reducer, s.Stage.Out.DType(), ir.Extents(s.Lines), ir.Extents(s.Features), ir.Extents(s.Updates), s.Targets)
		}
		return kernel.Choose(choose, "scatter", []string{s.Stage.Layer}, describe, methods)
	})
}

// Multiplier asks for words where a product is bound by the bytes of its weights. More rows are worth the tensor cores.
func (b *backend) Multiplier(kernel.Chooser) passes.Multiplier {
	return passes.Multiplier{Op: ir.OpDot, Levels: math.MaxInt8, MaxRows: 1, StoresWords: true}
}

// In instructions: a term of a masked scatter, and a comparison of a sort with its two loads.
const maskInstructions, comparisonInstructions = 8, 12

// scatterCycles estimates each method.
func (b *backend) scatterCycles(s passes.ScatterForm) map[passes.ScatterMethod]float64 {
	processors, steps := b.device.Multiprocessors, 1
	if loop := s.Stage.Loop; loop != nil {
		steps = ir.Usual(loop.Step)
	}
	lines, features, updates := float64(ir.Usual(s.Lines...)/steps), float64(ir.Usual(s.Features...)), float64(ir.Usual(s.Updates...))
	results, values := lines*features*float64(s.Targets), lines*features*updates
	pass := func(elements float64) float64 { return passCycles(elements*wordBytes, processors) }
	issue := func(instructions float64) float64 { return instructions / float64(processors*lanes) }
	scattered := float64(sectorBytes / wordBytes) // each value takes a sector of its own, unless features lie side by side
	if n := len(s.Features); n > 0 && s.Features[n-1].Index().Equal(s.Stage.Target[len(s.Stage.Target)-1]) {
		scattered = max(1, scattered/features)
	}

	inOrder := pass(results) + max(updates*memoryLatency, pass(values*(1+2*scattered)))
	// The keys, the bisection and the chunks each take a launch.
	sorted := 3*pass(lines*updates) + pass(results+values*scattered)
	for length := 1; length < int(updates); {
		runs := runsMerged(length, int(updates))
		sorted += pass(0) + issue(lines*updates*float64(runs*bits.Len(uint(length)))*comparisonInstructions)
		length *= runs
	}
	return map[passes.ScatterMethod]float64{
		passes.InOrder: inOrder, passes.Masked: pass(results+values) + issue(results*updates*maskInstructions), passes.Sorted: sorted,
	}
}
