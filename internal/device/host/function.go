package host

import (
	"cmp"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Function is a C function whose arguments and result are integers or pointers.
type Function struct {
	Name    string
	address uintptr
}

// Find looks up each function by its name. It goes on past one that is missing, and reports the first.
func (l *Library) Find(functions ...*Function) (err error) {
	for _, f := range functions {
		address, missing := l.Symbol(f.Name)
		f.address, err = address, cmp.Or(err, missing)
	}
	return err
}

// Found reports whether the function can be called.
func (f *Function) Found() bool { return f.address != 0 }

// Call calls the function. A pointer that is converted in the list of arguments is valid throughout.
//
//go:uintptrescapes
func (f *Function) Call(args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(f.address, args...)
	return result
}

var argumentLists = sync.Pool{New: func() any { return new([12]uintptr) }}

// Quick is Call with no allocation. The caller keeps what the arguments point to alive, and off the stack.
func (f *Function) Quick(args ...uintptr) uintptr {
	list := argumentLists.Get().(*[12]uintptr)
	defer argumentLists.Put(list)
	return f.Call(list[:copy(list[:], args)]...)
}

// Address returns where memory starts, for Quick.
func Address(memory []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(memory))) }

// View returns memory that C owns.
func View(address uintptr, size int64) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), size)
}

// CString returns a copy of s that ends with a zero byte.
func CString(s string) *byte { return &append([]byte(s), 0)[0] }
