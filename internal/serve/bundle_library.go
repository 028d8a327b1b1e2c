package serve

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/latte/latte/internal/device/host"
)

// library is a bundle's shared library, loaded from a private copy of the very bytes that were checked.
type library struct {
	*host.Library
	pool uintptr
	// copied stays open, since the loader knows libraries by their paths, and a descriptor's number may be in one.
	copied *os.File
}

// first is the library that was loaded first. Every bundle runs on its threads, so it is never unloaded.
var first atomic.Pointer[library]

func (b *Bundle) openLibrary(t *Target) (*library, error) {
	content, err := b.read(t.Library)
	if err != nil {
		return nil, err
	}
	l, err := loadFromMemory(content)
	if err != nil {
		if l, err = loadFromTemporaryFile(content); err != nil {
			return nil, fmt.Errorf("loading %s: %w", t.Library, err)
		}
	}
	if l.pool, err = l.Symbol(t.Pool); err != nil {
		return nil, errors.Join(err, l.close())
	}
	if !first.CompareAndSwap(nil, l) {
		l.pool = first.Load().pool
	}
	return l, nil
}

func loadFromTemporaryFile(content []byte) (*library, error) {
	file, err := os.CreateTemp("", "latte-bundle-*.so")
	if err != nil {
		return nil, fmt.Errorf("%w: set TMPDIR to a folder that can be written", err)
	}
	defer func() { _ = os.Remove(file.Name()) }()
	return loadThrough(file, file.Name(), content)
}

// loadThrough writes content to an empty file, which it takes over, and loads that by its path.
func loadThrough(file *os.File, path string, content []byte) (l *library, err error) {
	l = &library{copied: file}
	if _, err = file.Write(content); err == nil {
		l.Library, err = host.OpenLibrary(path)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return l, nil
}

func (l *library) close() error {
	if first.Load() == l {
		return nil
	}
	return errors.Join(l.Close(), l.copied.Close())
}
