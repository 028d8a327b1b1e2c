package host

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/ebitengine/purego"
)

// Library is a loaded shared library. Its symbols are hidden from all others.
type Library struct {
	path   string
	handle uintptr
}

// OpenLibrary loads a library. The system counts references, so a file is mapped once.
func OpenLibrary(path string) (*Library, error) {
	// The loader keeps its error message with the thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	return &Library{path, handle}, nil
}

// Symbol returns the address of a function, which is good until Close.
func (l *Library) Symbol(name string) (uintptr, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if l.handle != 0 {
		if address, err := purego.Dlsym(l.handle, name); err == nil && address != 0 {
			return address, nil
		}
	}
	return 0, fmt.Errorf("%s has no symbol %s", l.path, name)
}

// Close drops this reference to the library. A second call does nothing.
func (l *Library) Close() error {
	handle := l.handle
	if handle == 0 {
		return nil
	}
	l.handle = 0
	return purego.Dlclose(handle)
}

// CloseAll closes every one of the libraries.
func CloseAll(libraries []*Library) error {
	var err error
	for _, library := range libraries {
		err = errors.Join(err, library.Close())
	}
	return err
}
