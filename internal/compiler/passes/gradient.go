package passes

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Differentiate appends to p the stages that carry gradients from the seeds
// back to the tensors in wrt. seeds maps a result to its gradient, where nil
// stands for ones. The map returned leaves out gradients that are zero.
//
// Each read x[j] in a stage becomes a stage that scatters to j. Gather turns those with affine targets into sums.
//
//	y[i] = sum(k) x[i+k] * w[k]    =>    d(x) = scatter sum(i, k) to [i+k] d(y)[i] * w[k]
//	                                     d(w) = scatter sum(i, k) to [k] d(y)[i] * x[i+k]
func Differentiate(p *ir.Program, float ir.DType, seeds map[*ir.Tensor]*ir.Tensor, wrt []*ir.Tensor) (map[*ir.Tensor]*ir.Tensor, error) {
	gradients, _, err := Backward(p, float, seeds, wrt)
	return gradients, err
}

// Backward is Differentiate, and also returns the position of the first new stage. The forward ones may have become more or fewer.
func Backward(p *ir.Program, float ir.DType, seeds map[*ir.Tensor]*ir.Tensor, wrt []*ir.Tensor) (map[*ir.Tensor]*ir.Tensor, int, error) {
	if slices.ContainsFunc(p.Stages, func(s *ir.Stage) bool { return len(s.Sizes()) > 0 }) {
		return nil, 0, errors.New("gradients need shapes that are known before the net runs")
	}
	// These forms have much cheaper gradients than those that they replace.
	sinkReLU(p, wrt)
	Piecewise(p)
	Scatter(p)
	Separate(p)
	Masks(p)
	softmax(p, slices.Concat(wrt, slices.Collect(maps.Keys(seeds))))
	Hoist(p)
	forward := slices.Clone(p.Stages)
	d := &differentiator{
		b: ir.NewBuilder(p, float), rules: p.Gradients,
		parts: map[*ir.Tensor][]*ir.Tensor{}, totals: map[*ir.Tensor]*ir.Tensor{},
	}
	d.findActive(forward, seeds, wrt)
	for _, t := range slices.Concat(outputsOf(forward), wrt) { // in an order that does not depend on the map's
		if seed, ok := seeds[t]; ok && d.parts[t] == nil {
			if seed == nil {
				seed = d.b.Map(gradientName(t), t.Lengths(), func([]ir.Index) *ir.Expr { return ir.Const(t.DType(), 1) })
			}
			d.parts[t] = []*ir.Tensor{seed}
		}
	}
	for _, run := range slices.Backward(ir.Runs(forward)) {
		if err := d.backwardRun(run); err != nil {
			return nil, 0, err
		}
	}
	gradients := map[*ir.Tensor]*ir.Tensor{}
	for _, t := range wrt {
		if total := d.total(t); total != nil {
			gradients[t] = total
		}
	}
	for k := len(forward); k < len(p.Stages) && len(forward) > 0; k++ {
		p.Stages[k].Phase = forward[len(forward)-1].Phase
	}
	return gradients, len(forward), nil
}

type differentiator struct {
	b      *ir.Builder
	rules  map[*ir.Tensor]ir.Gradient
	active map[*ir.Tensor]bool         // on a path from wrt to a seed
	parts  map[*ir.Tensor][]*ir.Tensor // the terms of each gradient
	totals map[*ir.Tensor]*ir.Tensor
	inLoop map[*ir.Tensor]bool // of the loop at hand
}

func gradientName(t *ir.Tensor) string { return "d(" + t.Name() + ")" }

func outputsOf(stages []*ir.Stage) []*ir.Tensor {
	tensors := make([]*ir.Tensor, len(stages))
	for k, s := range stages {
		tensors[k] = s.Out
	}
	return tensors
}

func (d *differentiator) findActive(stages []*ir.Stage, seeds map[*ir.Tensor]*ir.Tensor, wrt []*ir.Tensor) {
	sources, users := map[*ir.Tensor][]*ir.Tensor{}, map[*ir.Tensor][]*ir.Tensor{}
	for _, s := range stages {
		if rule, ok := d.rules[s.Out]; ok {
			sources[s.Out] = rule.Inputs
		} else if s.Out.DType().IsFloat() {
			for _, node := range smoothNodes(s.Body) {
				if node.Op() == ir.OpRead {
					sources[s.Out] = append(sources[s.Out], node.Tensor())
				}
			}
		}
		for _, source := range sources[s.Out] {
			users[source] = append(users[source], s.Out)
		}
	}
	var results []*ir.Tensor
	for t := range seeds {
		results = append(results, t)
	}
	d.active = reachable(wrt, users)
	feeding := reachable(results, sources)
	for t := range d.active {
		d.active[t] = feeding[t] && t.DType().IsFloat()
	}
}

func reachable(from []*ir.Tensor, edges map[*ir.Tensor][]*ir.Tensor) map[*ir.Tensor]bool {
	seen := map[*ir.Tensor]bool{}
	for stack := slices.Clone(from); len(stack) > 0; {
		t := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; !seen[t] {
			seen[t], stack = true, append(stack, edges[t]...)
		}
	}
	return seen
}

// total returns the gradient of t once all its terms exist, or nil if it has none.
func (d *differentiator) total(t *ir.Tensor) *ir.Tensor {
	switch parts := d.parts[t]; {
	case d.totals[t] != nil || len(parts) == 0:
	case len(parts) == 1:
		d.totals[t] = parts[0]
	default:
		d.totals[t] = d.b.Map(gradientName(t), t.Lengths(), func(i []ir.Index) *ir.Expr { return sumAt(t, parts, i) })
	}
	return d.totals[t]
}

func sumAt(t *ir.Tensor, parts []*ir.Tensor, at []ir.Index) *ir.Expr {
	sum := ir.Const(t.DType(), 0)
	for _, part := range parts {
		sum = sum.Add(part.At(at...))
	}
	return sum.Cast(t.DType())
}

// backward adds the terms that s gives to the gradients of what it reads.
func (d *differentiator) backward(s *ir.Stage) error {
	d.b.SetLayer(s.Layer)
	if !d.active[s.Out] || d.total(s.Out) == nil {
		return nil
	}
	if rule, ok := d.rules[s.Out]; ok {
		for k, part := range rule.Build(d.b, d.total(s.Out)) {
			if part != nil {
				d.parts[rule.Inputs[k]] = append(d.parts[rule.Inputs[k]], part)
			}
		}
		return nil
	}
	terms, err := d.terms(s)
	for _, t := range terms {
		d.add(t)
	}
	return err
}

// term is the part of a tensor's gradient that comes through one read.
type term struct {
	of      *ir.Tensor
	scatter ir.Stage
}

func (d *differentiator) add(t term) {
	d.parts[t.of] = append(d.parts[t.of], d.b.Add(gradientName(t.of), t.of.Lengths(), t.scatter))
}

// terms returns the terms for the active reads of s. Those of parameters come
// last, so that nothing needs a weight once its gradient is known.
func (d *differentiator) terms(s *ir.Stage) ([]term, error) {
	root, err := d.bodyAdjoint(s)
	if err != nil {
		return nil, fmt.Errorf("layer %q: %w", s.Layer, err)
	}
	var value *ir.Expr
	if s.Kind == ir.Map {
		value = s.Out.At(ir.Indices(s.Axes)...)
	}
	var values, params []term
	for _, t := range d.reroll(s, keep(adjoints(s.Body, value, root), func(r readAdjoint) bool { return d.active[r.read.Tensor()] })) {
		if t.of.Role() == ir.Param {
			params = append(params, t)
		} else {
			values = append(values, t)
		}
	}
	return append(values, params...), nil
}

// bodyAdjoint returns the gradient of the body of s at each point that s runs over.
func (d *differentiator) bodyAdjoint(s *ir.Stage) (adjoint, error) {
	grad, here := d.totals[s.Out], ir.Indices(s.Axes)
	helper := func(name string, reducer ir.Reducer, dtype ir.DType, body *ir.Expr) *ir.Expr {
		out := ir.NewTensor(ir.Computed, s.Out.Name()+"."+name, dtype, s.Out.Shape()...)
		return d.b.Add("", nil, ir.Stage{Kind: ir.Reduce, Out: out, Reducer: reducer, Axes: s.Axes, Over: s.Over, Body: body}).At(here...)
	}
	switch {
	case s.Kind == ir.Map, s.Kind == ir.Reduce && s.Reducer == ir.Sum:
		return adjoint{always, grad.At(here...)}, nil
	case s.Kind == ir.Reduce && s.Reducer == ir.Product:
		zero := s.Body.Equal(ir.Num(0))
		zeros := helper("zeros", ir.Sum, s.Out.DType(), zero.Cast(s.Out.DType()))
		rest := helper("rest", ir.Product, s.Out.DType(), ir.Select(zero, ir.Num(1), s.Body))
		return adjoint{zeros.Equal(zero), grad.At(here...).Mul(ir.Select(zero, rest, rest.Div(s.Body)))}, nil
	case s.Kind == ir.Reduce:
		dtype := ir.I32
		if ir.Volume(s.Over) > math.MaxInt32 {
			dtype = ir.I64
		}
		winner := helper("winner", map[ir.Reducer]ir.Reducer{ir.Max: ir.ArgMax, ir.Min: ir.ArgMin}[s.Reducer], dtype, s.Body)
		position := ir.Value(ir.Flatten(ir.Indices(s.Over), ir.Extents(s.Over))).Cast(dtype)
		return adjoint{winner.Equal(position), grad.At(here...)}, nil
	case s.Kind == ir.Scatter && s.Reducer == ir.Sum:
		return adjoint{ir.Inside(s.Target, s.Out.Shape()), grad.At(s.Target...)}, nil
	case s.Kind == ir.Scatter && s.Reducer != ir.Product: // the first of the extreme values wins, or the first NaN
		position, last := ir.Value(ir.Flatten(ir.Indices(s.Over), ir.Extents(s.Over))), ir.Value(ir.Fixed(ir.Volume(s.Over)))
		extreme := s.Body.Equal(s.Out.At(s.Target...)).Or(s.Body.Equal(s.Body).Not())
		winner := d.b.Add(s.Out.Name()+".winner", s.Out.Lengths(), ir.Stage{
			Kind: ir.Scatter, Reducer: ir.Min, Over: s.Over, Target: s.Target, Body: ir.Select(extreme, position, last),
		})
		return adjoint{winner.AtOr(-1, s.Target...).Equal(position), grad.At(s.Target...)}, nil
	case s.Kind == ir.Scan && s.Reducer == ir.Sum:
		here[s.Along] = ir.Fixed(s.Out.Dim(s.Along) - 1).Sub(here[s.Along])
		suffix := d.b.Add(grad.Name()+".suffix", s.Out.Lengths(), ir.Stage{Kind: ir.Scan, Axes: s.Axes, Along: s.Along, Body: grad.At(here...)})
		return adjoint{always, suffix.At(here...)}, nil
	}
	return adjoint{}, fmt.Errorf("%q has no gradient: it is a running or scattered %s", s.Out.Name(), s.Reducer)
}

// backwardRun differentiates one stage, or those of one loop as if all their steps were done at once. The gradients of a
// loop's tensors then need one another, and so close into a loop that runs the other way. Those of its operands stay outside.
//
//	h[t] = a[t] * h[t-1]    =>    d(h)[t] = d(y)[t] + a[t+1] * d(h)[t+1]
//	                              d(a)[t] = d(h)[t] * h[t-1]
func (d *differentiator) backwardRun(stages []*ir.Stage) error {
	if stages[0].Loop == nil {
		return d.backward(stages[0])
	}
	stages, first := keep(stages, func(s *ir.Stage) bool { return d.active[s.Out] }), len(d.b.Program().Stages)
	d.inLoop = setOf(outputsOf(stages))
	defer func() { d.inLoop = nil }()
	for _, s := range stages {
		d.totals[s.Out] = ir.NewTensor(ir.Computed, gradientName(s.Out), s.Out.DType(), s.Out.Shape()...)
	}
	for _, s := range slices.Backward(stages) {
		if err := d.backward(s.Unlooped()); err != nil {
			return err
		}
	}
	for _, s := range slices.Backward(stages) {
		d.b.SetLayer(s.Layer)
		d.b.Define(d.totals[s.Out], func(i []ir.Index) *ir.Expr { return sumAt(s.Out, d.parts[s.Out], i) })
	}
	if err := d.b.Program().CloseCycles(first); err != nil {
		return fmt.Errorf("layer %q: in the gradient of its loop, %w", stages[0].Layer, err)
	}
	return nil
}
