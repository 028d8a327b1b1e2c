package jit

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Element is a type whose slices C can use in place.
type Element interface {
	float32 | float64 | int | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | bool
}

const maxRank = 8

// Array is a slice with a shape, for a parameter such as float x[$rows][$columns].
type Array struct{ argument }

// Shaped returns data as a row-major array, without copying it.
// Call checks that the shape fits the data.
func Shaped[T Element](data []T, shape ...int) Array {
	var a Array
	a.set(data)
	a.rank = len(shape)
	copy(a.shape[:], shape)
	return a
}

// argument is a Go value as C will see it.
type argument struct {
	kind    *scalar // nil if C has no such type
	isSlice bool
	word    uint64         // a number's bits, as a float64 or a 64-bit integer
	data    unsafe.Pointer // a slice's
	length  int
	rank    int // 0 unless it is an Array
	shape   [maxRank]int
}

// set takes care that value does not escape, so that callers box it on their stacks.
func (a *argument) set(value any) {
	a.kind, a.isSlice, a.rank = nil, false, 0
	switch v := value.(type) {
	case Array:
		*a = v.argument
	case []float32:
		setSlice(a, float32Scalar, v)
	case []float64:
		setSlice(a, float64Scalar, v)
	case []int:
		setSlice(a, int64Scalar, v)
	case []int8:
		setSlice(a, int8Scalar, v)
	case []int16:
		setSlice(a, int16Scalar, v)
	case []int32:
		setSlice(a, int32Scalar, v)
	case []int64:
		setSlice(a, int64Scalar, v)
	case []uint8:
		setSlice(a, uint8Scalar, v)
	case []uint16:
		setSlice(a, uint16Scalar, v)
	case []uint32:
		setSlice(a, uint32Scalar, v)
	case []uint64:
		setSlice(a, uint64Scalar, v)
	case []bool:
		setSlice(a, boolScalar, v)
	default:
		a.kind, a.word = number(value)
	}
}

func setSlice[T any](a *argument, kind *scalar, values []T) {
	a.kind, a.isSlice, a.data, a.length = kind, true, unsafe.Pointer(unsafe.SliceData(values)), len(values)
}

func number(value any) (*scalar, uint64) {
	switch v := value.(type) {
	case float32:
		return float32Scalar, math.Float64bits(float64(v))
	case float64:
		return float64Scalar, math.Float64bits(v)
	case int:
		return int64Scalar, uint64(v)
	case int8:
		return int8Scalar, uint64(v)
	case int16:
		return int16Scalar, uint64(v)
	case int32:
		return int32Scalar, uint64(v)
	case int64:
		return int64Scalar, uint64(v)
	case uint:
		return uint64Scalar, uint64(v)
	case uint8:
		return uint8Scalar, uint64(v)
	case uint16:
		return uint16Scalar, uint64(v)
	case uint32:
		return uint32Scalar, uint64(v)
	case uint64:
		return uint64Scalar, v
	case bool:
		if v {
			return boolScalar, 1
		}
		return boolScalar, 0
	}
	return nil, 0
}

// float returns a number's value.
func (a *argument) float() float64 {
	switch {
	case a.kind.isFloat:
		return math.Float64frombits(a.word)
	case a.kind.signed:
		return float64(int64(a.word))
	}
	return float64(a.word)
}

// fits reports whether an integer keeps its value in another integer type.
func (a *argument) fits(to *scalar) bool {
	bits := 8 * to.bytes
	if to.signed {
		bits--
	}
	if a.kind.signed && int64(a.word) < 0 {
		return to.signed && ^a.word>>bits == 0
	}
	return a.word>>bits == 0
}

// describe returns the argument's type in Go.
func (a *argument) describe() string {
	if a.isSlice {
		return "[]" + a.kind.goName
	}
	return a.kind.goName
}

// frame holds one call's arguments. It is on the heap, and so makes the
// slices' memory be there too, where it cannot move while C has its address.
type frame struct {
	args  []argument
	key   []byte   // all that decides which variant the arguments need
	words []uint64 // what templates/jit/entry.c reads
	entry [1]uintptr
}

var frames = sync.Pool{New: func() any { return new(frame) }}

func (f *frame) recycle() {
	for i := range f.args {
		f.args[i].data = nil
	}
	frames.Put(f)
}

func (f *frame) call(entry uintptr) {
	f.entry[0] = uintptr(unsafe.Pointer(unsafe.SliceData(f.words)))
	purego.SyscallN(entry, f.entry[:]...)
}

// receive copies args into f, and works out their key.
func (k *Kernel) receive(f *frame, args []any) error {
	if len(args) != len(k.parameters) {
		return fmt.Errorf("it takes %d arguments, not %d", len(k.parameters), len(args))
	}
	if cap(f.args) < len(args) {
		f.args, f.words = make([]argument, len(args)), make([]uint64, len(args))
	}
	f.args, f.key = f.args[:len(args)], f.key[:0]
	for i, value := range args {
		a, p := &f.args[i], &k.parameters[i]
		switch a.set(value); {
		case a.kind == nil:
			return p.errorf("cannot take %v", reflect.TypeOf(value))
		case a.isSlice != p.isPointer:
			return p.errorf("cannot take %s", a.describe())
		case a.rank > maxRank:
			return p.errorf("cannot take an array of more than %d axes", maxRank)
		}
		f.key = append(f.key, a.kind.id, byte(a.rank))
		for axis := range p.axes {
			switch {
			case p.axes[axis].hole == "":
			case a.rank > 0:
				f.key = binary.AppendUvarint(f.key, uint64(a.shape[axis]))
			case len(p.axes) == 1:
				f.key = binary.AppendUvarint(f.key, uint64(a.length))
			}
		}
	}
	return nil
}
