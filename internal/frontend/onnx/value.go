package onnx

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Limits on a shape.
const (
	maxElements = 1 << 40
	maxSize     = 1 << 30 // of a kernel, stride, pad or block, so that products of two stay in range
)

// value is what an edge of the graph carries: a tensor, or a sequence whose length is known.
type value struct {
	tensor *ir.Tensor
	elem   dataType // may be narrower than the tensor's type
	items  []*value
}

// computedDType returns the type that values of an ONNX type are computed in.
func computedDType(elem dataType, float ir.DType) (ir.DType, error) {
	stored, err := elem.Scalar()
	if stored.DType() == ir.F32 {
		return float, err
	}
	return stored.DType(), err
}

func (n *node) dtype(elem dataType) ir.DType {
	dtype, err := computedDType(elem, n.b.Float())
	n.check(err)
	return dtype
}

func elementType(dtype ir.DType) dataType {
	return [...]dataType{ir.F32: typeFloat, ir.F64: typeDouble, ir.I32: typeInt32, ir.I64: typeInt64, ir.U8: typeUint8, ir.Bool: typeBool}[dtype]
}

// ranges holds the limits of the integer types below 64 bits.
var ranges = map[dataType]struct{ low, high float64 }{
	typeInt8: {-1 << 7, 1<<7 - 1}, typeInt16: {-1 << 15, 1<<15 - 1}, typeInt32: {-1 << 31, 1<<31 - 1},
	typeUint8: {0, 1<<8 - 1}, typeUint16: {0, 1<<16 - 1}, typeUint32: {0, 1<<32 - 1},
	typeInt4: {-8, 7}, typeUint4: {0, 15}, typeInt2: {-2, 1}, typeUint2: {0, 3},
}

// staysInRange lists the operators whose uint64 results fit int64 if their inputs do.
var staysInRange = []string{
	"Concat", "Expand", "Flatten", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
	"Div", "Max", "Min", "Mod", "Where", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "ReduceMax", "ReduceMin",
}

// wrap makes an integer that is computed in a wider type overflow as its own type would.
func (n *node) wrap(t *ir.Tensor, elem dataType) *ir.Tensor {
	_, narrow := ranges[elem]
	switch {
	case elem == elementType(t.DType()) || slices.Contains(staysInRange, n.proto.Op.Name):
		return t
	case elem == typeUint64:
		n.failf("a uint64 result is not supported, as it may not fit int64")
	case !narrow:
		return t
	}
	return n.each(t, func(x *ir.Expr) *ir.Expr { return wrapped(x, elem) })
}

func wrapped(x *ir.Expr, elem dataType) *ir.Expr {
	limits := ranges[elem]
	return x.Sub(ir.Num(limits.low)).And(ir.Num(limits.high - limits.low)).Add(ir.Num(limits.low))
}

// code returns, as an int32, the unsigned number of a few bits at a position in a list of bytes. The lowest bits come first.
func code(position ir.Index, bits int, byteAt func(ir.Index) *ir.Expr) *ir.Expr {
	options := make([]*ir.Expr, 8/bits)
	for k := range options {
		options[k] = byteAt(position.Div(len(options))).Cast(ir.I32).Div(ir.Num(float64(int(1) << (k * bits)))).And(ir.Num(float64(int(1)<<bits - 1)))
	}
	return ir.Choose(position.Mod(len(options)), options...)
}

// each adds a Map of one tensor's elements.
func (n *node) each(t *ir.Tensor, f func(x *ir.Expr) *ir.Expr) *ir.Tensor {
	return ops.Apply(n.b, n.name, t, f)
}

func (n *node) cast(t *ir.Tensor, dtype ir.DType) *ir.Tensor { return cast(n.b, n.name, t, dtype) }

func cast(b *ir.Builder, name string, t *ir.Tensor, dtype ir.DType) *ir.Tensor {
	if t.DType() == dtype {
		return t
	}
	return ops.Apply(b, name, t, func(x *ir.Expr) *ir.Expr { return x.Cast(dtype) })
}

func checkShape(shape []int) error {
	elements, err := storage.U8.Bytes(shape)
	if elements == 0 && err == nil {
		elements = volume(slices.DeleteFunc(slices.Clone(shape), func(size int) bool { return size == 0 }))
	}
	if elements > maxElements {
		return fmt.Errorf("shape %v has more than 2^40 elements", shape)
	}
	return err
}

func volume(shape []int) int { return array.Array{Shape: shape}.Len() }

// with returns a copy of a shape or of subscripts, with one entry replaced.
func with[S ~[]T, T any](list S, at int, entry T) S {
	list = slices.Clone(list)
	list[at] = entry
	return list
}

// without returns a copy of a shape or of subscripts, with one entry left out.
func without[S ~[]T, T any](list S, at int) S { return slices.Concat(list[:at], list[at+1:]) }

func constant(name string, a array.Array) *ir.Tensor {
	return ir.NewConstant(name, a.DType, a.Data, a.Shape...)
}

// copyOf is constant for an array that may map a file, which the program can outlive.
func copyOf(name string, a array.Array) *ir.Tensor {
	a.Data = slices.Clone(a.Data)
	return constant(name, a)
}

func intConstant(name string, values []int, shape ...int) *ir.Tensor {
	wide := make([]int64, len(values))
	for i, v := range values {
		wide[i] = int64(v)
	}
	return constant(name, array.Of(wide, shape...))
}

// constantOf copies a stored tensor into the program, once. A packed one stays packed, behind a stage that decodes it.
func (l *lowering) constantOf(t *tensorProto, name string) *value {
	bits := packedBits[t.Type]
	if l.folder.copied[t] == nil {
		stored := *t
		if bits > 0 {
			size, _ := t.Size() // Open has checked it.
			stored.Type, stored.Shape = typeUint8, []int{size}
		}
		a, err := load(&stored, l.b.Float())
		if err != nil {
			fail(err)
		}
		if t.Type == typeInt8 && a.Len() >= minBytes {
			a = toBytes(a)
		}
		l.folder.copied[t] = &value{tensor: copyOf(name, a), elem: t.Type}
	}
	bytes := l.folder.copied[t].tensor
	if t.Type == typeInt8 && bytes.DType() == ir.U8 {
		return &value{tensor: fromBytes(l.b, name, bytes), elem: t.Type}
	}
	if bits == 0 {
		return l.folder.copied[t]
	}
	decoded := l.b.Map(name, ir.Dims(t.Shape...), func(i []ir.Index) *ir.Expr {
		return wrapped(code(ir.Flatten(i, t.Shape), bits, func(at ir.Index) *ir.Expr { return bytes.At(at) }), t.Type)
	})
	return &value{tensor: decoded, elem: t.Type}
}

// load returns a stored tensor in the type that it is computed in.
func load(t *tensorProto, float ir.DType) (array.Array, error) {
	a, err := t.Array()
	if err == nil && a.DType == ir.F32 {
		a = a.Convert(float)
	}
	return a, err
}
