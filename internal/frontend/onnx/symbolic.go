package onnx

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
)

// Shape arithmetic is lowered like any other, to small stages. Where it starts from a number that only the run
// knows, the operator that needs the result looks through those stages, and gets an index of that number:
//
//	shape[i] = choose(i, 1, T, 48)
//	length[] = shape[1]                     =>    half[] = (T+1) / 2
//	half[] = int(ceil(float(length[]) / 2))
//
// So no operator has a second, symbolic form. What cannot be simplified stays an expression that is right at run time.

// Limits on what is looked through: the points of a stage, and the nodes of an element's expression.
const (
	maxSymbols = 64
	maxNodes   = 64
)

// resolve replaces the reads of small integer arithmetic in e by what they compute.
func (f *folder) resolve(e *ir.Expr) *ir.Expr {
	return e.Rewrite(func(e *ir.Expr) *ir.Expr {
		t, at := e.Tensor(), e.Indices()
		switch {
		case e.Op() != ir.OpRead:
			return simplify(e)
		case !t.Inside(at).Is(1):
			return e
		case ir.Shape(at).IsFixed() && f.symbolsOf(t) != nil:
			return f.symbolsOf(t)[t.Lengths().Flatten(at).Offset()]
		case f.formulaOf(t) != nil:
			return f.formulaOf(t)(at)
		}
		return e
	})
}

// formulaOf returns the elements of t if they are a mere index of their subscripts, as the positions that a Range counts are. Otherwise it returns nil.
func (f *folder) formulaOf(t *ir.Tensor) element {
	formula, done := f.formulas[t]
	switch s := f.stages[t]; {
	case done || t.DType() != ir.I64 && t.DType() != ir.I32:
		return formula
	case t.Role() == ir.Constant:
		if a, _ := f.evaluate(t); a.Len() > 1 {
			if start, step, even := progression(a); even {
				formula = func(at []ir.Index) *ir.Expr {
					return ir.Value(t.Lengths().Flatten(at).Times(step).Plus(start)).Cast(t.DType())
				}
			}
		}
	case s == nil:
		return nil
	case s.Kind == ir.Map && s.Loop == nil && t.Holds() == nil:
		if e := f.resolve(s.Body); isFormula(linear(e)) && len(ir.Nodes(e)) <= maxNodes {
			formula = func(at []ir.Index) *ir.Expr { return e.Substitute(ir.Bind(s.Axes, at)) }
		}
	}
	f.formulas[t] = formula
	return formula
}

// progression reports whether the integers of an array are small and evenly spaced.
func progression(a array.Array) (start, step int, even bool) {
	for k := range a.Len() {
		switch x := int(intAt(a, k)); {
		case x < -maxElements || x > maxElements || k > 1 && x != start+k*step:
			return 0, 0, false
		case k == 0:
			start = x
		case k == 1:
			step = x - start
		}
	}
	return start, step, true
}

// inform is resolve that also looks up the weights that e reads, and if asked to, what follows from the inputs' values.
// The error is that of a read which it tried to look up, and has had to leave.
func (f *folder) inform(e *ir.Expr, inputs bool) (_ *ir.Expr, failure error) {
	return f.resolve(e).Rewrite(func(e *ir.Expr) *ir.Expr {
		if t := e.Tensor(); t != nil && ir.Shape(e.Indices()).IsFixed() && (inputs || !f.isGiven(t)) {
			a, err := f.evaluate(t)
			if err == nil {
				return ir.Const(t.DType(), a.At(t.Lengths().Flatten(e.Indices()).Offset()))
			}
			failure = err
		}
		return simplify(e)
	}), failure
}

// linear returns an integer as an index, in which sums of data may cancel.
func linear(e *ir.Expr) ir.Index {
	switch op, args := e.Op(), e.Args(); {
	case e.DType() != ir.I64 && ratioOf(e).bottom == 1:
		return ratioOf(e).top
	case e.DType() != ir.I64:
	case op == ir.OpAdd:
		return linear(args[0]).Add(linear(args[1]))
	case op == ir.OpSub:
		return linear(args[0]).Sub(linear(args[1]))
	case op == ir.OpNeg:
		return linear(args[0]).Times(-1)
	}
	return e.Index()
}

// symbolsOf returns an expression for each element of t, or nil if t is large or made in some other way.
func (f *folder) symbolsOf(t *ir.Tensor) []*ir.Expr {
	if symbols, done := f.symbols[t]; done || t.IsLimited() || t.Room() > maxSymbols || t.Role() == ir.Computed && f.stages[t] == nil {
		return symbols
	}
	var symbols []*ir.Expr
	switch s := f.stages[t]; {
	case t.Role() == ir.Constant: // Reads of all but integers past 2^53 are numbers already.
		a, _ := f.evaluate(t)
		for _, x := range a.Floats() {
			symbols = append(symbols, ir.Const(t.DType(), x))
		}
	case t.Holds() != nil:
		symbols = []*ir.Expr{ir.Value(t.Holds().Index())}
	case s != nil && s.Loop == nil && ir.ShapeOf(s.Over).IsFixed() && !s.Kind.IsOrdered() && !s.Reducer.IsArg() && ir.Volume(s.Vars()) <= maxSymbols:
		for position := range t.Len() {
			symbols = append(symbols, f.symbol(s, ir.Unflatten(ir.Fixed(position), t.Shape())))
		}
	}
	f.symbols[t] = symbols
	return symbols
}

func (f *folder) symbol(s *ir.Stage, at []ir.Index) *ir.Expr {
	body := s.Body.Substitute(ir.Bind(s.Axes, at))
	e := body
	if s.Kind == ir.Reduce {
		e = s.Reducer.Identity(s.Out.DType())
		for k := range ir.Volume(s.Over) {
			term := body.Substitute(ir.Bind(s.Over, ir.Unflatten(ir.Fixed(k), ir.Extents(s.Over))))
			if e = ir.Binary(s.Reducer.Op(), e, term); k == 0 {
				e = term
			}
		}
	}
	if e = f.resolve(e); len(ir.Nodes(e)) > maxNodes || e.Contains(isRandom) {
		return s.Out.At(at...)
	}
	return e
}

// isWithin reports whether every element of an integer tensor is sure to lie from low to high.
func (f *folder) isWithin(t *ir.Tensor, low, high int) bool {
	symbols := f.symbolsOf(t)
	return symbols != nil && !slices.ContainsFunc(symbols, func(e *ir.Expr) bool {
		least, most := e.Index().Bounds()
		return least < low || most > high || max(-least, most) > maxElements
	})
}

// simplify turns one node into an index, or decides it, if its operands allow that.
func simplify(e *ir.Expr) *ir.Expr {
	switch op, args := e.Op(), e.Args(); {
	case op == ir.OpConst:
		return ir.Const(e.DType(), rounded(e.Number(), e.DType()))
	case op.IsComparison() || op == ir.OpMin || op == ir.OpMax:
		a, b := ratioOf(args[0]), ratioOf(args[1])
		if a.isExact() && b.isExact() {
			return decide(e, a.top.Times(b.bottom).Sub(b.top.Times(a.bottom)))
		}
	case e.DType() == ir.I32 || e.DType() == ir.I64:
		if r := ratioOf(e); r.bottom == 1 {
			return ir.Value(r.top).Cast(e.DType())
		}
	}
	return e
}

func rounded(x float64, dtype ir.DType) float64 {
	if dtype == ir.F32 {
		return float64(float32(x))
	}
	return x
}

// decide settles a comparison, minimum or maximum, if it can tell the sign of the first operand less the second.
func decide(e *ir.Expr, excess ir.Index) *ir.Expr {
	atLeast := func(n int) bool { return excess.Plus(-n).IsNonNegative() }
	atMost := func(n int) bool { return excess.Times(-1).Plus(n).IsNonNegative() }
	switch op := e.Op(); {
	case op == ir.OpMin && atMost(0), op == ir.OpMax && atLeast(0):
		return e.Args()[0]
	case op == ir.OpMin && atLeast(0), op == ir.OpMax && atMost(0):
		return e.Args()[1]
	case op == ir.OpLess && atMost(-1), op == ir.OpLessEq && atMost(0), op == ir.OpEqual && atLeast(0) && atMost(0):
		return ir.Const(ir.Bool, 1)
	case op == ir.OpLess && atLeast(0), op == ir.OpLessEq && atLeast(1), op == ir.OpEqual && (atLeast(1) || atMost(-1)):
		return ir.Const(ir.Bool, 0)
	}
	return e
}

// A ratio is an index divided by a positive constant. A bottom of 0 stands for a number of any other form.
type ratio struct {
	top    ir.Index
	bottom int
}

// Limits on a ratio. Within them a float32 holds it exactly if its bottom is a power of two, and otherwise closely
// enough to round to the same integer.
const (
	maxFloatTop = 1 << 23
	maxBottom   = 1 << 12
)

func (r ratio) isExact() bool { return r.bottom > 0 && r.bottom&(r.bottom-1) == 0 }

// ratioOf returns the number that e is at run time.
func ratioOf(e *ir.Expr) ratio {
	r, most := unlimitedRatioOf(e), math.MaxInt32
	switch dtype := e.DType(); {
	case dtype.IsFloat():
		most = maxFloatTop
	case dtype == ir.I64:
		most = maxElements
	case dtype != ir.I32:
		return ratio{}
	}
	if r.bottom > maxBottom || !r.top.Plus(most).Within(2*most) {
		return ratio{}
	}
	return r
}

func unlimitedRatioOf(e *ir.Expr) ratio {
	switch op, args := e.Op(), e.Args(); op {
	case ir.OpValue:
		return ratio{e.Indices()[0], 1}
	case ir.OpConst:
		for bottom := 1; bottom <= maxBottom; bottom *= 2 {
			if top := e.Number() * float64(bottom); top == math.Trunc(top) && math.Abs(top) < maxElements {
				return ratio{ir.Fixed(int(top)), bottom}
			}
		}
	case ir.OpNeg:
		r := ratioOf(args[0])
		return ratio{r.top.Times(-1), r.bottom}
	case ir.OpCast, ir.OpFloor, ir.OpCeil:
		return ratioOf(args[0]).round(op, e.DType())
	case ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpDiv, ir.OpRem, ir.OpMin, ir.OpMax:
		if a := ratioOf(args[0]); a.isExact() {
			return a.combine(op, ratioOf(args[1]), e.DType())
		}
	}
	return ratio{}
}

func (r ratio) round(op ir.Op, dtype ir.DType) ratio {
	switch {
	case r.bottom <= 1 || op == ir.OpCast && dtype.IsFloat():
		return r
	case op == ir.OpCeil:
		return ratio{r.top.Plus(r.bottom - 1).Div(r.bottom), 1}
	case op == ir.OpFloor || r.top.IsNonNegative():
		return ratio{r.top.Div(r.bottom), 1}
	}
	return ratio{}
}

func (r ratio) combine(op ir.Op, s ratio, dtype ir.DType) ratio {
	factor, bottom := s.top.Offset(), max(r.bottom, s.bottom)
	switch {
	case !s.isExact():
	case op == ir.OpAdd:
		return ratio{r.top.Times(bottom/r.bottom).AddTimes(s.top, bottom/s.bottom), bottom}
	case op == ir.OpSub:
		return ratio{r.top.Times(bottom/r.bottom).AddTimes(s.top, -bottom/s.bottom), bottom}
	case op == ir.OpMin && bottom == 1:
		return ratio{r.top.Min(s.top), 1}
	case op == ir.OpMax && bottom == 1:
		return ratio{r.top.Max(s.top), 1}
	case op == ir.OpMin || op == ir.OpMax:
	case op == ir.OpMul && !s.top.IsFixed() && (r.top.IsFixed() || len(r.top.Vars()) == 0 && len(s.top.Vars()) > 0):
		return s.combine(op, r, dtype)
	case !s.top.IsFixed() && bottom == 1 && len(s.top.Vars()) == 0:
		return r.bySize(op, s.top, dtype)
	case !s.top.IsFixed() || max(factor, -factor) > maxFloatTop/2:
	case op == ir.OpMul:
		return ratio{r.top.Times(factor), r.bottom * s.bottom}
	case factor <= 0:
	case op == ir.OpDiv && dtype.IsFloat():
		return ratio{r.top.Times(s.bottom), r.bottom * factor}
	case op == ir.OpDiv && r.top.IsNonNegative():
		return ratio{r.top.Div(factor), 1}
	case op == ir.OpRem && r.top.IsNonNegative() && bottom == 1:
		return ratio{r.top.Mod(factor), 1}
	}
	return ratio{}
}

// bySize multiplies or divides an integer by a length that varies.
func (r ratio) bySize(op ir.Op, n ir.Index, dtype ir.DType) ratio {
	switch quotient, exact := r.top.Over(n); {
	case op == ir.OpMul:
		return ratio{r.top.Mul(n), 1}
	case !n.Plus(-1).IsNonNegative():
	case op == ir.OpDiv && exact:
		return ratio{quotient, 1}
	case dtype.IsFloat() || !r.top.IsNonNegative():
	case op == ir.OpDiv:
		return ratio{r.top.DivBy(n), 1}
	case op == ir.OpRem:
		return ratio{r.top.ModBy(n), 1}
	}
	return ratio{}
}
