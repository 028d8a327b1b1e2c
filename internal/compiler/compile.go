// Package compiler takes an IR program through the passes and a back end to a plan.
package compiler

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// Backend generates the code for one kind of device.
type Backend interface {
	// Rewrite may replace stages by faster algorithms. constant tells the
	// tensors that are computed once, so that work on them is free.
	Rewrite(p *ir.Program, constant func(*ir.Tensor) bool, choose kernel.Chooser)
	// Generate lays out the unit's tensors, and may add, split or reshape its
	// kernels. It returns the code of each kernel that the unit then has, taking
	// that kernel's Arguments. Compile fills in FLOPs and Traffic.
	Generate(u *kernel.Unit, choose kernel.Chooser) ([]plan.Kernel, error)
}

// Options steers Compile. The zero value is fine.
type Options struct {
	// MutableParams says that parameters may change between runs without a new setup.
	MutableParams bool
	// Choose overrides the cost model's schedules.
	Choose kernel.Chooser
	// Verify checks the program after each pass.
	Verify bool
	// Trace sees the program as given, and after each pass.
	Trace func(pass string, p *ir.Program)
}

// CheckName names the Output buffer that holds the tensor of a program's n'th
// check. There is none if that tensor is an input.
func CheckName(n int) string { return "$check" + strconv.Itoa(n) }

// Compile returns the plan of p, which it does not change.
func Compile(p *ir.Program, backend Backend, o Options) (*plan.Plan, error) {
	if err := p.Verify(); err != nil {
		return nil, err
	}
	if o.Trace != nil {
		o.Trace("source", p)
	}
	if p = isolateResults(p); o.Trace != nil {
		o.Trace("isolate results", p)
	}
	updated := map[*ir.Tensor]bool{}
	for _, update := range p.Updates {
		updated[update.Target] = true
	}
	fixed := func(param *ir.Tensor) bool { return !o.MutableParams && !updated[param] }
	algorithms := func(p *ir.Program) { backend.Rewrite(p, passes.Constants(p, fixed), o.Choose) }
	if err := passes.Optimise(p, passes.Options{Fixed: fixed, Algorithms: algorithms, Verify: o.Verify, Trace: o.Trace}); err != nil {
		return nil, err
	}
	unit := kernel.Fuse(p, passes.Constants(p, fixed))
	code, err := backend.Generate(unit, o.Choose)
	if err != nil {
		return nil, fmt.Errorf("generating kernels: %w", err)
	}
	return assemble(p, unit, code)
}

// isolateResults returns a copy of p in which every output, checked tensor and
// update has a last stage of its own, that nothing reads. Only those stages are
// tied to the caller's memory and layout; most of them fuse with their source.
func isolateResults(p *ir.Program) *ir.Program {
	q := &ir.Program{Stages: slices.Clone(p.Stages)}
	definitions, lastPhase := p.Definitions(), 0
	if len(p.Stages) > 0 {
		lastPhase = p.Stages[len(p.Stages)-1].Phase
	}
	b := ir.NewBuilder(q, ir.F32)
	isolate := func(t *ir.Tensor, phase int) *ir.Tensor {
		b.SetLayer("")
		if s := definitions[t]; s != nil {
			b.SetLayer(s.Layer)
			phase = max(phase, s.Phase)
		}
		copied := b.Map(t.Name(), t.Shape(), func(i []ir.Index) *ir.Expr { return t.At(i...) })
		q.Stages[len(q.Stages)-1].Phase = phase
		return copied
	}
	for _, output := range p.Outputs {
		q.Outputs = append(q.Outputs, ir.Output{Name: output.Name, Tensor: isolate(output.Tensor, 0)})
	}
	for n, check := range p.Checks {
		if check.Tensor.Role() != ir.Input {
			q.Outputs = append(q.Outputs, ir.Output{Name: CheckName(n), Tensor: isolate(check.Tensor, 0)})
		}
	}
	for _, update := range p.Updates {
		q.Updates = append(q.Updates, ir.Update{Target: update.Target, Value: isolate(update.Value, lastPhase)})
	}
	slices.SortStableFunc(q.Stages, func(a, b *ir.Stage) int { return a.Phase - b.Phase })
	return q
}
