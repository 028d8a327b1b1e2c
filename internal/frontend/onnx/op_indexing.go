package onnx

import (
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

const scatterNote = "Of several updates to one place, the last wins. `reduction` = mul has no gradient."

var indexingOperators = []operator{
	{"Gather", 1, 2, 2, gather, ""},
	{"GatherElements", 11, 2, 2, gatherElements, ""},
	{"GatherND", 11, 2, 2, gatherND, ""},
	{"OneHot", 9, 3, 3, oneHot, ""},
	{"Scatter", 9, 3, 3, scatterElements, ""},
	{"ScatterElements", 11, 3, 3, scatterElements, scatterNote},
	{"ScatterND", 11, 3, 3, scatterND, scatterNote},
}

// subscripts checks that indices lie in an axis of the given size, and returns
// the function that reads one of them. Negative ones count from the end.
func (n *node) subscripts(indices *ir.Tensor, size ir.Index) func(at ...ir.Index) ir.Index {
	n.learn()
	if length, known := n.folder.below[indices]; known && size.Sub(length).IsNonNegative() {
		return func(at ...ir.Index) ir.Index { return indices.At(at...).Index() }
	}
	anywhere := ir.Indices(ir.NewVars("i", indices.Lengths()))
	if i := linear(n.folder.resolve(indices.At(anywhere...))); !isEmpty(indices) && !n.liesIn(i, size) {
		n.checkRange(indices, size.Times(-1), size.Plus(-1), "index")
	}
	return func(at ...ir.Index) ir.Index { return n.folder.resolve(wrapNegative(indices.At(at...), size)).Index() }
}

// liesIn reports whether an index is known to lie in an axis, so that no run need check it. For one position on an axis
// that varies, it makes that a requirement.
func (n *node) liesIn(i, size ir.Index) bool {
	if canAssume(i) && !size.IsFixed() && canAssume(size) {
		return n.atMost(size.Times(-1), i) && n.atMost(i, size.Plus(-1))
	}
	return isFormula(i) && ir.Below(i, size).Is(1)
}

func wrapNegative(index *ir.Expr, size ir.Index) *ir.Expr {
	index = index.Cast(ir.I64)
	return ir.Select(index.Less(ir.Num(0)), index.Add(ir.Value(size)), index)
}

func gather(n *node) *ir.Tensor {
	x := n.in(0)
	return n.gather(x, n.integers(1), n.axis(n.intAttr("axis", 0), x.Rank()))
}

func (n *node) gather(x, indices *ir.Tensor, axis int) *ir.Tensor {
	subscript, end := n.subscripts(indices, x.Length(axis)), axis+indices.Rank()
	return n.compute(slices.Concat(x.Lengths()[:axis], indices.Lengths(), x.Lengths()[axis+1:]), func(i []ir.Index) *ir.Expr {
		return x.At(slices.Concat(i[:axis], []ir.Index{subscript(i[axis:end]...)}, i[end:])...)
	})
}

// elementPlaces returns, for GatherElements and ScatterElements, the place in the data of each index.
func (n *node) elementPlaces() (shape ir.Shape, place func(i []ir.Index) []ir.Index) {
	x, indices := n.in(0), n.integers(1)
	axis := n.axis(n.intAttr("axis", 0), x.Rank())
	for d := range x.Rank() {
		fits := indices.Rank() == x.Rank() && (d == axis || n.atMost(indices.Length(d), x.Length(d)))
		n.require(fits, "indices of shape %v do not suit data of shape %v", indices.Lengths(), x.Lengths())
	}
	subscript := n.subscripts(indices, x.Length(axis))
	return indices.Lengths(), func(i []ir.Index) []ir.Index { return with(i, axis, subscript(i...)) }
}

// tuplePlaces does the same for GatherND and ScatterND, whose indices hold tuples on their last axis.
func (n *node) tuplePlaces(batchAxes int) (shape ir.Shape, place func(i []ir.Index) []ir.Index) {
	x, indices := n.in(0), n.integers(1)
	last := indices.Rank() - 1
	fits := batchAxes >= 0 && batchAxes <= last && indices.Dim(last) <= x.Rank()-batchAxes &&
		n.b.SameShape(x.Lengths()[:batchAxes], indices.Lengths()[:batchAxes])
	n.require(fits, "indices of shape %v do not suit data of shape %v", indices.Lengths(), x.Lengths())
	columns := make([]func(...ir.Index) ir.Index, indices.Dim(last))
	for k := range columns {
		columns[k] = n.subscripts(n.column(indices, k), x.Length(batchAxes+k))
	}
	return slices.Concat(indices.Lengths()[:last], x.Lengths()[batchAxes+len(columns):]), func(i []ir.Index) []ir.Index {
		at := slices.Clone(i[:batchAxes])
		for _, column := range columns {
			at = append(at, column(append(slices.Clone(i[:last]), ir.Fixed(0))...))
		}
		return append(at, i[last:]...)
	}
}

// column returns position k of the last axis, as a constant if t is one.
func (n *node) column(t *ir.Tensor, k int) *ir.Tensor {
	column := n.section(t, t.Rank()-1, ir.Fixed(k), ir.Fixed(1))
	if t.Role() == ir.Constant && column != t {
		stages := n.b.Program().Stages
		if a, err := n.folder.run(stages[len(stages)-1]); err == nil {
			return constant(n.name, a)
		}
	}
	return column
}

func (n *node) gatherFrom(shape ir.Shape, place func(i []ir.Index) []ir.Index) *ir.Tensor {
	return n.compute(shape, func(i []ir.Index) *ir.Expr { return n.in(0).At(place(i)...) })
}

func gatherElements(n *node) *ir.Tensor { return n.gatherFrom(n.elementPlaces()) }

func gatherND(n *node) *ir.Tensor { return n.gatherFrom(n.tuplePlaces(n.intAttr("batch_dims", 0))) }

func scatterElements(n *node) *ir.Tensor { return n.scatterTo(n.elementPlaces()) }

func scatterND(n *node) *ir.Tensor { return n.scatterTo(n.tuplePlaces(0)) }

var scatterReducers = map[string]ir.Reducer{"add": ir.Sum, "mul": ir.Product, "max": ir.Max, "min": ir.Min}

func (n *node) scatterTo(shape ir.Shape, place func(i []ir.Index) []ir.Index) *ir.Tensor {
	x, updates := n.in(0), n.shaped(2, shape...)
	n.sameType(x, updates)
	reduction := n.choice("reduction", "none", "add", "mul", "max", "min", "mean")
	reducer, combines := scatterReducers[reduction]
	if reduction == "mean" {
		return n.scatterMean(n.numbers(0), updates, place)
	} else if !combines {
		return n.overwrite(x, updates, place)
	}
	combined := n.b.Scatter(n.name, reducer, n.numbers(0).Lengths(), shape, func(k []ir.Index) ([]ir.Index, *ir.Expr) {
		return place(k), updates.At(k...)
	})
	return n.must(ops.Fold(n.b, n.name, reducer.Op(), x, combined))
}

// scatterMean averages each element with its updates. Integers are summed in int64, and their mean is rounded down.
func (n *node) scatterMean(x, updates *ir.Tensor, place func(k []ir.Index) []ir.Index) *ir.Tensor {
	wide := x.DType()
	if !wide.IsFloat() {
		wide = ir.I64
	}
	total := func(term element) *ir.Tensor {
		return n.b.Scatter(n.name, ir.Sum, x.Lengths(), updates.Lengths(), func(k []ir.Index) ([]ir.Index, *ir.Expr) { return place(k), term(k).Cast(wide) })
	}
	sums, counts := total(ops.ElementsOf(updates)), total(func([]ir.Index) *ir.Expr { return one })
	return n.compute(x.Lengths(), func(i []ir.Index) *ir.Expr {
		sum, count := sums.At(i...).Add(x.At(i...)), counts.At(i...).Add(one)
		if wide.IsFloat() {
			return sum.Div(count)
		}
		return sum.Div(count).Sub(sum.Rem(count).Less(zero).Cast(wide)).Cast(x.DType())
	})
}

// overwrite returns x with each update in its place. A place first learns which update is the last to reach it.
func (n *node) overwrite(x, updates *ir.Tensor, place func(k []ir.Index) []ir.Index) *ir.Tensor {
	shape := updates.Lengths()
	last := n.b.Scatter(n.name, ir.Max, x.Lengths(), shape, func(k []ir.Index) ([]ir.Index, *ir.Expr) {
		return place(k), ir.Value(shape.Flatten(k))
	})
	listed := n.flat(updates)
	return n.compute(x.Lengths(), func(i []ir.Index) *ir.Expr {
		update := last.At(i...).Max(ir.Num(0)).Min(ir.Value(listed.Length(0).Plus(-1))).Index()
		return ir.Select(last.At(i...).Less(ir.Num(0)), x.At(i...), listed.At(update))
	})
}

func oneHot(n *node) *ir.Tensor {
	indices, depth := n.in(0), n.size(1)
	n.require(n.atMost(ir.Fixed(0), depth), "depth %v is negative", depth)
	values, axis := n.shaped(2, ir.Fixed(2)), n.axis(n.intAttr("axis", -1), indices.Rank()+1)
	n.setAs(0, n.compute(slices.Insert(indices.Lengths(), axis, depth), func(i []ir.Index) *ir.Expr {
		hot := indices.At(without(i, axis)...).Cast(ir.I64)
		if n.opset >= 11 {
			hot = wrapNegative(hot, depth)
		}
		return ir.Select(hot.Equal(ir.Value(i[axis])), values.At(ir.Fixed(1)), values.At(ir.Fixed(0)))
	}), n.inputs[2].elem)
	return nil
}
