package onnx

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/internal/data/array"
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
	values    map[*ir.Tensor]array.Array
	copied    map[*tensorProto]*value
	work      int
}

func newFolder() *folder {
	return &folder{
		stages: map[*ir.Tensor]*ir.Stage{}, sources: map[*ir.Tensor]func() (array.Array, error){},
		consulted: map[*ir.Tensor]bool{}, values: map[*ir.Tensor]array.Array{}, copied: map[*tensorProto]*value{},
	}
}

// evaluate returns the elements of t, which the caller must not change.
func (f *folder) evaluate(t *ir.Tensor) (a array.Array, err error) {
	if a, done := f.values[t]; done {
		return a, nil
	}
	switch {
	case t.Role() == ir.Constant || t.Len() == 0:
		return array.Array{DType: t.DType(), Shape: t.Shape(), Data: t.Data()}, nil
	case f.sources[t] != nil:
		f.consulted[t] = true
		a, err = f.sources[t]()
	case f.stages[t] == nil || f.stages[t].Loop != nil:
		err = errors.New("it depends on random numbers or on a recurrent operator")
	default:
		a, err = f.run(f.stages[t])
	}
	if err == nil {
		f.values[t] = a
	}
	return a, err
}

func workOf(s *ir.Stage) int {
	work := min(max(ir.Volume(s.Vars()), s.Out.Len()), maxElements)
	for _, read := range s.Reads() {
		work += read.Tensor().Len()
	}
	return work
}

// run evaluates one stage. Its result is rounded to its type, as it would be at run time.
func (f *folder) run(s *ir.Stage) (array.Array, error) {
	if f.work += workOf(s); f.work > totalWork {
		return array.Array{}, errTooMuchWork
	}
	for _, read := range s.Reads() {
		a, err := f.evaluate(read.Tensor())
		if err != nil {
			return a, err
		}
		f.values[read.Tensor()] = a
	}
	if isIntegral(s) {
		return evaluateExactly(s, f.values), nil
	}
	values, err := ir.NewEvaluator(&ir.Program{Stages: []*ir.Stage{s}}, func(t *ir.Tensor) []float64 {
		if t == s.Out {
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
	for _, s := range p.Stages[firstStage:] {
		f.stages[s.Out], own[s.Out] = s, true
		foldable = foldable && s.Loop == nil && workOf(s) <= smallWork && !slices.ContainsFunc(s.Reads(), func(read *ir.Expr) bool {
			return read.Tensor().Role() != ir.Constant && !own[read.Tensor()]
		})
	}
	n.settleChecks(firstCheck)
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
	n.outputs, p.Stages = folded, p.Stages[:firstStage]
}

func (n *node) hasGraphs() bool {
	return slices.ContainsFunc(n.proto.Attributes, func(a *attributeProto) bool { return a.Kind == graphKind })
}

// settleChecks makes the checks on constants now, and leaves the rest for run time.
func (n *node) settleChecks(first int) {
	p := n.b.Program()
	open := slices.DeleteFunc(p.Checks[first:], func(c ir.Check) bool {
		if c.Tensor.Role() != ir.Constant {
			return false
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
	a, err := n.folder.evaluate(v.tensor)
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
