// Package compiler takes a program through the passes and a back end to a plan.
package compiler

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// Backend generates the code for one kind of device.
type Backend interface {
	// Algorithms may replace stages by faster ones. constant tells the tensors that are computed once, so that work on them is free.
	Algorithms(p *ir.Program, constant func(*ir.Tensor) bool, choose kernel.Chooser)
	// Multiplier says how products of quantised tensors are to be written.
	Multiplier(choose kernel.Chooser) passes.Multiplier
	// Streams reports whether the scores of an attention should be computed in blocks, and not stored.
	Streams(a passes.Attention, choose kernel.Chooser) bool
	// Lower returns the passes that lay out a unit's tensors and give each of its kernels a schedule. They may add, split
	// and reshape kernels. The Emitter then returns a kernel's code, which takes its Arguments. It may run for several at once.
	Lower(u *kernel.Unit, choose kernel.Chooser) ([]Pass, Emitter)
}

// Pass is one step of lowering.
type Pass struct {
	Name string
	Run  func()
}

// Options steers Compile. The zero value is fine.
type Options struct {
	// MutableParams says that parameters may change between runs without a new setup.
	MutableParams bool
	// Choose overrides the cost model's schedules.
	Choose kernel.Chooser
	// Verify checks the stages or the kernels after each pass.
	Verify bool
	// Trace sees the program as given, and after each pass.
	Trace func(Snapshot)
}

// Snapshot is a program as one pass left it.
type Snapshot struct {
	Pass, Text string
	Size       string // such as "12 stages"
}

// Compile returns the plan of p, which it does not change.
func Compile(p *ir.Program, backend Backend, o Options) (*plan.Plan, error) {
	c, err := optimise(p, backend, o)
	if err != nil {
		return nil, err
	}
	c.unit = kernel.Fuse(c.program, passes.Constants(c.program, c.isFixed))
	kernelPasses, emit := backend.Lower(c.unit, o.Choose)
	if err := c.run(append([]Pass{{Name: "fuse"}}, kernelPasses...)); err != nil {
		return nil, err
	}
	code, err := emitAll(c.unit, emit)
	if err != nil {
		return nil, fmt.Errorf("generating kernels: %w", err)
	}
	return assemble(c.program, c.unit, code)
}

// optimise takes p through the passes over stages.
func optimise(p *ir.Program, backend Backend, o Options) (*compilation, error) {
	if err := p.Verify(); err != nil {
		return nil, err
	}
	c := &compilation{Options: o, backend: backend, program: p, updated: map[*ir.Tensor]bool{}}
	for _, update := range p.Updates {
		c.updated[update.Target] = true
	}
	return c, c.run(c.stagePasses())
}

// compilation holds a program as stages, and from fusion on as kernels.
type compilation struct {
	Options
	backend Backend
	updated map[*ir.Tensor]bool
	program *ir.Program
	unit    *kernel.Unit
}

func (c *compilation) isFixed(param *ir.Tensor) bool { return !c.MutableParams && !c.updated[param] }

// stagePasses is the first half of the table. A back end's Lower has the second.
func (c *compilation) stagePasses() []Pass {
	// Passes count readers, so none leaves a dead stage behind.
	on := func(pass func(*ir.Program)) func() {
		return func() {
			before := slices.Clone(c.program.Stages)
			if pass(c.program); !slices.Equal(before, c.program.Stages) {
				passes.DeadCode(c.program)
			}
		}
	}
	inline := func(p *ir.Program) { passes.Inline(p, c.isFixed) }
	return []Pass{
		{Name: "source"},
		{"isolate results", func() { c.program = isolateResults(c.program) }},
		{"dead code", func() { passes.DeadCode(c.program) }},
		{"fission", on(passes.Fission)},
		{"adjoin", on(func(p *ir.Program) { passes.Adjoin(p, c.isFixed) })},
		{"words", on(func(p *ir.Program) { passes.Words(p, c.isFixed, c.backend.Multiplier(c.Choose)) })},
		{"restrict", on(passes.Restrict)},
		{"windows", on(func(p *ir.Program) { passes.Windows(p, c.isFixed, c.backend.Multiplier(c.Choose).CacheBytes) })},
		{"hoist", on(passes.Hoist)},
		{"sink relu", on(passes.SinkReLU)},
		{"piecewise", on(passes.Piecewise)},
		{"scatter", on(passes.Scatter)},
		{"separate", on(passes.Separate)},
		{"masks", on(passes.Masks)},
		{"softmax", on(passes.Softmax)},
		{"top k", on(passes.TopK)},
		{"gather", on(passes.Gather)},
		{"subpixel", on(passes.Subpixel)},
		{"simplify", on(passes.Simplify)},
		{"inline", on(inline)},
		{"pick", on(passes.Pick)},
		{"factor", on(passes.Factor)},
		{"simplify", on(passes.Simplify)},
		{"cse", on(passes.CSE)},
		{"algorithms", on(func(p *ir.Program) { c.backend.Algorithms(p, passes.Constants(p, c.isFixed), c.Choose) })},
		{"cse", on(passes.CSE)},
		{"inline", on(inline)},
		{"stream", on(func(p *ir.Program) {
			passes.Stream(p, func(a passes.Attention) bool { return c.backend.Streams(a, c.Choose) })
		})},
		{"reciprocal", on(passes.Reciprocal)},
		{"split wide", on(passes.SplitWide)},
	}
}

// run runs passes. One with nothing to run only shows and checks the program.
func (c *compilation) run(table []Pass) error {
	for _, pass := range table {
		if pass.Run != nil {
			pass.Run()
		}
		var state interface {
			fmt.Stringer
			Verify() error
		} = c.program
		size := fmt.Sprint(len(c.program.Stages), " stages")
		if c.unit != nil {
			state, size = c.unit, fmt.Sprint(len(c.unit.Kernels), " kernels")
		}
		if c.Trace != nil {
			c.Trace(Snapshot{pass.Name, state.String(), size})
		}
		if c.Verify {
			if err := state.Verify(); err != nil {
				return fmt.Errorf("after the pass %q: %w", pass.Name, err)
			}
		}
	}
	return nil
}
