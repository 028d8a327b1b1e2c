package onnx

import (
	"cmp"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
)

// Integer stages are folded in int64, since shape arithmetic
// passes around numbers such as 2^63-1, which ir.Evaluator would round.

var exactOps = map[ir.Op]func(a, b int64) int64{
	ir.OpCast:   func(a, _ int64) int64 { return a },
	ir.OpNeg:    func(a, _ int64) int64 { return -a },
	ir.OpAbs:    func(a, _ int64) int64 { return max(a, -a) },
	ir.OpSign:   func(a, _ int64) int64 { return int64(cmp.Compare(a, 0)) },
	ir.OpNot:    func(a, _ int64) int64 { return ^a },
	ir.OpAdd:    func(a, b int64) int64 { return a + b },
	ir.OpSub:    func(a, b int64) int64 { return a - b },
	ir.OpMul:    func(a, b int64) int64 { return a * b },
	ir.OpDiv:    func(a, b int64) int64 { return truth(b != 0) * (a / cmp.Or(b, 1)) },
	ir.OpRem:    func(a, b int64) int64 { return a % cmp.Or(b, 1) },
	ir.OpMin:    func(a, b int64) int64 { return min(a, b) },
	ir.OpMax:    func(a, b int64) int64 { return max(a, b) },
	ir.OpAnd:    func(a, b int64) int64 { return a & b },
	ir.OpOr:     func(a, b int64) int64 { return a | b },
	ir.OpXor:    func(a, b int64) int64 { return a ^ b },
	ir.OpLess:   func(a, b int64) int64 { return truth(a < b) },
	ir.OpLessEq: func(a, b int64) int64 { return truth(a <= b) },
	ir.OpEqual:  func(a, b int64) int64 { return truth(a == b) },
}

func truth(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}

// isIntegral reports whether s is a Map or a plain Reduce without floats.
func isIntegral(s *ir.Stage) bool {
	integral := s.Kind == ir.Map || s.Kind == ir.Reduce && !s.Reducer.IsArg()
	s.Body.Walk(func(e *ir.Expr) { integral = integral && !e.DType().IsFloat() })
	return integral
}

// point is one place in a stage's variables.
type point struct {
	tensors map[*ir.Tensor]array.Array
	vars    map[*ir.Var]int64
}

func evaluateExactly(s *ir.Stage, tensors map[*ir.Tensor]array.Array) array.Array {
	out := array.New(s.Out.DType(), s.Out.Shape()...)
	p := point{tensors, map[*ir.Var]int64{}}
	for i := range out.Len() {
		p.moveTo(s.Axes, i)
		result := saturate(s.Reducer.Identity(out.DType).Number())
		for k := range ir.Volume(s.Over) {
			p.moveTo(s.Over, k)
			result = exactOps[s.Reducer.Op()](result, p.expr(s.Body))
		}
		if out.DType == ir.I64 {
			array.View[int64](out)[i] = result
		} else {
			out.Set(i, float64(narrow(result, out.DType)))
		}
	}
	return out
}

func (p point) moveTo(vars []*ir.Var, position int) {
	for _, v := range slices.Backward(vars) {
		p.vars[v], position = int64(position%v.Extent()), position/v.Extent()
	}
}

func (p point) expr(e *ir.Expr) int64 {
	args, at := e.Args(), e.Indices()
	switch e.Op() {
	case ir.OpConst:
		return saturate(e.Number())
	case ir.OpRead:
		return p.read(e)
	case ir.OpValue:
		return p.index(at[0])
	case ir.OpInRange:
		return truth(uint64(p.index(at[0])) < uint64(e.Number()))
	case ir.OpChoose:
		return p.expr(args[min(uint64(p.index(at[0])), uint64(len(args)-1))])
	case ir.OpSelect:
		return p.expr(args[2-p.expr(args[0])])
	}
	a, b := p.expr(args[0]), int64(0)
	if len(args) > 1 {
		b = p.expr(args[1])
	}
	if e.Op() == ir.OpNot && e.DType() == ir.Bool {
		return 1 - a
	}
	return narrow(exactOps[e.Op()](a, b), e.DType())
}

func (p point) read(e *ir.Expr) int64 {
	a, position := p.tensors[e.Tensor()], 0
	for d, subscript := range e.Indices() {
		i := int(p.index(subscript))
		if i < 0 || i >= a.Shape[d] {
			return saturate(e.Number())
		}
		position = position*a.Shape[d] + i
	}
	return intAt(a, position)
}

func (p point) index(i ir.Index) int64 {
	sum := int64(i.Offset())
	for _, term := range i.Terms() {
		sum += int64(term.Scale) * p.atom(term.Atom)
	}
	return sum
}

func (p point) atom(a *ir.Atom) int64 {
	switch a.Kind() {
	case ir.AtomVar:
		return p.vars[a.Var()]
	case ir.AtomData:
		return p.expr(a.Data())
	}
	inner, divisor := a.Division()
	dividend := ir.Fixed(int(p.index(inner)))
	if a.Kind() == ir.AtomDiv {
		return int64(dividend.Div(divisor).Offset())
	}
	return int64(dividend.Mod(divisor).Offset())
}

func narrow(x int64, dtype ir.DType) int64 {
	switch dtype {
	case ir.I32:
		return int64(int32(x))
	case ir.U8:
		return int64(uint8(x))
	case ir.Bool:
		return truth(x != 0)
	}
	return x
}

func saturate(x float64) int64 {
	switch {
	case x >= 1<<63:
		return 1<<63 - 1
	case x > -1<<63:
		return int64(x)
	}
	return -1 << 63
}

func intAt(a array.Array, i int) int64 {
	if a.DType == ir.I64 {
		return array.View[int64](a)[i]
	}
	return saturate(a.At(i))
}
