package onnx

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// Limits on folding, in elements read and computed.
const (
	smallWork = 1 << 12 // a stage of constants is folded unasked up to here
	totalWork = 1 << 24 // for one model
)

var errTooMuchWork = fmt.Errorf("working it out takes more than %d steps", totalWork)

// folder computes tensors while the model is lowered.
type folder struct {
	stages    map[*ir.Tensor]*ir.Stage
	sources   map[*ir.Tensor]func() (array.Array, error) // of inputs and weights
	consulted map[*ir.Tensor]bool                        // the sources that were asked
	given     map[*ir.Tensor]bool                        // whether a tensor depends on the inputs' values, where that is known
	loops     map[*ir.Loop][]*ir.Stage
	values    map[*ir.Tensor]array.Array
	symbols   map[*ir.Tensor][]*ir.Expr
	formulas  map[*ir.Tensor]element
	intervals map[*ir.Tensor]interval
	below     map[*ir.Tensor]ir.Index // for a tensor of positions, the length of the axis that they lie in
	copied    map[*tensorProto]*value
	work      int
}

func newFolder() *folder {
	return &folder{
		stages: map[*ir.Tensor]*ir.Stage{}, sources: map[*ir.Tensor]func() (array.Array, error){},
		consulted: map[*ir.Tensor]bool{}, values: map[*ir.Tensor]array.Array{}, copied: map[*tensorProto]*value{},
		given: map[*ir.Tensor]bool{}, loops: map[*ir.Loop][]*ir.Stage{}, symbols: map[*ir.Tensor][]*ir.Expr{},
		formulas: map[*ir.Tensor]element{}, intervals: map[*ir.Tensor]interval{}, below: map[*ir.Tensor]ir.Index{},
	}
}

// learn notes stages that are new, or that have been rewritten.
func (f *folder) learn(stages []*ir.Stage) {
	for _, run := range ir.Runs(stages) {
		given := slices.ContainsFunc(run, func(s *ir.Stage) bool {
			return len(freeVars(s)) > 0 || slices.ContainsFunc(s.Operands(), f.isGiven)
		})
		for _, s := range run {
			f.stages[s.Out], f.given[s.Out] = s, given
			if length, copies := f.below[s.Body.Tensor()]; copies && s.Kind == ir.Map && s.Body.Tensor().Inside(s.Body.Indices()).Is(1) {
				f.below[s.Out] = length
			}
		}
		f.loops[run[0].Loop] = slices.Clone(run)
	}
}

// isGiven reports whether t may differ from one run, or one turn of a loop, to the next.
func (f *folder) isGiven(t *ir.Tensor) bool { return f.given[t] || t.Role() == ir.Input }

// freeVars returns the variables that s uses, but does not run over.
func freeVars(s *ir.Stage) []*ir.Var {
	used, own := slices.Clone(s.Body.Vars()), s.Vars()
	for _, i := range s.Target {
		used = append(used, i.Vars()...)
	}
	return slices.DeleteFunc(used, func(v *ir.Var) bool { return slices.Contains(own, v) })
}

// evaluate returns the elements of t, which the caller must not change.
func (f *folder) evaluate(t *ir.Tensor) (a array.Array, err error) {
	if a, done := f.values[t]; done {
		return a, nil
	}
	switch {
	case t.IsLimited() || t.Holds() != nil:
		err = errVaries
	case t.Role() == ir.Constant || t.Len() == 0:
		return array.Array{DType: t.DType(), Shape: t.Shape(), Data: t.Data()}, nil
	case f.sources[t] != nil:
		f.consulted[t] = true
		a, err = f.sources[t]()
	case t.Name() == ir.SeedInput:
		err = errors.New("it depends on random numbers")
	case f.stages[t] == nil || len(freeVars(f.stages[t])) > 0:
		err = errors.New("it differs from turn to turn of a loop")
	default:
		a, err = f.run(f.stages[t])
	}
	if err == nil {
		f.values[t] = a
	}
	return a, err
}

func workOf(s *ir.Stage) int {
	work := min(max(ir.Volume(s.Vars()), s.Out.Room()), maxElements)
	for _, read := range s.Reads() {
		work += read.Tensor().Room()
	}
	return work
}

// run evaluates one stage, with its loop if it is in one. Its result is rounded to its type, as it would be at run time.
func (f *folder) run(s *ir.Stage) (array.Array, error) {
	p := &ir.Program{Stages: []*ir.Stage{s}}
	if s.Loop != nil {
		p.Stages = f.loops[s.Loop]
	}
	own := p.Definitions()
	for _, s := range p.Stages {
		if f.work += workOf(s); f.work > totalWork {
			return array.Array{}, errTooMuchWork
		}
		for _, t := range slices.DeleteFunc(s.Operands(), func(t *ir.Tensor) bool { return own[t] != nil }) {
			a, err := f.evaluate(t)
			if err != nil {
				return a, err
			}
			f.values[t] = a
		}
	}
	if s.Loop == nil && isIntegral(s) {
		return evaluateExactly(s, f.values), nil
	}
	values, err := ir.NewEvaluator(p, func(t *ir.Tensor) []float64 {
		if own[t] != nil {
			return nil
		}
		return f.values[t].Floats()
	}).Values(s.Out)
	if s.Out.DType() == ir.I64 && slices.ContainsFunc(values, func(x float64) bool { return math.Abs(x) >= 1<<53 }) {
		return array.Array{}, errors.New("it has an integer past 2^53 that cannot be worked out exactly")
	}
	return array.FromFloats(s.Out.DType(), values, s.Out.Shape()...), err
}

// fold replaces the node's stages, from the given positions of the program
// on, by constants, if they are small and read nothing but constants.
func (n *node) fold(firstStage, firstCheck int) {
	p, f := n.b.Program(), n.folder
	foldable, own := f.work < totalWork/2, map[*ir.Tensor]bool{}
	n.learn()
	for _, s := range p.Stages[firstStage:] {
		own[s.Out] = true
		foldable = foldable && !f.given[s.Out] && s.Loop == nil && workOf(s) <= smallWork && !slices.ContainsFunc(s.Reads(), func(read *ir.Expr) bool {
			return read.Tensor().Role() != ir.Constant && !own[read.Tensor()]
		})
	}
	n.settleChecks(firstCheck)
	n.foldSymbols()
	// A graph of the node's may have made values that outlive it.
	if !foldable || len(own) == 0 || len(p.Checks) > firstCheck || n.hasGraphs() {
		return
	}
	folded := slices.Clone(n.outputs)
	for i, v := range n.outputs {
		if v == nil || v.tensor != nil && !own[v.tensor] {
			continue
		}
		if v.tensor == nil {
			return
		}
		a, err := f.evaluate(v.tensor)
		if err != nil {
			return // It is computed at run time instead.
		}
		folded[i] = &value{tensor: constant(v.tensor.Name(), a), elem: v.elem}
	}
	n.outputs, p.Stages, n.learned = folded, p.Stages[:firstStage], firstStage
}

// foldSymbols makes constants of the results that come from sizes but do not depend on them, as the channels of a shape do.
func (n *node) foldSymbols() {
	for i, v := range n.outputs {
		if v == nil || v.tensor == nil || v.tensor.DType().IsFloat() || !n.folder.isGiven(v.tensor) {
			continue
		}
		var numbers []float64
		for _, e := range n.folder.symbolsOf(v.tensor) {
			if e.Op() == ir.OpConst && math.Abs(e.Number()) < 1<<53 {
				numbers = append(numbers, e.Number())
			}
		}
		if t := v.tensor; len(numbers) > 0 && len(numbers) == t.Room() {
			n.outputs[i] = &value{tensor: constant(t.Name(), array.FromFloats(t.DType(), numbers, t.Shape()...)), elem: v.elem}
		}
	}
}

func (n *node) hasGraphs() bool {
	return slices.ContainsFunc(n.proto.Attributes, func(a *attributeProto) bool { return a.Kind == graphKind })
}

// settleChecks makes the checks on constants now, drops those that are sure to hold, and leaves the rest for run time.
func (n *node) settleChecks(first int) {
	p := n.b.Program()
	open := slices.DeleteFunc(p.Checks[first:], func(c ir.Check) bool {
		if c.Tensor.Role() != ir.Constant {
			return n.folder.isWithin(c.Tensor, c.Low, c.High)
		}
		a, _ := n.folder.evaluate(c.Tensor) // A constant always has values.
		n.scan(a.Len())
		for i := range a.Len() {
			v := int(intAt(a, i))
			n.require(v >= c.Low && v <= c.High, "%s %d is out of range: it must be from %d to %d", c.What, v, c.Low, c.High)
		}
		return true
	})
	p.Checks = p.Checks[:first+len(open)]
}

// knownValue returns the elements of a value that decides a shape or a branch.
func (n *node) knownValue(v *value, what string) array.Array {
	n.require(v.tensor != nil, "%s is a sequence, not a tensor", what)
	n.learn()
	a, err := n.folder.evaluate(v.tensor)
	if errors.Is(err, errVaries) && len(n.varying) > 0 {
		fail(&frontend.FixedError{Layer: n.proto.label(), Why: fmt.Sprintf("(%s) needs a constant for %s, but %v", n.proto.Op, what, err)})
	}
	n.require(err == nil, "%s must be known when the model is compiled, but %w", what, err)
	n.scan(a.Len())
	return a
}

func (n *node) known(i int) array.Array {
	v := n.value(i)
	return n.knownValue(v, fmt.Sprintf("its input %q", n.proto.Inputs[i]))
}

// knownInts returns the elements of input i. Floats are truncated.
func (n *node) knownInts(i int) []int {
	a := n.known(i)
	values := make([]int, a.Len())
	for k := range values {
		values[k] = int(intAt(a, k))
	}
	return values
}

func (n *node) knownInt(i int) int {
	values := n.knownInts(i)
	n.require(len(values) == 1, "its input %d has %d elements, but must be one number", i, len(values))
	return values[0]
}
