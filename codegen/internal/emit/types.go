package emit

import (
	"math"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/ir"
)

// cTypes gives each element type its C type, the suffix of its helpers, and the integer type of its size.
var cTypes = map[ir.DType]struct {
	scalar cast.Type
	suffix string
	bits   ir.DType
}{
	ir.F32: {"float", "f32", ir.I32}, ir.F64: {"double", "f64", ir.I64},
	ir.I32: {"int32_t", "i32", ir.I32}, ir.I64: {"int64_t", "i64", ir.I64},
	ir.U16: {"uint16_t", "u16", ir.U16}, ir.U8: {"uint8_t", "u8", ir.U8}, ir.Bool: {"uint8_t", "u8", ir.U8},
}

// BitsType returns the integer type of the same size.
func BitsType(dtype ir.DType) ir.DType { return cTypes[dtype].bits }

// PointerType returns the C type of a pointer to elements.
func PointerType(dtype ir.DType, writable bool) cast.Type {
	if writable {
		return ScalarType(dtype) + " *"
	}
	return constant(ScalarType(dtype)) + " *"
}

// ScalarType returns the C type of an element.
func ScalarType(dtype ir.DType) cast.Type { return cTypes[dtype].scalar }

// VectorType returns the C type of a vector of elements.
func VectorType(dtype ir.DType) cast.Type { return cast.Type("v" + cTypes[dtype].suffix + "_t") }

func constant(of cast.Type) cast.Type { return "const " + of }

// helper calls a function of the vector template.
func helper(name string, dtype ir.DType, args ...cast.Expr) cast.Expr {
	return cast.Call(HelperName(name, dtype), args...)
}

// HelperName returns the name that a function of the vector template has for a type.
func HelperName(name string, dtype ir.DType) string { return name + "_" + cTypes[dtype].suffix }

// laneType returns the type of the lanes that hold values of dtype.
func (e *Emitter) laneType(dtype ir.DType) ir.DType {
	if dtype == ir.Bool {
		return e.mask
	}
	return dtype
}

func (e *Emitter) typeOf(dtype ir.DType, vector bool) cast.Type {
	if vector {
		return VectorType(e.laneType(dtype))
	}
	return ScalarType(dtype)
}

func convertLanes(x cast.Expr, from, to ir.DType) cast.Expr {
	if from == to {
		return x
	}
	return cast.Call("__builtin_convertvector", x, VectorType(to))
}

func literal(dtype ir.DType, x float64) cast.Expr {
	switch {
	case dtype == ir.F32:
		return cast.Float(float64(float32(x)), 32)
	case dtype == ir.F64:
		return cast.Float(x, 64)
	case x >= math.MaxInt64:
		return cast.Name("INT64_MAX")
	case x <= math.MinInt64:
		return cast.Name("INT64_MIN")
	}
	return cast.Int(int64(x))
}

// MathFunction names the C library's function for a type.
func MathFunction(name string, dtype ir.DType) string {
	if dtype == ir.F32 {
		name += "f"
	}
	return "__builtin_" + name
}
