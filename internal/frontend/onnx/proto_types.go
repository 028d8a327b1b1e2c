package onnx

import (
	"fmt"

	"github.com/latte/latte/internal/data/storage"
)

// dataType is the type of a tensor's elements, numbered as in the file.
type dataType int

// The types that have a name here.
const (
	typeUndefined dataType = iota
	typeFloat
	typeUint8
	typeInt8
	typeUint16
	typeInt16
	typeInt32
	typeInt64
	typeString
	typeBool
	typeFloat16
	typeDouble
	typeUint32
	typeUint64
	typeComplex64
	typeComplex128
	typeBFloat16

	typeUint4, typeInt4, typeUint2, typeInt2 dataType = 21, 22, 25, 26
)

var typeNames = [...]string{
	"undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool",
	"float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16",
	"float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4", "int4", "float4e2m1", "float8e8m0", "uint2", "int2",
}

var scalars = map[dataType]storage.Scalar{
	typeFloat: storage.F32, typeDouble: storage.F64, typeFloat16: storage.F16, typeBFloat16: storage.BF16, typeBool: storage.Bool,
	typeInt8: storage.I8, typeInt16: storage.I16, typeInt32: storage.I32, typeInt64: storage.I64,
	typeUint8: storage.U8, typeUint16: storage.U16, typeUint32: storage.U32, typeUint64: storage.U64,
	typeUint4: storage.I8, typeInt4: storage.I8, typeUint2: storage.I8, typeInt2: storage.I8, // once they are unpacked
}

// packedBits holds the widths of the types that share bytes. A tensor's first element is in the lowest bits.
var packedBits = map[dataType]int{typeUint4: 4, typeInt4: 4, typeUint2: 2, typeInt2: 2}

// String returns the type's name.
func (t dataType) String() string {
	if t < 0 || int(t) >= len(typeNames) {
		return fmt.Sprintf("number %d", int(t))
	}
	return typeNames[t]
}

// Scalar returns how elements of the type are stored, or an error if they cannot be read.
func (t dataType) Scalar() (storage.Scalar, error) {
	stored, ok := scalars[t]
	if !ok {
		return 0, fmt.Errorf("element type %s is not supported", t)
	}
	return stored, nil
}

// IsFloat reports whether t is one of the floating-point types that can be read.
func (t dataType) IsFloat() bool {
	return t == typeFloat || t == typeDouble || t == typeFloat16 || t == typeBFloat16
}
