package ir

import (
	"encoding/binary"
	"math"
	"slices"
)

// Role says where a tensor's values come from.
type Role uint8

// The roles.
const (
	Computed Role = iota // from a stage
	Input                // from the caller, at each run
	Param                // kept between runs: weights, statistics and solver state
	Constant             // from the program itself
	State                // from the run before, in one stream; see Append
)

// Tensor is an array. Tensors are told apart by identity; only inputs and parameters need unique names.
//
// An axis may have a limit; see Size. Shape, Dim and Len then tell of its extent, and pin its sizes. Lengths and Length are exact.
type Tensor struct {
	name   string
	dtype  DType
	shape  []int // the extents
	exact  Shape
	sizes  []*Size // in exact
	holds  *Size
	role   Role
	data   []byte
	serial uint64
}

// NewTensor returns a tensor in any role but Constant.
func NewTensor(role Role, name string, dtype DType, shape ...int) *Tensor {
	return NewShaped(role, name, dtype, Dims(shape...))
}

// NewShaped is NewTensor for an input or a computed tensor, whose axes may have limits.
func NewShaped(role Role, name string, dtype DType, shape Shape) *Tensor {
	t := &Tensor{name: name, dtype: dtype, exact: slices.Clone(shape), role: role, serial: serials.Add(1)}
	for _, n := range shape {
		t.shape, t.sizes = append(t.shape, n.Extent()), UniteSizes(t.sizes, n.Sizes())
	}
	return t
}

// NewConstant returns a tensor of little-endian, row-major data, which it does not copy.
func NewConstant(name string, dtype DType, data []byte, shape ...int) *Tensor {
	t := NewTensor(Constant, name, dtype, shape...)
	t.data = data
	return t
}

// Name returns the tensor's name.
func (t *Tensor) Name() string { return t.name }

// DType returns the type of the elements.
func (t *Tensor) DType() DType { return t.dtype }

// Shape returns a copy of the shape.
func (t *Tensor) Shape() []int {
	pin(t.sizes)
	return slices.Clone(t.shape)
}

// Lengths returns a copy of the shape, with its limits.
func (t *Tensor) Lengths() Shape { return slices.Clone(t.exact) }

// Length returns the limit of an axis, or else its extent. Negative axes count from the last.
func (t *Tensor) Length(axis int) Index {
	if axis < 0 {
		axis += len(t.shape)
	}
	return t.exact[axis]
}

// Sizes returns the sizes that t's limits depend on. The caller must not change them.
func (t *Tensor) Sizes() []*Size { return t.sizes }

// IsLimited reports whether an axis has a limit.
func (t *Tensor) IsLimited() bool { return len(t.sizes) > 0 }

// Holds returns the size whose value t is, or nil.
func (t *Tensor) Holds() *Size { return t.holds }

// Rank returns the number of axes.
func (t *Tensor) Rank() int { return len(t.shape) }

// Dim returns the size of an axis. Negative axes count from the last.
func (t *Tensor) Dim(axis int) int { return t.Length(axis).Int() }

// Len returns the number of elements.
func (t *Tensor) Len() int {
	pin(t.sizes)
	return t.Room()
}

// Room returns the most elements that t can have, and pins no size.
func (t *Tensor) Room() int {
	n := 1
	for _, size := range t.shape {
		n *= size
	}
	return n
}

// Inside returns whether every subscript is within its axis.
func (t *Tensor) Inside(at []Index) *Expr { return t.exact.Inside(at) }

// Role returns the tensor's role.
func (t *Tensor) Role() Role { return t.role }

// Data returns the bytes of a Constant.
func (t *Tensor) Data() []byte { return t.data }

// At reads one element. Outside the tensor it gives 0.
func (t *Tensor) At(at ...Index) *Expr { return t.AtOr(0, at...) }

// AtOr reads one element. If any subscript is outside its axis it gives fill, and takes no gradient.
func (t *Tensor) AtOr(fill float64, at ...Index) *Expr { return t.read(fill, slices.Clone(at)) }

// read is AtOr for subscripts that nothing will change.
func (t *Tensor) read(fill float64, at []Index) *Expr {
	read := &Expr{op: OpRead, dtype: t.dtype, tensor: t, at: at, number: convert(fill, t.dtype)}
	if len(at) != len(t.shape) {
		return read.seal() // for Verify to report
	}
	inside := true
	for d, i := range at {
		if low, high := i.Bounds(); high < 0 || low >= t.shape[d] || t.shape[d] == 0 {
			return Const(t.dtype, fill)
		}
		inside = inside && Below(i, t.exact[d]).Is(1)
	}
	if !inside {
		return read.seal()
	}
	if t.role == Constant && len(t.data) == t.Len()*t.dtype.Size() {
		// Larger integers would not survive as float64.
		if flat := Flatten(at, t.shape); flat.IsFixed() && (t.dtype != I64 || math.Abs(t.element(flat.offset)) < 1<<53) {
			return Const(t.dtype, t.element(flat.offset))
		}
	}
	read.number = 0
	return read.seal()
}

// element decodes one element of a Constant.
func (t *Tensor) element(i int) float64 {
	data := t.data[i*t.dtype.Size():]
	switch t.dtype {
	case F32:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(data)))
	case F64:
		return math.Float64frombits(binary.LittleEndian.Uint64(data))
	case I32:
		return float64(int32(binary.LittleEndian.Uint32(data)))
	case I64:
		return float64(int64(binary.LittleEndian.Uint64(data)))
	}
	return float64(data[0])
}
