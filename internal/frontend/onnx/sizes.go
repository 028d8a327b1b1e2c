package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// An input that decides a shape gives its operator one of four things, the first that applies:
//
//	a constant                   48
//	a formula of sizes           (T+1) / 2, or min(T, 300)
//	a count, if it is bounded    the number of scores above a threshold
//	the value of this call       Graph.Specialised then names the inputs that it comes from

// A count is a size that a stage computes.
type count struct {
	of    ir.Key // the expression
	index ir.Index
}

// indices returns the elements of input i, which may read data. Floats are truncated.
func (n *node) indices(i int) ir.Shape {
	t := n.in(i)
	if !n.folder.isGiven(t) || t.IsLimited() || t.Len() > maxSymbols {
		return ir.Dims(n.knownInts(i)...)
	}
	indices := make(ir.Shape, t.Len())
	for k := range indices {
		indices[k] = n.index(t.At(t.Lengths().Unflatten(ir.Fixed(k))...))
	}
	return indices
}

// index simplifies a number as far as is possible without the inputs' values, or with them once counting has failed.
func (n *node) index(e *ir.Expr) ir.Index {
	e, _ = n.folder.inform(e.Cast(ir.I64), !n.counting)
	return linear(e)
}

// sizes returns the elements of input i as numbers that a length may be made of.
func (n *node) sizes(i int) ir.Shape {
	sizes := n.indices(i)
	for k, size := range sizes {
		sizes[k] = n.settle(size, fmt.Sprintf("its input %q", n.proto.Inputs[i]))
	}
	return sizes
}

func (n *node) size(i int) ir.Index {
	sizes := n.sizes(i)
	n.require(len(sizes) == 1, "its input %d has %d elements, but must be one number", i, len(sizes))
	return sizes[0]
}

// settle returns an index as one that a length may be made of.
func (n *node) settle(i ir.Index, what string) ir.Index {
	n.require(len(i.Vars()) == 0, "%s differs from turn to turn of a loop", what)
	if isFormula(i) {
		return i
	}
	if low, high := n.folder.interval(ir.Value(i)); high-low > maxSize || math.IsNaN(high-low) {
		e, err := n.folder.inform(ir.Value(i), true)
		n.require(err == nil, "%s must be known when the model is compiled, but %w", what, err)
		i = linear(e)
	}
	if isFormula(i) {
		return i
	}
	low, high := n.folder.interval(ir.Value(i))
	n.require(high-low <= maxSize, "%s has no bound", what)
	return n.count(int(high-low), ir.Value(i.Plus(-int(low)))).Plus(int(low))
}

// isFormula reports whether the caller of a program can work i out from its sizes.
func isFormula(i ir.Index) bool {
	allowed := []ir.Op{ir.OpValue, ir.OpConst, ir.OpMul, ir.OpDiv, ir.OpRem, ir.OpMin, ir.OpMax}
	return !ir.Value(i).Contains(func(e *ir.Expr) bool { return e.DType() != ir.I64 || !slices.Contains(allowed, e.Op()) })
}

// count returns a size that is computed at run time, and is the same size for the same expression.
func (n *node) count(most int, e *ir.Expr) ir.Index {
	if at := slices.IndexFunc(n.counts, func(c count) bool { return c.of == e.Key() }); at >= 0 {
		return n.counts[at].index
	}
	n.require(len(e.Vars()) == 0, "a shape differs from turn to turn of a loop")
	n.scan(len(n.counts))
	n.counts, n.counted = append(n.counts, count{e.Key(), n.b.Count(most, e)}), true
	return n.counts[len(n.counts)-1].index
}

func isCounted(i ir.Index) bool {
	return slices.ContainsFunc(i.Sizes(), func(s *ir.Size) bool { return s.Tensor().Role() == ir.Computed })
}

// refusePinned fails if the node has taken a length that varies for a constant.
func (n *node) refusePinned() {
	if slices.ContainsFunc(n.varying, (*ir.Size).Pinned) {
		fail(&frontend.FixedError{Layer: n.proto.label(), Why: fmt.Sprintf("(%s) needs a fixed length on an axis that varies", n.proto.Op)})
	}
	for _, c := range n.counts {
		n.require(!slices.ContainsFunc(c.index.Sizes(), (*ir.Size).Pinned), "it needs a fixed length on an axis whose length is computed")
	}
}

// assume reports whether margin >= 0. Where that depends on the call's sizes, it answers for the typical ones, and the
// program then requires the same of every call.
func (n *node) assume(margin ir.Index, what string) bool {
	holds := margin.IsNonNegative() || margin.Typical().IsNonNegative()
	if !holds {
		margin = margin.Times(-1).Plus(-1)
	}
	n.b.Require(margin, what)
	return holds
}

// canAssume reports whether i depends on nothing but the call's sizes.
func canAssume(i ir.Index) bool { return isFormula(i) && !isCounted(i) && len(i.Vars()) == 0 }

// guess decides a truth value that compares the call's sizes, as assume does.
func (n *node) guess(e *ir.Expr) *ir.Expr {
	const what = "its condition is the one that it was compiled for"
	return n.folder.resolve(e).Rewrite(func(e *ir.Expr) *ir.Expr {
		if !e.Op().IsComparison() || e.Args()[0].DType().IsFloat() {
			return simplify(e)
		}
		switch excess := linear(e.Args()[0]).Sub(linear(e.Args()[1])); {
		case !canAssume(excess):
			return e
		case e.Op() == ir.OpLess:
			return ir.Const(ir.Bool, float64(truth(!n.assume(excess, what))))
		case e.Op() == ir.OpLessEq:
			return ir.Const(ir.Bool, float64(truth(n.assume(excess.Times(-1), what))))
		default:
			return ir.Const(ir.Bool, float64(truth(n.assume(excess, what) && n.assume(excess.Times(-1), what))))
		}
	})
}

// atMost reports whether a <= b can hold, and then requires it.
func (n *node) atMost(a, b ir.Index) bool { return n.b.Require(b.Sub(a), "its sizes fit together") }

// checkLengths refuses a shape that is too large, and requires that no length is negative.
func (n *node) checkLengths(shape ir.Shape) {
	n.check(checkShape(shape.Extents()))
	for _, length := range shape {
		n.require(n.atMost(ir.Fixed(0), length), "shape %v has a negative size", shape)
	}
}

// checkRange has the run check that each element of t lies from low to high.
func (n *node) checkRange(t *ir.Tensor, low, high ir.Index, what string) {
	if low.IsFixed() && high.IsFixed() {
		n.b.Check(t, low.Offset(), high.Offset(), what)
		return
	}
	n.b.Check(n.b.Reduce(n.name, ir.Max, nil, t.Lengths(), func(_, k []ir.Index) *ir.Expr {
		e := t.At(k...).Cast(ir.I64)
		return ir.Value(low).Sub(e).Max(e.Sub(ir.Value(high))).Max(zero)
	}), math.MinInt, 0, "the distance of some "+what+" from its range,")
}

// stretched returns operands that are to be broadcast together. Whether a counted axis has length 1, and so is
// repeated, only the run can tell. The operands then come back with the result's length on that axis.
func (n *node) stretched(operands ...*ir.Tensor) []*ir.Tensor {
	rank := slices.MaxFunc(operands, func(a, b *ir.Tensor) int { return cmp.Compare(a.Rank(), b.Rank()) }).Rank()
	for axis := -rank; axis < 0; axis++ {
		var lengths ir.Shape
		for _, t := range operands {
			if t.Rank() >= -axis && !isOne(t.Length(axis)) && !slices.ContainsFunc(lengths, t.Length(axis).Equal) {
				lengths = append(lengths, t.Length(axis))
			}
		}
		if len(lengths) < 2 || !slices.ContainsFunc(lengths, isCounted) {
			continue
		}
		whole := n.longest(lengths)
		for k, t := range operands {
			if d := t.Rank() + axis; d >= 0 && !isOne(t.Length(d)) && !t.Length(d).Equal(whole) {
				own := ir.Value(t.Length(d))
				single := own.Equal(one)
				n.b.Check(n.scalarOf(ir.Select(single, zero, own.Sub(ir.Value(whole)))), 0, 0, "the difference between two lengths that must agree,")
				operands[k] = n.compute(with(t.Lengths(), d, whole), func(i []ir.Index) *ir.Expr {
					return ir.Select(single, t.At(with(i, d, ir.Fixed(0))...), t.At(i...))
				})
			}
		}
	}
	return operands
}

// longest returns the length that some lengths broadcast to, if they do.
func (n *node) longest(lengths ir.Shape) ir.Index {
	whole := one
	for _, length := range lengths {
		if length.IsFixed() {
			return length
		}
		whole = ir.Select(ir.Value(length).Equal(one), whole, ir.Value(length))
	}
	return n.count(slices.Max(lengths.Extents()), whole)
}

func isOne(i ir.Index) bool { return i.Equal(ir.Fixed(1)) }

func isEmpty(t *ir.Tensor) bool { return t.Room() == 0 }

func isSingle(t *ir.Tensor) bool { return t.Room() == 1 }

var errVaries = errors.New("it depends on a length that varies")
