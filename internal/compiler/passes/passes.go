// Package passes transforms IR programs. Differentiate derives gradients, and
// Optimise runs the table of passes below, each of which has a file of its own.
package passes

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Options steers Optimise.
type Options struct {
	Fixed Fixed
	// Algorithms lets a back end replace stages by faster equivalents.
	Algorithms func(*ir.Program)
	// Verify checks the program after each pass.
	Verify bool
	// Trace, if not nil, sees the program after each pass.
	Trace func(pass string, p *ir.Program)
}

// Optimise rewrites p into a program with the same outputs and updates, within
// rounding. It ignores p's checks, and changes no stage in place.
func Optimise(p *ir.Program, o Options) error {
	table := []struct {
		name string
		run  func(*ir.Program)
	}{
		{"remove dead", removeDead},
		{"rectify after pooling", func(p *ir.Program) { rectifyAfterPooling(p, nil) }},
		{"gather", gatherScatters},
		{"separate phases", separatePhases},
		{"simplify", simplify},
		{"inline", func(p *ir.Program) { inline(p, o.Fixed) }},
		{"factor", factorReductions},
		{"simplify", simplify},
		{"share", shareCommon},
		{"algorithms", o.Algorithms},
		{"share", shareCommon},
		{"inline", func(p *ir.Program) { inline(p, o.Fixed) }},
		{"narrow", narrow},
	}
	for _, pass := range table {
		if pass.run == nil {
			continue
		}
		before := slices.Clone(p.Stages)
		if pass.run(p); !slices.Equal(before, p.Stages) {
			removeDead(p)
		}
		if o.Trace != nil {
			o.Trace(pass.name, p)
		}
		if o.Verify {
			if err := p.Verify(); err != nil {
				return fmt.Errorf("after the pass %q: %w", pass.name, err)
			}
		}
	}
	return nil
}
