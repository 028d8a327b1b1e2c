package ir

import "fmt"

// DType is the type of a tensor's elements or of an expression.
type DType uint8

// The element types. Their numbers are stored in files, so new ones go last.
const (
	F32 DType = iota
	F64
	I32
	I64
	U8
	Bool // one byte, 0 or 1
	U16  // for the bits of a bfloat16. Only the compiler makes such tensors, and no file names the type.
)

var dtypes = [...]struct {
	name string
	size int
}{
	F32: {"float32", 4}, F64: {"float64", 8}, I32: {"int32", 4}, I64: {"int64", 8}, U8: {"uint8", 1}, Bool: {"bool", 1}, U16: {"uint16", 2},
}

// String returns the type's name in NumPy, such as "float32".
func (t DType) String() string {
	if int(t) >= len(dtypes) {
		return fmt.Sprintf("dtype(%d)", uint8(t))
	}
	return dtypes[t].name
}

// Size returns the bytes of one element.
func (t DType) Size() int { return dtypes[t].size }

// IsFloat reports whether t is a floating-point type.
func (t DType) IsFloat() bool { return t == F32 || t == F64 }

// MarshalText returns the type's name.
func (t DType) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText sets t from a name that String returns.
func (t *DType) UnmarshalText(name []byte) error {
	for i, known := range dtypes[:U16] {
		if known.name == string(name) {
			*t = DType(i)
			return nil
		}
	}
	return fmt.Errorf("unknown dtype %q: use float32, float64, int32, int64, uint8 or bool", name)
}
