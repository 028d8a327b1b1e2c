package onnx

import (
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

const scatterNote = "Of several updates to one place, the last wins. `reduction` = mul has no gradient."

var indexingOperators = []operator{
	{"Compress", 9, 2, 2, compress, "The condition decides a shape."},
	{"Gather", 1, 2, 2, gather, ""},
	{"GatherElements", 11, 2, 2, gatherElements, ""},
	{"GatherND", 11, 2, 2, gatherND, ""},
	{"NonZero", 9, 1, 1, nonZero, "Its input decides a shape."},
	{"OneHot", 9, 3, 3, oneHot, ""},
	{"Scatter", 9, 3, 3, scatterElements, ""},
	{"ScatterElements", 11, 3, 3, scatterElements, scatterNote},
	{"ScatterND", 11, 3, 3, scatterND, scatterNote},
	{"TopK", 1, 1, 2, topK, ""},
}

// subscripts checks that indices lie in an axis of the given size, and returns
// the function that reads one of them. Negative ones count from the end.
func (n *node) subscripts(indices *ir.Tensor, size int) func(at ...ir.Index) ir.Index {
	if indices.Len() > 0 {
		n.b.Check(indices, -size, size-1, "index")
	}
	if start, step, even := n.progression(indices, size); even {
		return func(at ...ir.Index) ir.Index { return ir.Flatten(at, indices.Shape()).Times(step).Plus(start) }
	}
	return func(at ...ir.Index) ir.Index { return n.folder.resolve(wrapNegative(indices.At(at...), size)).Index() }
}

func wrapNegative(index *ir.Expr, size int) *ir.Expr {
	index = index.Cast(ir.I64)
	return ir.Select(index.Less(ir.Num(0)), index.Add(ir.Num(float64(size))), index)
}

// progression finds constant indices that are evenly spaced, and so make an affine subscript.
func (n *node) progression(indices *ir.Tensor, size int) (start, step int, even bool) {
	if indices.Role() != ir.Constant {
		return 0, 0, false
	}
	a, _ := n.folder.evaluate(indices) // A constant always has values.
	for k := range a.Len() {
		index := fromEnd(int(intAt(a, k)), size)
		switch {
		case index < 0 || index >= size || k > 1 && index != start+k*step:
			return 0, 0, false
		case k == 0:
			start = index
		case k == 1:
			step = index - start
		}
	}
	return start, step, true
}

func gather(n *node) *ir.Tensor {
	x := n.in(0)
	return n.gather(x, n.integers(1), n.axis(n.intAttr("axis", 0), x.Rank()))
}

func (n *node) gather(x, indices *ir.Tensor, axis int) *ir.Tensor {
	subscript, end := n.subscripts(indices, x.Dim(axis)), axis+indices.Rank()
	return n.compute(slices.Concat(x.Shape()[:axis], indices.Shape(), x.Shape()[axis+1:]), func(i []ir.Index) *ir.Expr {
		return x.At(slices.Concat(i[:axis], []ir.Index{subscript(i[axis:end]...)}, i[end:])...)
	})
}

// elementPlaces returns, for GatherElements and ScatterElements, the place in the data of each index.
func (n *node) elementPlaces() (shape []int, place func(i []ir.Index) []ir.Index) {
	x, indices := n.in(0), n.integers(1)
	axis := n.axis(n.intAttr("axis", 0), x.Rank())
	for d := range x.Rank() {
		fits := indices.Rank() == x.Rank() && (d == axis || indices.Dim(d) <= x.Dim(d))
		n.require(fits, "indices of shape %v do not suit data of shape %v", indices.Shape(), x.Shape())
	}
	subscript := n.subscripts(indices, x.Dim(axis))
	return indices.Shape(), func(i []ir.Index) []ir.Index { return with(i, axis, subscript(i...)) }
}

// tuplePlaces does the same for GatherND and ScatterND, whose indices hold tuples on their last axis.
func (n *node) tuplePlaces(batchAxes int) (shape []int, place func(i []ir.Index) []ir.Index) {
	x, indices := n.in(0), n.integers(1)
	last := indices.Rank() - 1
	fits := batchAxes >= 0 && batchAxes <= last && indices.Dim(last) <= x.Rank()-batchAxes &&
		slices.Equal(x.Shape()[:batchAxes], indices.Shape()[:batchAxes])
	n.require(fits, "indices of shape %v do not suit data of shape %v", indices.Shape(), x.Shape())
	columns := make([]func(...ir.Index) ir.Index, indices.Dim(last))
	for k := range columns {
		columns[k] = n.subscripts(n.column(indices, k), x.Dim(batchAxes+k))
	}
	return slices.Concat(indices.Shape()[:last], x.Shape()[batchAxes+len(columns):]), func(i []ir.Index) []ir.Index {
		at := slices.Clone(i[:batchAxes])
		for _, column := range columns {
			at = append(at, column(append(slices.Clone(i[:last]), ir.Fixed(0))...))
		}
		return append(at, i[last:]...)
	}
}

// column returns position k of the last axis, as a constant if t is one.
func (n *node) column(t *ir.Tensor, k int) *ir.Tensor {
	column := n.section(t, t.Rank()-1, k, 1)
	if t.Role() == ir.Constant && column != t {
		stages := n.b.Program().Stages
		if a, err := n.folder.run(stages[len(stages)-1]); err == nil {
			return constant(n.name, a)
		}
	}
	return column
}

func (n *node) gatherFrom(shape []int, place func(i []ir.Index) []ir.Index) *ir.Tensor {
	return n.compute(shape, func(i []ir.Index) *ir.Expr { return n.in(0).At(place(i)...) })
}

func gatherElements(n *node) *ir.Tensor { return n.gatherFrom(n.elementPlaces()) }

func gatherND(n *node) *ir.Tensor { return n.gatherFrom(n.tuplePlaces(n.intAttr("batch_dims", 0))) }

func scatterElements(n *node) *ir.Tensor { return n.scatterTo(n.elementPlaces()) }

func scatterND(n *node) *ir.Tensor { return n.scatterTo(n.tuplePlaces(0)) }

var scatterReducers = map[string]ir.Reducer{"add": ir.Sum, "mul": ir.Product, "max": ir.Max, "min": ir.Min}

func (n *node) scatterTo(shape []int, place func(i []ir.Index) []ir.Index) *ir.Tensor {
	x, updates := n.in(0), n.shaped(2, shape...)
	n.sameType(x, updates)
	reduction := n.choice("reduction", "none", "add", "mul", "max", "min", "mean")
	reducer, combines := scatterReducers[reduction]
	if reduction == "mean" {
		return n.scatterMean(n.numbers(0), updates, place)
	} else if !combines {
		return n.overwrite(x, updates, place)
	}
	combined := n.b.Scatter(n.name, reducer, n.numbers(0).Lengths(), ir.Dims(shape...), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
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
	return n.compute(x.Shape(), func(i []ir.Index) *ir.Expr {
		sum, count := sums.At(i...).Add(x.At(i...)), counts.At(i...).Add(one)
		if wide.IsFloat() {
			return sum.Div(count)
		}
		return sum.Div(count).Sub(sum.Rem(count).Less(zero).Cast(wide)).Cast(x.DType())
	})
}

// overwrite returns x with each update in its place. A place first learns which update is the last to reach it.
func (n *node) overwrite(x, updates *ir.Tensor, place func(k []ir.Index) []ir.Index) *ir.Tensor {
	shape := updates.Shape()
	last := n.b.Scatter(n.name, ir.Max, x.Lengths(), ir.Dims(shape...), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
		return place(k), ir.Value(ir.Flatten(k, shape))
	})
	listed := n.flat(updates)
	return n.compute(x.Shape(), func(i []ir.Index) *ir.Expr {
		update := last.At(i...).Max(ir.Num(0)).Min(ir.Num(float64(listed.Len() - 1))).Index()
		return ir.Select(last.At(i...).Less(ir.Num(0)), x.At(i...), listed.At(update))
	})
}

func oneHot(n *node) *ir.Tensor {
	indices, depth := n.in(0), n.knownInt(1)
	n.require(depth >= 0, "depth %d is negative", depth)
	values, axis := n.shaped(2, 2), n.axis(n.intAttr("axis", -1), indices.Rank()+1)
	n.setAs(0, n.compute(slices.Insert(indices.Shape(), axis, depth), func(i []ir.Index) *ir.Expr {
		hot := indices.At(without(i, axis)...).Cast(ir.I64)
		if n.opset >= 11 {
			hot = wrapNegative(hot, depth)
		}
		return ir.Select(hot.Equal(ir.Value(i[axis])), values.At(ir.Fixed(1)), values.At(ir.Fixed(0)))
	}), n.inputs[2].elem)
	return nil
}

func topK(n *node) *ir.Tensor {
	x, order, k := n.numbers(0), ir.ArgMax, 0
	axis := n.axis(n.intAttr("axis", -1), x.Rank())
	if n.opset < 10 {
		n.needs("k")
		k = n.intAttr("k", 0)
	} else {
		k = n.knownInt(1)
	}
	n.require(k >= 0 && k <= x.Dim(axis), "k is %d, but axis %d has size %d", k, axis, x.Dim(axis))
	if n.ignore("sorted"); n.intAttr("largest", 1) == 0 {
		order = ir.ArgMin
	}
	ranked := n.b.Sort(n.name, order, x.Lengths(), axis, func(i []ir.Index) *ir.Expr { return x.At(i...) })
	top := n.section(ranked, axis, 0, k)
	n.setAs(1, top, typeInt64)
	return n.gatherFrom(top.Shape(), func(i []ir.Index) []ir.Index { return with(i, axis, top.At(i...).Index()) })
}

// knownTrue returns the row-major positions at which input i is not zero.
func (n *node) knownTrue(i int) (positions []int) {
	a := n.known(i)
	n.require(a.Len() <= totalWork/max(len(a.Shape), 1), "its input %d decides a shape, but %w", i, errTooMuchWork)
	for k := range a.Len() {
		if a.At(k) != 0 {
			positions = append(positions, k)
		}
	}
	return positions
}

func nonZero(n *node) *ir.Tensor {
	shape, positions := n.in(0).Shape(), n.knownTrue(0)
	count := len(positions)
	subscripts := make([]int, len(shape)*count)
	for k, position := range positions {
		for d, size := range slices.Backward(shape) {
			subscripts[d*count+k], position = position%size, position/size
		}
	}
	n.setAs(0, intConstant(n.name, subscripts, len(shape), count), typeInt64)
	return nil
}

func compress(n *node) *ir.Tensor {
	x, positions := n.in(0), n.knownTrue(1)
	if !n.hasAttribute("axis") {
		x = n.flat(x)
	}
	return n.gather(x, intConstant(n.name, positions, len(positions)), n.axis(n.intAttr("axis", 0), x.Rank()))
}
