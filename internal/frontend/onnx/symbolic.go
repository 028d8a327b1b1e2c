package onnx

import (
	"math"
	"slices"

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
		if e.Op() != ir.OpRead {
			return simplify(e)
		}
		t, at := e.Tensor(), e.Indices()
		if flat := ir.Flatten(at, t.Shape()); flat.IsFixed() && ir.Inside(at, t.Shape()).Is(1) && f.symbolsOf(t) != nil {
			return f.symbolsOf(t)[flat.Offset()]
		}
		return e
	})
}

// symbolsOf returns an expression for each element of t, or nil if t is large or made in some other way.
func (f *folder) symbolsOf(t *ir.Tensor) []*ir.Expr {
	if symbols, done := f.symbols[t]; done || t.Len() > maxSymbols {
		return symbols
	}
	var symbols []*ir.Expr
	switch s := f.stages[t]; {
	case t.Role() == ir.Constant: // Reads of all but integers past 2^53 are numbers already.
		a, _ := f.evaluate(t)
		for _, x := range a.Floats() {
			symbols = append(symbols, ir.Const(t.DType(), x))
		}
	case s != nil && s.Loop == nil && !s.Kind.IsOrdered() && !s.Reducer.IsArg() && ir.Volume(s.Vars()) <= maxSymbols:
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
	return symbols != nil && !slices.ContainsFunc(symbols, func(e *ir.Expr) bool { return !e.Index().Plus(-low).Within(high - low + 1) })
}

// simplify turns one node into an index, or decides it, if its operands allow that.
func simplify(e *ir.Expr) *ir.Expr {
	switch op, args := e.Op(), e.Args(); {
	case op == ir.OpConst:
		return ir.Const(e.DType(), rounded(e.Number(), e.DType()))
	case op.IsComparison() || op == ir.OpMin || op == ir.OpMax:
		a, b := ratioOf(args[0]), ratioOf(args[1])
		if a.isExact() && b.isExact() {
			low, high := a.top.Times(b.bottom).Sub(b.top.Times(a.bottom)).Bounds()
			return decide(e, low, high)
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

// decide settles a comparison, minimum or maximum, by the bounds of its first operand less its second.
func decide(e *ir.Expr, low, high int) *ir.Expr {
	switch op := e.Op(); {
	case op == ir.OpMin && high <= 0, op == ir.OpMax && low >= 0:
		return e.Args()[0]
	case op == ir.OpMin && low >= 0, op == ir.OpMax && high <= 0:
		return e.Args()[1]
	case op == ir.OpLess && high < 0, op == ir.OpLessEq && high <= 0, op == ir.OpEqual && low == 0 && high == 0:
		return ir.Const(ir.Bool, 1)
	case op == ir.OpLess && low >= 0, op == ir.OpLessEq && low > 0, op == ir.OpEqual && (low > 0 || high < 0):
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
	case ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpDiv, ir.OpRem:
		if a := ratioOf(args[0]); a.isExact() {
			return a.combine(op, ratioOf(args[1]), e.DType())
		}
	}
	return ratio{}
}

func (r ratio) round(op ir.Op, dtype ir.DType) ratio {
	switch low, _ := r.top.Bounds(); {
	case r.bottom <= 1 || op == ir.OpCast && dtype.IsFloat():
		return r
	case op == ir.OpCeil:
		return ratio{r.top.Plus(r.bottom - 1).Div(r.bottom), 1}
	case op == ir.OpFloor || low >= 0:
		return ratio{r.top.Div(r.bottom), 1}
	}
	return ratio{}
}

func (r ratio) combine(op ir.Op, s ratio, dtype ir.DType) ratio {
	low, _ := r.top.Bounds()
	factor, bottom := s.top.Offset(), max(r.bottom, s.bottom)
	switch {
	case !s.isExact():
	case op == ir.OpAdd:
		return ratio{r.top.Times(bottom/r.bottom).AddTimes(s.top, bottom/s.bottom), bottom}
	case op == ir.OpSub:
		return ratio{r.top.Times(bottom/r.bottom).AddTimes(s.top, -bottom/s.bottom), bottom}
	case op == ir.OpMul && r.top.IsFixed() && !s.top.IsFixed():
		return s.combine(op, r, dtype)
	case !s.top.IsFixed() || max(factor, -factor) > maxFloatTop/2:
	case op == ir.OpMul:
		return ratio{r.top.Times(factor), r.bottom * s.bottom}
	case factor <= 0:
	case op == ir.OpDiv && dtype.IsFloat():
		return ratio{r.top.Times(s.bottom), r.bottom * factor}
	case op == ir.OpDiv && low >= 0:
		return ratio{r.top.Div(factor), 1}
	case op == ir.OpRem && low >= 0 && bottom == 1:
		return ratio{r.top.Mod(factor), 1}
	}
	return ratio{}
}
