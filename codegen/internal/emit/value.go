package emit

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/ir"
)

type splatKey ir.Key

// Value returns x: a vector if it uses a lane variable, and else a scalar.
func (e *Emitter) Value(x *ir.Expr) Value {
	if x.Op() == ir.OpConst {
		return Value{Expr: literal(x.DType(), x.Number())}
	}
	return e.once(x.Key(), func() Value {
		lane := e.LaneAmong(x.Vars())
		switch simpler := expand(x, lane != nil); {
		case simpler != nil && lane != nil: // it may have lost its lanes
			return e.vector(simpler)
		case simpler != nil:
			return e.Value(simpler)
		}
		if IsSumOfDots(x) {
			e.Dots(x)
			return e.Value(x)
		}
		if register, ok := e.registers[x.Tensor()]; ok {
			return registerValue(register, x, lane)
		}
		v := e.operation(x, lane)
		return e.define("t", constant(e.typeOf(x.DType(), lane != nil)), v.Expr, v)
	})
}

// registerValue reads an accumulator, or one lane of it.
func registerValue(register Value, read *ir.Expr, lane *ir.Var) Value {
	if lane == nil && read.Tensor().Rank() == 1 {
		return Value{laneValue(register.Expr, read.DType(), read.Indices()[0].Offset()), register.depth}
	}
	return register
}

// laneValue returns one lane of a vector as a scalar. True is -1 in a mask, and 1 by itself.
func laneValue(vector cast.Expr, dtype ir.DType, l int) cast.Expr {
	if dtype == ir.Bool {
		return cast.Unary("-", cast.Index(vector, Number(l)))
	}
	return cast.Index(vector, Number(l))
}

// vector returns x as a vector, whether or not its lanes differ.
func (e *Emitter) vector(x *ir.Expr) Value {
	if e.LaneAmong(x.Vars()) != nil {
		return e.Value(x)
	}
	return e.once(splatKey(x.Key()), func() Value {
		v, dtype := e.Value(x), e.laneType(x.DType())
		if x.DType() == ir.Bool {
			v.Expr = cast.Unary("-", v.Expr)
		}
		if v.Expr = helper("splat", dtype, v.Expr); x.Op() == ir.OpConst {
			return v
		}
		return e.define("t", constant(VectorType(dtype)), v.Expr, v)
	})
}

// expand writes x in simpler operations, or returns nil if C has it.
func expand(x *ir.Expr, vector bool) *ir.Expr {
	if len(x.Args()) == 0 {
		return nil
	}
	a, b := x.Args()[0], x.Args()[len(x.Args())-1]
	zero, one := ir.Const(x.DType(), 0), ir.Const(x.DType(), 1)
	switch op := x.Op(); {
	case op == ir.OpStopGradient, op == ir.OpShiftRight && b.Is(0):
		return a
	case op == ir.OpSigmoid:
		return one.Div(one.Add(a.Neg().Exp()))
	case op == ir.OpSign:
		return ir.Select(zero.Less(a), one, zero).Sub(ir.Select(a.Less(zero), one, zero))
	case op == ir.OpAbs && !x.DType().IsFloat():
		return ir.Select(a.Less(zero), a.Neg(), a)
	case op == ir.OpMax && vector && x.DType() == ir.I32:
	case (op == ir.OpMin || op == ir.OpMax) && (!vector || !x.DType().IsFloat()):
		return extreme(op, a, b)
	case op == ir.OpCast && castOfLevels(x) != nil:
		return castOfLevels(x)
	case op == ir.OpCast && x.DType() == ir.Bool:
		return a.Equal(ir.Const(a.DType(), 0)).Not()
	case op == ir.OpCast && a.DType() == ir.Bool:
		return ir.Select(a, one, zero)
	case op.IsComparison() && a.DType() == ir.Bool:
		return ir.Binary(op, a.Cast(ir.I32), b.Cast(ir.I32))
	case op == ir.OpChoose:
		options := x.Args()
		return ir.Select(ir.InRange(x.Indices()[0], 1), a, ir.Choose(x.Indices()[0].Plus(-1), options[1:]...))
	case op == ir.OpPow && vector && x.DType() == ir.F32 && b.Op() == ir.OpConst && b.Number() != math.Trunc(b.Number()):
		return a.Log().Mul(b).Exp()
	}
	return nil
}

// boundOf returns which operand of a float Min or Max is a number known now, or -1.
func boundOf(x *ir.Expr) int {
	return slices.IndexFunc(x.Args(), func(arg *ir.Expr) bool {
		return arg.Op() == ir.OpConst && arg.DType().IsFloat() && !math.IsNaN(arg.Number())
	})
}

// extreme returns the Min or Max of a and b as a Select that lets NaN through.
func extreme(op ir.Op, a, b *ir.Expr) *ir.Expr {
	if a.Op() == ir.OpConst && !math.IsNaN(a.Number()) {
		a, b = b, a
	}
	second := a.Less(b)
	if op == ir.OpMin {
		second = b.Less(a)
	}
	if b.DType().IsFloat() {
		second = second.Or(b.Equal(b).Not())
	}
	return ir.Select(second, b, a)
}

var operators = map[ir.Op]string{
	ir.OpAdd: "+", ir.OpSub: "-", ir.OpMul: "*", ir.OpDiv: "/", ir.OpAnd: "&", ir.OpOr: "|", ir.OpXor: "^",
	ir.OpShiftLeft: "<<", ir.OpShiftRight: ">>",
	ir.OpLess: "<", ir.OpLessEq: "<=", ir.OpEqual: "==",
}

// operation returns the root of x as a C expression of values.
func (e *Emitter) operation(x *ir.Expr, lane *ir.Var) Value {
	switch {
	case x.Op() == ir.OpRead:
		return e.read(x, lane)
	case lane != nil:
		return e.vectorOperation(x, lane)
	case x.Op() == ir.OpValue:
		return e.Index(x.Indices()[0])
	case x.Op() == ir.OpInRange:
		i := e.Index(x.Indices()[0])
		return Value{cast.Call("in_range", i.Expr, Number(int(x.Number()))), i.depth}
	}
	args, depth := e.operands(x, e.Value)
	if function := e.Approximations[x.Op()]; function != "" && x.DType() == ir.F32 {
		return Value{cast.Call(function, args...), depth}
	}
	if x.Op() == ir.OpSelect && x.DType().IsFloat() {
		if e.Choices++; e.AvoidBranches {
			return Value{helper("pick", x.DType(), args...), depth}
		}
	}
	if op := x.Op(); e.Lanes > 1 && op.IsTranscendental() && hasVectorHelper(op, x.DType()) { // it is quicker than the library's
		return Value{cast.Index(helper(op.String(), x.DType(), helper("splat", x.DType(), args[0])), Number(0)), depth}
	}
	return Value{scalarOperation(x, args), depth}
}

func (e *Emitter) operands(x *ir.Expr, evaluate func(*ir.Expr) Value) (args []cast.Expr, depth int) {
	for _, arg := range x.Args() {
		v := evaluate(arg)
		args, depth = append(args, v.Expr), max(depth, v.depth)
	}
	return args, depth
}

func scalarOperation(x *ir.Expr, args []cast.Expr) cast.Expr {
	switch op, dtype := x.Op(), x.DType(); {
	case op == ir.OpSelect:
		return cast.Cond(args[0], args[1], args[2])
	case op == ir.OpCast:
		return cast.Cast(ScalarType(dtype), args[0])
	case op == ir.OpBits:
		return cast.Call("bits_of", args[0])
	case op == ir.OpHalf:
		return cast.Call("half_of", args[0])
	case op == ir.OpFromBits:
		return cast.Call("from_bits", args[0])
	case op == ir.OpRandom:
		bits := cast.Call("random_bits", args[0], cast.Cast("int32_t", args[1]))
		return cast.Binary("*", cast.Cast(ScalarType(dtype), bits), literal(dtype, 0x1p-24))
	case op == ir.OpNeg:
		return cast.Unary("-", args[0])
	case op == ir.OpNot && dtype == ir.Bool:
		return cast.Unary("!", args[0])
	case op == ir.OpNot:
		return cast.Unary("~", args[0])
	case op == ir.OpDiv && !dtype.IsFloat():
		return cast.Call("int_div", args...)
	case op == ir.OpRem && !dtype.IsFloat():
		return cast.Call("int_rem", args...)
	case operators[op] != "":
		return cast.Binary(operators[op], args[0], args[1])
	}
	name, renamed := map[ir.Op]string{ir.OpAbs: "fabs", ir.OpRound: "rint", ir.OpRem: "fmod"}[x.Op()]
	if !renamed {
		name = x.Op().String()
	}
	return cast.Call(MathFunction(name, x.DType()), args...)
}

// hasVectorHelper reports whether the templates have a function for a unary operation.
func hasVectorHelper(op ir.Op, dtype ir.DType) bool {
	switch op {
	case ir.OpAbs, ir.OpSqrt:
		return true
	case ir.OpExp, ir.OpLog, ir.OpTanh, ir.OpErf, ir.OpRound:
		return dtype == ir.F32
	}
	return false
}

// roundingConversion names the function that does both a cast and the rounding of float32 before it, if there is one.
func roundingConversion(x *ir.Expr) string {
	switch a := x.Args()[0]; {
	case x.Op() == ir.OpCast && x.DType() == ir.I32 && a.Op() == ir.OpRound && a.DType() == ir.F32:
		return "nearest_i32"
	case x.Op() == ir.OpCast && x.DType() == ir.U16 && a.Op() == ir.OpHalf:
		return "narrow_to_halves"
	}
	return ""
}

func (e *Emitter) vectorOperation(x *ir.Expr, lane *ir.Var) Value {
	if v, ok := e.indexOperation(x, lane); ok {
		return v
	}
	if function := roundingConversion(x); function != "" {
		unrounded := e.vector(x.Args()[0].Args()[0])
		return Value{cast.Call(function, unrounded.Expr), unrounded.depth}
	}
	args, depth := e.operands(x, e.vector)
	op, dtype, operand := x.Op(), e.laneType(x.DType()), x.Args()[0].DType()
	switch {
	case op == ir.OpSelect:
		return Value{helper("select", dtype, convertLanes(args[0], e.mask, cTypes[dtype].bits), args[1], args[2]), depth}
	case op == ir.OpCast && operand == ir.U8:
		return Value{convertLanes(cast.Call("widen_bytes", args[0]), ir.I32, dtype), depth}
	case op == ir.OpCast && operand == ir.U16:
		return Value{convertLanes(cast.Call("widen_halves", args[0]), ir.I32, dtype), depth}
	case op == ir.OpCast && dtype == ir.U8:
		return Value{cast.Call("narrow_to_bytes", convertLanes(args[0], operand, ir.I32)), depth}
	case op == ir.OpCast:
		return Value{convertLanes(args[0], operand, dtype), depth}
	case op == ir.OpBits || op == ir.OpFromBits:
		return Value{cast.Cast(VectorType(dtype), args[0]), depth}
	case op == ir.OpHalf:
		return Value{helper(op.String(), operand, args[0]), depth}
	case op == ir.OpNot:
		return Value{cast.Unary("~", args[0]), depth}
	case op.IsComparison():
		return Value{e.comparison(operators[op], operand, args[0], args[1]), depth}
	case op == ir.OpMin || op == ir.OpMax:
		name := map[ir.Op]string{ir.OpMin: "at_most", ir.OpMax: "at_least"}[op]
		if bound := max(boundOf(x), 0); boundOf(x) >= 0 || !dtype.IsFloat() {
			return Value{helper(name, dtype, args[bound], args[1-bound]), depth}
		}
		return Value{helper("or_nan", dtype, helper(name, dtype, args[1], args[0]), args[1]), depth}
	case hasVectorHelper(op, dtype):
		return Value{helper(op.String(), dtype, args[0]), depth}
	case op == ir.OpNeg || operators[op] != "" && (op != ir.OpDiv || dtype.IsFloat()):
		return Value{scalarOperation(x, args), depth}
	}
	return e.vectorOf(dtype, lane.Extent(), func(l int) Value {
		lanes := make([]cast.Expr, len(args))
		for n, arg := range args {
			lanes[n] = cast.Index(arg, Number(l))
		}
		return Value{scalarOperation(x, lanes), depth}
	})
}

// comparison returns the mask of the lanes for which it holds.
func (e *Emitter) comparison(operator string, operands ir.DType, a, b cast.Expr) cast.Expr {
	compared := cast.Binary(operator, a, b)
	if operands.Size() == e.mask.Size() {
		return cast.Cast(VectorType(e.mask), compared)
	}
	return cast.Call("__builtin_convertvector", compared, VectorType(e.mask))
}

// indexOperation handles the operations on an index with lanes, which stay in 32 bits where they can.
func (e *Emitter) indexOperation(x *ir.Expr, lane *ir.Var) (result Value, ok bool) {
	switch args := x.Args(); {
	case x.Op() == ir.OpValue, x.Op() == ir.OpCast && args[0].Op() == ir.OpValue:
		source := append([]*ir.Expr{x}, args...)
		i, dtype := e.vectorIndex(source[len(source)-1].Indices()[0], lane)
		return Value{convertLanes(i.Expr, dtype, x.DType()), i.depth}, true
	case x.Op() == ir.OpInRange:
		i, dtype := e.vectorIndex(x.Indices()[0], lane)
		_, high := x.Indices()[0].Bounds()
		last := Number(min(high, int(x.Number())-1))
		return Value{cast.Binary("&", e.comparison(">=", dtype, i.Expr, Number(0)), e.comparison("<=", dtype, i.Expr, last)), i.depth}, true
	case x.Op() == ir.OpRandom && !args[0].Uses(lane):
		key, counter := e.Value(args[0]), e.vector(args[1].Cast(ir.I32))
		bits := convertLanes(cast.Call("random_bits_vector", key.Expr, counter.Expr), ir.I32, x.DType())
		return Value{cast.Binary("*", bits, literal(x.DType(), 0x1p-24)), deepest(key, counter)}, true
	}
	return Value{}, false
}
