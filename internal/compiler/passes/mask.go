package passes

import (
	"bytes"
	"math"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Masks replaces reads of a constant matrix that only tells a band round the diagonal from the rest by a test of the subscripts.
//
//	y[i, j] = x[i, j] + mask[i, j]    =>    y[i, j] = x[i, j] + select(0 <= i-j < 4, 0, -inf)
//
// The matrix is then not stored, and Stream sees where its terms end. Constant positions 0, 1, 2, ..., from which
// exporters compute such masks, become their subscript.
func Masks(p *ir.Program) { masks(p, minStreamedRows, map[*ir.Tensor]formula{}) }

// MasksAmong is Masks for matrices of any size, and for the parameters whose values are given as constants too.
func MasksAmong(p *ir.Program, params map[*ir.Tensor]*ir.Tensor) {
	known := map[*ir.Tensor]formula{}
	for param, values := range params {
		known[param] = bandOf(values, 2)
	}
	masks(p, 2, known)
}

// masks leaves alone the constants that have fewer rows than least.
func masks(p *ir.Program, least int, known map[*ir.Tensor]formula) {
	isMask := func(read *ir.Expr) bool {
		t := read.Tensor()
		if _, ok := known[t]; !ok && t != nil && t.Role() == ir.Constant {
			if known[t] = bandOf(t, least); known[t] == nil {
				known[t] = positionsOf(t, least)
			}
		}
		return known[t] != nil
	}
	for n, s := range p.Stages {
		if slices.ContainsFunc(s.Reads(), isMask) {
			p.Stages[n] = s.Rewrite(func(e *ir.Expr) *ir.Expr {
				if !isMask(e) {
					return e
				}
				return within(e, known[e.Tensor()](e.Indices()))
			})
		}
	}
}

// formula gives the elements of a constant from their subscripts.
type formula func(at []ir.Index) *ir.Expr

// positionsOf returns the formula of a vector of consecutive integers, which may have more axes of size 1, or nil.
func positionsOf(t *ir.Tensor, least int) formula {
	axis, at := slices.Index(t.Shape(), t.Len()), make([]ir.Index, t.Rank())
	if t.DType() != ir.I64 || t.Len() < least || axis < 0 {
		return nil
	}
	first := t.At(at...)
	for n := range t.Len() {
		if at[axis] = ir.Fixed(n); first.Op() != ir.OpConst || !t.At(at...).Is(first.Number()+float64(n)) {
			return nil
		}
	}
	return func(at []ir.Index) *ir.Expr { return ir.Value(at[axis].Plus(int(first.Number()))) }
}

// bandOf returns the formula of a matrix that has one value on a run of its diagonals and another elsewhere, or nil.
func bandOf(t *ir.Tensor, least int) formula {
	if t.Rank() < 2 || min(t.Dim(-2), t.Dim(-1)) < least || t.Dim(-2)*t.Dim(-1) != t.Len() {
		return nil
	}
	rows, columns, size := t.Dim(-2), t.Dim(-1), t.DType().Size()
	for row, data := 1, t.Data(); row < rows; row, data = row+1, data[columns*size:] {
		if !bytes.Equal(data[:(columns-1)*size], data[(columns+1)*size:2*columns*size]) {
			return nil
		}
	}
	var values []*ir.Expr
	var starts []int
	for diagonal := 1 - rows; diagonal < columns; diagonal++ {
		value := t.At(append(make([]ir.Index, t.Rank()-2), ir.Fixed(max(-diagonal, 0)), ir.Fixed(max(diagonal, 0)))...)
		if value.Op() != ir.OpConst {
			return nil
		}
		if len(values) == 0 || values[len(values)-1].Key() != value.Key() {
			values, starts = append(values, value), append(starts, diagonal)
		}
	}
	if len(values) != 2 && (len(values) != 3 || values[0].Key() != values[2].Key()) {
		return nil
	}
	first, end := starts[1], append(starts, columns)[2] // column less row
	return func(at []ir.Index) *ir.Expr {
		return ir.Select(ir.InRange(at[len(at)-1].Sub(at[len(at)-2]).Plus(-first), end-first), values[1], values[0])
	}
}

// asRangeTest is the rule that makes ir.InRange of a comparison of indices, through the casts and selects that exporters put round it.
func asRangeTest(e *ir.Expr) *ir.Expr {
	if !e.Op().IsComparison() && e.Op() != ir.OpCast || slices.ContainsFunc(e.Args(), func(arg *ir.Expr) bool { return arg.Contains(isRead) }) {
		return e
	}
	for _, arg := range e.Args() {
		if arg.Op() == ir.OpCast && arg.Args()[0].DType() == ir.Bool {
			return e.Rewrite(replacing(arg, ir.Select(arg.Args()[0], ir.Const(arg.DType(), 1), ir.Const(arg.DType(), 0)))).Rewrite(asRangeTest)
		}
		if arg.Op() == ir.OpSelect && arg.Args()[1].Op() == ir.OpConst && arg.Args()[2].Op() == ir.OpConst {
			then, otherwise := e.Rewrite(replacing(arg, arg.Args()[1])), e.Rewrite(replacing(arg, arg.Args()[2]))
			if e.DType() != ir.Bool {
				return ir.Select(arg.Args()[0], then, otherwise)
			}
			return arg.Args()[0].And(then).Or(arg.Args()[0].Not().And(otherwise))
		}
	}
	if e.Op() != ir.OpLess && e.Op() != ir.OpLessEq || e.Args()[0].DType() != ir.I64 {
		return e
	}
	margin := e.Args()[1].Sub(e.Args()[0])
	if margin.Op() != ir.OpValue {
		return e
	}
	i := margin.Indices()[0]
	if e.Op() == ir.OpLess {
		i = i.Plus(-1)
	}
	_, high := i.Bounds()
	return ir.InRange(i, high+1)
}

// vanishing is the rule that follows a score of -inf through to a term of 0. It takes all else to be finite.
func vanishing(e *ir.Expr) *ir.Expr {
	never, args := math.Inf(-1), e.Args()
	positive := func(x *ir.Expr) bool { return x.Op() == ir.OpConst && x.Number() > 0 }
	switch op := e.Op(); {
	case !e.DType().IsFloat() || len(args) == 0:
	case args[0].Is(never) && (op == ir.OpAdd || op == ir.OpSub || (op == ir.OpMul || op == ir.OpDiv) && positive(args[1])),
		args[0].Is(0) && (op == ir.OpMul || op == ir.OpDiv):
		return args[0]
	case op == ir.OpAdd && args[1].Is(never), op == ir.OpMul && (args[1].Is(0) || args[1].Is(never) && positive(args[0])):
		return args[1]
	case op == ir.OpSelect && args[1].Is(0) && args[2].Is(0):
		return args[2]
	}
	return e
}

// liveTests returns the conditions, made of no scores, without which all the terms of some reductions are their identities.
func liveTests(members []*ir.Stage, isScore func(*ir.Expr) bool) (tests []*ir.Expr) {
	var bodies []*ir.Expr
	for _, s := range members {
		bodies = append(bodies, s.Body)
	}
	silences := func(node, value *ir.Expr) bool {
		rule := func(e *ir.Expr) *ir.Expr { return vanishing(replacing(node, value)(e)) }
		return !slices.ContainsFunc(members, func(s *ir.Stage) bool { return !s.Body.Rewrite(rule).Is(s.Reducer.Identity(s.Body.DType()).Number()) })
	}
	for _, node := range ir.Nodes(bodies...) {
		switch isTest := node.DType() == ir.Bool && node.Op() != ir.OpAnd && node.Op() != ir.OpNot; {
		case node.Op() == ir.OpConst || node.Contains(isScore):
		case isTest && silences(node, ir.Const(ir.Bool, 0)):
			tests = append(tests, node)
		case isTest && silences(node, always):
			tests = append(tests, negated(node))
		case isRead(node) && node.DType().IsFloat() && silences(node, ir.Const(node.DType(), math.Inf(-1))):
			tests = append(tests, node.Equal(ir.Num(math.Inf(-1))).Not())
		}
	}
	return tests
}

// negated returns the opposite of a test, as a range if it is one that can fail on only one side.
func negated(test *ir.Expr) *ir.Expr {
	if test.Op() == ir.OpInRange {
		i, limit := test.Indices()[0], int(test.Number())
		if low, high := i.Bounds(); low >= 0 {
			return ir.InRange(i.Plus(-limit), high-limit+1)
		} else if high < limit {
			return ir.InRange(i.Plus(-low), -low)
		}
	}
	return test.Not()
}
