package pb

import (
	"fmt"

	"github.com/latte/latte/internal/format/scalar"
)

// Type is the type of a tensor's elements, numbered as in the file.
type Type int

// The types that have a name here.
const (
	Undefined Type = iota
	Float
	Uint8
	Int8
	Uint16
	Int16
	Int32
	Int64
	String
	Bool
	Float16
	Double
	Uint32
	Uint64
	Complex64
	Complex128
	BFloat16
)

var typeNames = [...]string{
	"undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool",
	"float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16",
	"float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4", "int4", "float4e2m1", "float8e8m0",
}

var scalars = map[Type]scalar.Type{
	Float: scalar.F32, Double: scalar.F64, Float16: scalar.F16, BFloat16: scalar.BF16, Bool: scalar.Bool,
	Int8: scalar.I8, Int16: scalar.I16, Int32: scalar.I32, Int64: scalar.I64,
	Uint8: scalar.U8, Uint16: scalar.U16, Uint32: scalar.U32, Uint64: scalar.U64,
}

// String returns the type's name.
func (t Type) String() string {
	if t < 0 || int(t) >= len(typeNames) {
		return fmt.Sprintf("number %d", int(t))
	}
	return typeNames[t]
}

// Scalar returns how elements of the type are stored, or an error if they cannot be read.
func (t Type) Scalar() (scalar.Type, error) {
	stored, ok := scalars[t]
	if !ok {
		return 0, fmt.Errorf("element type %s is not supported", t)
	}
	return stored, nil
}

// IsFloat reports whether t is one of the floating-point types that can be read.
func (t Type) IsFloat() bool { return t == Float || t == Double || t == Float16 || t == BFloat16 }
