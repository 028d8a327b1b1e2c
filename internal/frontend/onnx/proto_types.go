package onnx

import (
	"fmt"

	"github.com/latte/latte/internal/data/storage"
)

// DataType is the type of a tensor's elements, numbered as in the file.
type DataType int

// The types that have a name here.
const (
	typeUndefined DataType = iota
	TypeFloat
	TypeUint8
	TypeInt8
	TypeUint16
	typeInt16
	typeInt32
	TypeInt64
	TypeString
	TypeBool
	TypeFloat16
	TypeDouble
	typeUint32
	TypeUint64
	typeComplex64
	typeComplex128
	TypeBFloat16
)

var typeNames = [...]string{
	"undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool",
	"float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16",
	"float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4", "int4", "float4e2m1", "float8e8m0",
}

var scalars = map[DataType]storage.Scalar{
	TypeFloat: storage.F32, TypeDouble: storage.F64, TypeFloat16: storage.F16, TypeBFloat16: storage.BF16, TypeBool: storage.Bool,
	TypeInt8: storage.I8, typeInt16: storage.I16, typeInt32: storage.I32, TypeInt64: storage.I64,
	TypeUint8: storage.U8, TypeUint16: storage.U16, typeUint32: storage.U32, TypeUint64: storage.U64,
}

// TypeString returns the type's name.
func (t DataType) String() string {
	if t < 0 || int(t) >= len(typeNames) {
		return fmt.Sprintf("number %d", int(t))
	}
	return typeNames[t]
}

// Scalar returns how elements of the type are stored, or an error if they cannot be read.
func (t DataType) Scalar() (storage.Scalar, error) {
	stored, ok := scalars[t]
	if !ok {
		return 0, fmt.Errorf("element type %s is not supported", t)
	}
	return stored, nil
}

// IsFloat reports whether t is one of the floating-point types that can be read.
func (t DataType) IsFloat() bool {
	return t == TypeFloat || t == TypeDouble || t == TypeFloat16 || t == TypeBFloat16
}
