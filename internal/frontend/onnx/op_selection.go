package onnx

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// These operators select elements by their values. The result has room for all, and a count says how many it holds.
var selectionOperators = []operator{
	{"Compress", 9, 2, 2, compress, ""},
	{"NonMaxSuppression", 10, 2, 5, nonMaxSuppression, ""},
	{"NonZero", 9, 1, 1, nonZero, ""},
	{"TopK", 1, 1, 2, topK, ""},
	{"Unique", 11, 1, 1, unique, "With `axis`, a slice may have up to 1,024 elements."},
}

// A selection lists, in order, the row-major positions at which a tensor is not zero.
type selection struct{ of, positions *ir.Tensor }

// selected returns the positions of the selection of a mask. A running sum tells each where it goes:
//
//	mask       0 1 1 0 1
//	ranks      0 1 2 2 3    so the count is 3
//	positions  1 2 4        the first to reach each rank
func (n *node) selected(mask *ir.Tensor) *ir.Tensor {
	if at := slices.IndexFunc(n.selections, func(s selection) bool { return s.of == mask }); at >= 0 {
		return n.selections[at].positions
	}
	positions := n.knownSelection(mask)
	if positions == nil {
		shape, ranks := ir.Shape{mask.Lengths().Len()}, n.ranks(mask)
		count := n.count(shape[0].Extent(), ranks.At(shape[0].Plus(-1)))
		positions = n.b.Scatter(n.name, ir.Min, ir.Shape{count}, shape, func(k []ir.Index) ([]ir.Index, *ir.Expr) {
			return []ir.Index{ranks.At(k...).Index().Plus(-1)}, ir.Value(k[0])
		})
		n.folder.below[positions] = shape[0]
	}
	n.scan(len(n.selections))
	n.selections = append(n.selections, selection{mask, positions})
	return positions
}

// ranks counts the elements that are not zero, up to and including each row-major position.
func (n *node) ranks(mask *ir.Tensor) *ir.Tensor {
	shape := mask.Lengths()
	return n.b.Scan(n.name, ir.Sum, ir.Shape{shape.Len()}, 0, func(i []ir.Index) *ir.Expr { return mask.At(shape.Unflatten(i[0])...).Cast(ir.Bool) })
}

// knownSelection returns the positions as a constant, or nil if they are to be found at run time.
func (n *node) knownSelection(mask *ir.Tensor) *ir.Tensor {
	n.learn()
	if n.counting && n.folder.isGiven(mask) && !isEmpty(mask) {
		return nil
	}
	a, err := n.folder.evaluate(mask)
	if err != nil || a.Len() > totalWork {
		return nil
	}
	n.scan(a.Len())
	var positions []int
	for k := range a.Len() {
		if a.At(k) != 0 {
			positions = append(positions, k)
		}
	}
	return intConstant(n.name, positions, len(positions))
}

// coordinate returns the subscript on one axis, which may vary, of a row-major position.
func coordinate(position *ir.Expr, shape ir.Shape, axis ir.Index) *ir.Expr {
	options := make([]*ir.Expr, len(shape))
	for d := len(shape) - 1; d > 0; d-- {
		options[d], position = position.Rem(ir.Value(shape[d])), position.Div(ir.Value(shape[d]))
	}
	options[0] = position
	return ir.Choose(axis, options...)
}

func nonZero(n *node) *ir.Tensor {
	shape, positions := n.in(0).Lengths(), n.selected(n.in(0))
	n.setAs(0, n.compute(ir.Shape{ir.Fixed(len(shape)), positions.Length(0)}, func(i []ir.Index) *ir.Expr {
		if len(shape) == 0 {
			return positions.At(i[1])
		}
		return coordinate(positions.At(i[1]), shape, i[0])
	}), typeInt64)
	return nil
}

func compress(n *node) *ir.Tensor {
	x := n.in(0)
	if !n.hasAttribute("axis") {
		x = n.flat(x)
	}
	return n.gather(x, n.selected(n.in(1)), n.axis(n.intAttr("axis", 0), x.Rank()))
}

func topK(n *node) *ir.Tensor {
	x, order := n.numbers(0), ir.ArgMax
	axis := n.axis(n.intAttr("axis", -1), x.Rank())
	var asked []ir.Index
	if n.opset < 10 {
		n.needs("k")
		asked = ir.Dims(n.intAttr("k", 0))
	} else {
		asked = n.indices(1)
	}
	n.require(len(asked) == 1, "its input 1 has %d elements, but must be one number", len(asked))
	k, length := asked[0], x.Length(axis)
	if isFormula(k) {
		n.require(n.atMost(ir.Fixed(0), k) && n.atMost(k, length), "k is %v, but axis %d has size %v", k, axis, length)
	} else {
		n.checkRange(n.scalarOf(ir.Value(k)), ir.Fixed(0), length, "k")
		k = k.Max(ir.Fixed(0)).Min(length)
	}
	if n.ignore("sorted"); n.intAttr("largest", 1) == 0 {
		order = ir.ArgMin
	}
	ranked := n.b.Sort(n.name, order, x.Lengths(), axis, ops.ElementsOf(x))
	top := n.compute(with(x.Lengths(), axis, n.settle(k, "k")), ops.ElementsOf(ranked))
	n.folder.below[top] = length
	n.setAs(1, top, typeInt64)
	return n.gatherFrom(top.Lengths(), func(i []ir.Index) []ir.Index { return with(i, axis, top.At(i...).Index()) })
}

// lookUp returns table[positions[i]] for each i.
func (n *node) lookUp(table, positions *ir.Tensor) *ir.Tensor {
	return n.each(positions, func(at *ir.Expr) *ir.Expr { return table.At(at.Index()) })
}

// unique sorts the slices of its input, and selects the first of each run of equal ones.
func unique(n *node) *ir.Tensor {
	x := n.in(0)
	if !n.hasAttribute("axis") {
		x = n.flat(x)
	}
	axis := n.axis(n.intAttr("axis", 0), x.Rank())
	all, rest := ir.Shape{x.Length(axis)}, without(x.Lengths(), axis)
	entry := func(slice *ir.Expr, k []ir.Index) *ir.Expr {
		return x.At(slices.Insert(slices.Clone(k), axis, slice.Index())...)
	}
	order, width := n.compute(all, func(i []ir.Index) *ir.Expr { return ir.Value(i[0]) }), rest.Len().Int()
	n.checkLength(width)
	for k := width - 1; k >= 0; k-- { // Sorts keep equal keys in order, so the first element decides last.
		order = n.lookUp(order, n.b.Sort(n.name, ir.ArgMin, all, 0, func(i []ir.Index) *ir.Expr { return entry(order.At(i...), rest.Unflatten(ir.Fixed(k))) }))
	}
	differs := n.b.Reduce(n.name, ir.Max, all, rest, func(i, k []ir.Index) *ir.Expr {
		return entry(order.At(i...), k).Equal(entry(order.At(i[0].Plus(-1)), k)).Not()
	})
	opens := n.compute(all, func(i []ir.Index) *ir.Expr { return differs.At(i...).Or(ir.InRange(i[0], 1)) })
	starts, ranks := n.selected(opens), n.ranks(opens)
	firsts, runs := n.lookUp(order, starts), starts.Lengths()
	inverse := n.b.Scatter(n.name, ir.Max, all, all, func(k []ir.Index) ([]ir.Index, *ir.Expr) {
		return []ir.Index{order.At(k...).Index()}, ranks.At(k...).Sub(one)
	})
	counts := n.compute(runs, func(i []ir.Index) *ir.Expr {
		return ir.Select(ir.Below(i[0].Plus(1), runs[0]), starts.At(i[0].Plus(1)), ir.Value(all[0])).Sub(starts.At(i...))
	})
	if n.intAttr("sorted", 1) == 0 {
		met := n.b.Sort(n.name, ir.ArgMin, runs, 0, ops.ElementsOf(firsts))
		firsts, counts, inverse = n.lookUp(firsts, met), n.lookUp(counts, met), n.lookUp(n.b.Sort(n.name, ir.ArgMin, runs, 0, ops.ElementsOf(met)), inverse)
	}
	for k, t := range []*ir.Tensor{firsts, inverse, counts} {
		n.setAs(1+k, t, typeInt64)
	}
	return n.compute(with(x.Lengths(), axis, runs[0]), func(i []ir.Index) *ir.Expr { return entry(firsts.At(i[axis]), without(i, axis)) })
}

// suppression is a NonMaxSuppression. The boxes of each item and class, which make a row, are sorted by their scores.
type suppression struct {
	*node
	rows       ir.Shape
	order      *ir.Tensor // [item, class, place]
	candidates *ir.Tensor // [item, class]: how many pass the threshold of scores
	places     ir.Index   // the most candidates of any row
	sides      [4]*ir.Tensor
	threshold  *ir.Expr
}

func nonMaxSuppression(n *node) *ir.Tensor {
	boxes, scores := n.floats(0, 3), n.floats(1, 3)
	n.require(scores.Rank() == 3, "its scores have shape %v, but need 3 axes", scores.Lengths())
	n.shaped(0, scores.Length(0), scores.Length(2), ir.Fixed(4))
	s := suppression{node: n, rows: scores.Lengths()[:2], threshold: n.scalar(3, zero).Cast(boxes.DType())}
	n.require(s.threshold.Op() != ir.OpConst || s.threshold.Number() >= 0 && s.threshold.Number() <= 1, "iou_threshold must be from 0 to 1")
	s.sort(scores)
	s.arrange(boxes, n.flag("center_point_box"))
	most, total := n.index(n.scalar(2, zero)).Max(ir.Fixed(0)), scores.Length(2).Extent()
	_, turns := most.Bounds()
	var kept, places *ir.Tensor
	if turns <= total/4 && turns <= maxKept/max(scores.Room(), 1) {
		kept, places = s.pickBest(most)
	} else {
		kept, places = s.visitAll(most)
	}
	positions := n.selected(kept)
	n.setAs(0, n.compute(ir.Shape{positions.Length(0), ir.Fixed(3)}, func(i []ir.Index) *ir.Expr {
		at := make([]ir.Index, 3)
		for d := range at {
			at[d] = coordinate(positions.At(i[0]), kept.Lengths(), ir.Fixed(d)).Index()
		}
		return ir.Choose(i[1], ir.Value(at[0]), ir.Value(at[1]), s.order.At(at[0], at[1], places.At(at...).Index()))
	}), typeInt64)
	return nil
}

func (s *suppression) sort(scores *ir.Tensor) {
	passes, total := func([]ir.Index) *ir.Expr { return ir.Const(ir.Bool, 1) }, scores.Length(2)
	if least := s.scalar(4, nil); least != nil {
		passes = func(at []ir.Index) *ir.Expr { return least.Less(scores.At(at...)) }
	}
	s.order = s.b.Sort(s.name, ir.ArgMax, scores.Lengths(), 2, func(i []ir.Index) *ir.Expr { return ir.Select(passes(i), scores.At(i...), ir.Num(math.Inf(-1))) })
	s.candidates = s.sumOver(s.rows, ir.Shape{total}, func(i, k []ir.Index) *ir.Expr { return passes(slices.Concat(i, k)) })
	if s.places = total; s.has(4) && s.counting {
		s.places = s.count(total.Extent(), s.b.Reduce(s.name, ir.Max, nil, s.rows, func(_, k []ir.Index) *ir.Expr { return s.candidates.At(k...) }).At())
	}
}

// arrange lists the low and the high edge, on each axis, of the box at each place.
func (s *suppression) arrange(boxes *ir.Tensor, centred bool) {
	for side := range s.sides {
		s.sides[side] = s.compute(append(slices.Clone(s.rows), s.places), func(i []ir.Index) *ir.Expr {
			box := s.order.At(i...).Index()
			a, b := boxes.At(i[0], box, ir.Fixed(side/2)), boxes.At(i[0], box, ir.Fixed(side/2+2))
			if centred {
				return a.Add(b.Mul(ir.Num(float64(side%2) - 0.5)))
			}
			return ir.Binary([]ir.Op{ir.OpMin, ir.OpMax}[side%2], a, b)
		})
	}
}

// overlap returns whether the boxes at two places of a row overlap by more than the threshold.
func (s suppression) overlap(row []ir.Index, first, second ir.Index) *ir.Expr {
	shared, areas := one, [2]*ir.Expr{one, one}
	for axis := range 2 {
		var low, high [2]*ir.Expr
		for k, place := range []ir.Index{first, second} {
			low[k], high[k] = s.sides[2*axis].At(row[0], row[1], place), s.sides[2*axis+1].At(row[0], row[1], place)
			areas[k] = areas[k].Mul(high[k].Sub(low[k]))
		}
		shared = shared.Mul(high[0].Min(high[1]).Sub(low[0].Max(low[1])).Max(zero))
	}
	return s.threshold.Less(shared.Div(areas[0].Add(areas[1]).Sub(shared))) // Empty boxes give NaN, and so do not.
}

// visitAll goes through the places in order, and keeps a box unless it overlaps one that was kept. Its work grows
// with the square of the candidates. Both results are [item, class, turn]: whether a box is kept, and its place.
func (s suppression) visitAll(most ir.Index) (kept, places *ir.Tensor) {
	steps, shape := slices.Concat(ir.Shape{s.places}, s.rows), append(slices.Clone(s.rows), s.places)
	stays := ir.NewShaped(ir.Computed, s.name, s.sides[0].DType(), steps)
	s.b.Loop(s.places, false, func(ir.Index) {
		hits := s.sumOver(steps, ir.Shape{s.places}, func(i, k []ir.Index) *ir.Expr {
			earlier := i[0].Sub(s.places).Add(k[0]) // rising, so that vectors are loaded whole
			return ir.Select(s.overlap(i[1:], i[0], earlier), stays.At(earlier, i[1], i[2]), zero)
		})
		s.b.Define(stays, func(i []ir.Index) *ir.Expr {
			return hits.At(i...).Equal(zero).And(ir.Value(i[0]).Less(s.candidates.At(i[1:]...)))
		})
	})
	taken := func(i []ir.Index) *ir.Expr { return stays.At(i[2], i[0], i[1]).Cast(ir.Bool) }
	ranks := s.b.Scan(s.name, ir.Sum, shape, 2, taken)
	return s.compute(shape, func(i []ir.Index) *ir.Expr { return taken(i).And(ranks.At(i...).LessEq(ir.Value(most))) }),
		s.compute(shape, func(i []ir.Index) *ir.Expr { return ir.Value(i[2]) })
}

// pickBest is visitAll for few results: each turn keeps the first box that is left, and strikes out those that overlap it.
func (s suppression) pickBest(most ir.Index) (kept, places *ir.Tensor) {
	turns := s.settle(most, "max_output_boxes_per_class").Min(s.places)
	steps, shape := slices.Concat(ir.Shape{turns}, s.rows), append(slices.Clone(s.rows), turns)
	left, none := ir.NewShaped(ir.Computed, s.name, ir.Bool, append(slices.Clone(steps), s.places)), ir.Min.Identity(ir.I32)
	open := func(i []ir.Index, place ir.Index) *ir.Expr {
		return left.AtOr(1, i[0].Plus(-1), i[1], i[2], place).And(ir.Value(place).Less(s.candidates.At(i[1], i[2])))
	}
	var best *ir.Tensor
	s.b.Loop(turns, false, func(ir.Index) {
		best = s.b.Reduce(s.name, ir.Min, steps, ir.Shape{s.places}, func(i, k []ir.Index) *ir.Expr { return ir.Select(open(i, k[0]), ir.Value(k[0]).Cast(ir.I32), none) })
		s.b.Define(left, func(i []ir.Index) *ir.Expr {
			chosen := best.At(i[:3]...)
			return open(i, i[3]).And(chosen.Less(ir.Value(i[3]))).And(s.overlap(i[1:], chosen.Index(), i[3]).Not())
		})
	})
	places = s.compute(shape, func(i []ir.Index) *ir.Expr { return best.At(i[2], i[0], i[1]) })
	return s.each(places, func(place *ir.Expr) *ir.Expr { return place.Less(none) }), places
}
