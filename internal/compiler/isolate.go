package compiler

import (
	"slices"
	"strconv"

	"github.com/latte/latte/internal/ir"
)

// CheckName names the Output buffer that holds the tensor of a program's n'th
// check. There is none if that tensor is an input.
func CheckName(n int) string { return "$check" + strconv.Itoa(n) }

// isolateResults returns a copy of p in which every output, checked tensor and update has a last stage of its own.
//
//	y[i] = ...               y[i] = ...
//	z[i] = exp(y[i])    =>   z[i] = exp(y[i])
//	output y                 y#2[i] = y[i]
//	                         output y#2
//
// Nothing reads those stages, and only they are tied to the caller's memory and layout. Most fuse with their source.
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
		copied := b.Map(t.Name(), t.Lengths(), func(i []ir.Index) *ir.Expr { return t.At(i...) })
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
	var sizes []*ir.Size
	for _, output := range q.Outputs {
		sizes = ir.UniteSizes(sizes, output.Tensor.Sizes())
	}
	for _, size := range sizes { // the caller needs the counts to know the shapes
		if t := size.Tensor(); t.Role() == ir.Computed {
			q.Outputs = append(q.Outputs, ir.Output{Name: t.Name(), Tensor: isolate(t, 0)})
		}
	}
	for _, update := range p.Updates {
		q.Updates = append(q.Updates, ir.Update{Target: update.Target, Value: isolate(update.Value, lastPhase)})
	}
	slices.SortStableFunc(q.Stages, func(a, b *ir.Stage) int { return a.Phase - b.Phase })
	return q
}
