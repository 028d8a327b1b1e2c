package judge

import (
	"fmt"
	"math"

	"github.com/latte/latte/internal/ir"
)

// Exact returns seeded random programs that mix all element types in every operation and kind of stage that
// does not round. Values are small multiples of a half, so comparisons, casts and orders have one right answer.
func Exact(firstSeed, count int) []Case {
	var cases []Case
	for seed := firstSeed; seed < firstSeed+count; seed++ {
		cases = append(cases, Case{fmt.Sprint("exact ", seed), func(m *maker) {
			e := exactMaker{newProgramMaker(m, seed), seed%3 == 0}
			e.sizes = append(e.sizes, e.pick(0, 1, 5, 9, 17, 33, 40))
			for range 4 {
				t := e.stage()
				if e.made = append(e.made, t); len(e.made) == 4 || e.IntN(2) == 0 {
					m.output(t)
				}
			}
		}})
	}
	return cases
}

type exactMaker struct {
	*programMaker
	special bool // floats may be NaN or infinite
}

func (e exactMaker) dtype() ir.DType {
	return []ir.DType{e.Float(), e.Float(), e.Float(), ir.F64, ir.I32, ir.I64, ir.U8, ir.Bool}[e.IntN(8)]
}

func (e exactMaker) stage() *ir.Tensor {
	shape, over := e.shape(1+e.IntN(3)), e.shape(1+e.IntN(2))
	if len(e.made) > 0 && e.IntN(2) == 0 {
		shape = e.made[len(e.made)-1].Shape()
	}
	body := func(vars []ir.Index) *ir.Expr { return e.expression(vars, 1+e.IntN(3)) }
	reducer := []ir.Reducer{ir.Sum, ir.Max, ir.Min, ir.Product, ir.ArgMax, ir.ArgMin}[e.IntN(6)]
	term := func(vars []ir.Index) *ir.Expr {
		if reducer == ir.Product {
			return body(vars).Sign()
		}
		return body(vars)
	}
	switch kind := e.IntN(6); {
	case kind < 2:
		return e.Map("map", ir.Dims(shape...), body)
	case kind < 4:
		return e.Reduce("reduce", reducer, ir.Dims(shape...), ir.Dims(over...), func(i, k []ir.Index) *ir.Expr { return term(append(i, k...)) })
	case reducer.IsArg():
		return e.Sort("sort", reducer, ir.Dims(shape...), e.IntN(len(shape)), body)
	case kind == 4:
		return e.Scan("scan", reducer, ir.Dims(shape...), e.IntN(len(shape)), term)
	}
	return e.Scatter("scatter", reducer, ir.Dims(shape...), ir.Dims(over...), func(k []ir.Index) (target []ir.Index, value *ir.Expr) {
		for range shape {
			target = append(target, e.index(k))
		}
		return target, term(k)
	})
}

// index returns a subscript, which may come from data.
func (e exactMaker) index(vars []ir.Index) ir.Index {
	if e.IntN(4) > 0 {
		return e.subscript(vars)
	}
	i := e.cast(e.leaf(vars), ir.I64).Index()
	return []ir.Index{i, i.Add(vars[0]), i.Mod(3), i.Div(2)}[e.IntN(4)]
}

func (e exactMaker) leaf(vars []ir.Index) *ir.Expr {
	switch kind := e.IntN(8); {
	case kind == 0:
		return ir.Value(e.subscript(vars).Mod(7))
	case kind == 1:
		return ir.Const(e.dtype(), float64(e.IntN(4)))
	case kind < 5 && len(e.made) > 0:
		t := e.made[max(e.IntN(len(e.made)), e.IntN(len(e.made)))]
		x := t.At(e.subscripts(t, vars)...)
		if t.DType() == ir.Bool {
			return x
		}
		return x.Min(ir.Num(6)).Max(ir.Const(t.DType(), 0).Sub(ir.Num(4)).Min(ir.Num(0))).Floor()
	}
	t := e.source()
	at := e.subscripts(t, vars)
	if e.IntN(5) == 0 {
		at[e.IntN(len(at))] = e.index(vars)
	}
	return t.AtOr(float64(e.IntN(2)), at...)
}

// source returns a new input or constant.
func (e exactMaker) source() *ir.Tensor {
	dtype := e.dtype()
	t := e.given(dtype, func(int) float64 {
		switch {
		case dtype == ir.Bool:
			return float64(e.IntN(2))
		case dtype == ir.U8:
			return float64(e.IntN(7))
		case !dtype.IsFloat():
			return float64(e.IntN(11) - 4)
		case e.special && e.IntN(40) == 0:
			return []float64{math.NaN(), math.Inf(1), math.Inf(-1)}[e.IntN(3)]
		}
		return float64(e.IntN(21)-8) / 2
	}, e.shape(1+e.IntN(3))...)
	if e.IntN(5) == 0 {
		return ir.NewConstant(t.Name(), dtype, e.values[t.Name()].Data, t.Shape()...)
	}
	return t
}

// cast keeps floats within the range of an integer type, outside which C defines no result.
func (e exactMaker) cast(x *ir.Expr, dtype ir.DType) *ir.Expr {
	if x.DType().IsFloat() && !dtype.IsFloat() && dtype != ir.Bool {
		if x = ir.Select(x.Abs().Less(ir.Num(100)), x, ir.Num(1)); dtype == ir.U8 {
			x = x.Abs()
		}
	}
	return x.Cast(dtype)
}

func (e exactMaker) expression(vars []ir.Index, depth int) *ir.Expr {
	if depth == 0 {
		return e.leaf(vars)
	}
	operand := func() *ir.Expr { return e.expression(vars, e.IntN(depth)) }
	switch e.IntN(10) {
	case 0:
		return e.cast(operand(), e.dtype())
	case 1:
		return ir.Select(operand(), operand(), operand())
	case 2:
		return ir.Choose(e.index(vars), operand(), operand(), operand())
	case 3:
		return ir.Select(ir.InRange(e.index(vars), e.pick(1, 3, 8)), operand(), operand())
	case 4:
		unary := []ir.Op{ir.OpNeg, ir.OpAbs, ir.OpSign, ir.OpNot, ir.OpFloor, ir.OpCeil, ir.OpRound}
		return ir.Unary(unary[e.IntN(len(unary))], operand())
	case 5:
		integer := []ir.DType{ir.I32, ir.I64, ir.U8}[e.IntN(3)]
		return ir.Binary([]ir.Op{ir.OpDiv, ir.OpRem}[e.IntN(2)], e.cast(operand(), integer), e.cast(operand(), integer))
	}
	binary := []ir.Op{ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpMin, ir.OpMax, ir.OpAnd, ir.OpOr, ir.OpXor, ir.OpLess, ir.OpLessEq, ir.OpEqual}
	return ir.Binary(binary[e.IntN(len(binary))], operand(), operand())
}
