// Package storage keeps arrays in files. It maps files, replaces them atomically, spills what outgrows
// memory, and reads the encodings that a served model needs: element types and safetensors.
// Bundles link it, so formats that need more than that are in package format.
package storage

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Mapped is a file that is mapped read-only. Replacing it by a rename does it no harm, but its bytes follow
// any write in place, and reading past a new end is a fault. So read them under a [Guard], and never in native code.
type Mapped struct {
	data   []byte
	file   *os.File // nil if data is a copy
	opened unix.Stat_t
	spoilt atomic.Bool // a change was seen, which a later rename could hide
}

// MapFile maps the regular file at path.
func MapFile(path string) (*Mapped, error) {
	// Look first, because opening a pipe can block.
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s: is a folder, not a file", path)
	} else if err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return mapOpen(file)
}

// MapIn is MapFile for a file of files, or with nil of the system. One that cannot be mapped is read into memory.
func MapIn(files fs.FS, path string) (*Mapped, error) {
	if files == nil {
		return MapFile(path)
	}
	if info, err := fs.Stat(files, path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: is not a regular file", path)
	}
	file, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	if file, is := file.(*os.File); is {
		return mapOpen(file)
	}
	data, err := fs.ReadFile(files, path)
	return &Mapped{data: data}, errors.Join(err, file.Close())
}

// mapOpen maps all of a file, and takes over the closing of it.
func mapOpen(file *os.File) (*Mapped, error) {
	f := &Mapped{file: file}
	err := unix.Fstat(int(file.Fd()), &f.opened)
	if err == nil && f.opened.Size > 0 {
		f.data, err = unix.Mmap(int(file.Fd()), 0, int(f.opened.Size), unix.PROT_READ, unix.MAP_PRIVATE)
	}
	if err != nil {
		return nil, errors.Join(&os.PathError{Op: "map", Path: file.Name(), Err: err}, file.Close())
	}
	return f, nil
}

// Bytes returns the file's content, which is valid until Close and must not be written.
func (f *Mapped) Bytes() []byte { return f.data }

// Holds reports whether part is a non-empty piece of f.Bytes(). A nil f holds nothing.
func (f *Mapped) Holds(part []byte) bool { return len(part) > 0 && f.covers(address(part)) }

// covers relies on an address before the mapping wrapping round to a huge offset.
func (f *Mapped) covers(at uintptr) bool {
	return f != nil && at-address(f.data) < uintptr(len(f.data))
}

func address(part []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(part))) }

// Reader returns a reader of the content that needs no guard.
func (f *Mapped) Reader() io.Reader {
	if f.file == nil {
		return bytes.NewReader(f.data)
	}
	return io.NewSectionReader(f.file, 0, f.opened.Size)
}

// Release lets the files' pages leave the process's memory. They stay readable, and come back when touched.
func Release(files ...*Mapped) {
	for _, f := range files {
		if f != nil && f.file != nil && f.data != nil {
			_ = unix.Madvise(f.data, unix.MADV_DONTNEED) // Only a hint.
		}
	}
}

// Move is copy for bytes that lie in one of the files, or were converted from one.
// It releases the pages behind it, so that a file and its copy are never both whole in memory.
func Move(to, from []byte, files ...*Mapped) {
	const worthReleasing, chunkSize = 1 << 18, 16 << 20
	for chunk := range slices.Chunk(from, chunkSize) {
		if to = to[copy(to, chunk):]; len(from) >= worthReleasing {
			Release(files...)
		}
	}
}

// Prefetch starts to read the pages under part, which lies in a mapped file, and no others.
// A fault on a page that was not asked for reads far around it, which random access wastes.
func Prefetch(part []byte) {
	start := unsafe.Pointer(unsafe.SliceData(part))
	skew := int(uintptr(start) % uintptr(os.Getpagesize()))
	_ = unix.Madvise(unsafe.Slice((*byte)(unsafe.Add(start, -skew)), skew+len(part)), unix.MADV_WILLNEED) // Only a hint.
}

// Close unmaps the file. It may be called again, and on nil.
func (f *Mapped) Close() (err error) {
	if f == nil || f.file == nil {
		return nil
	}
	if f.data != nil {
		err = unix.Munmap(f.data)
	}
	err = errors.Join(err, f.file.Close())
	*f = Mapped{}
	return err
}
