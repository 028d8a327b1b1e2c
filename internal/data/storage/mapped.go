// Package storage keeps arrays in files. It maps files, replaces them atomically, spills what outgrows
// memory, and reads the encodings that a served model needs: element types, safetensors and protobuf's fields.
// Bundles link it, so formats that need more than that are in package format.
package storage

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Mapped is a mapped file. Another process may replace it by renaming, but must not truncate it.
type Mapped struct {
	data []byte
}

// MapFile maps the regular file at path.
func MapFile(path string) (*Mapped, error) {
	// Look first, because opening a pipe can block.
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s: is a folder, not a file", path)
	} else if err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: is not a regular file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return Map(f)
}

// Map maps all of an open file, which may then be closed.
func Map(f *os.File) (*Mapped, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 {
		return &Mapped{}, nil
	}
	data, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return nil, &os.PathError{Op: "map", Path: f.Name(), Err: err}
	}
	return &Mapped{data: data}, nil
}

// Bytes returns the file's content, which is valid until Close and must not be written.
func (f *Mapped) Bytes() []byte { return f.data }

// Holds reports whether part is a non-empty piece of f.Bytes().
func (f *Mapped) Holds(part []byte) bool {
	return len(part) > 0 && f.offset(part) < uintptr(len(f.data))
}

// offset wraps round to a huge number for memory that lies before the mapping.
func (f *Mapped) offset(part []byte) uintptr {
	return uintptr(unsafe.Pointer(unsafe.SliceData(part))) - uintptr(unsafe.Pointer(unsafe.SliceData(f.data)))
}

// Release lets the pages under part leave the process's memory. They stay readable, and
// come back from the file when touched. Memory that is not f's is left alone.
func (f *Mapped) Release(part []byte) {
	if !f.Holds(part) {
		return
	}
	start := int(f.offset(part))
	_ = unix.Madvise(f.data[start-start%os.Getpagesize():start+len(part)], unix.MADV_DONTNEED) // Only a hint.
}

// Prefetch starts to read the pages under part, which lies in a mapped file, and no others.
// A fault on a page that was not asked for reads far around it, which random access wastes.
func Prefetch(part []byte) {
	start := unsafe.Pointer(unsafe.SliceData(part))
	skew := int(uintptr(start) % uintptr(os.Getpagesize()))
	_ = unix.Madvise(unsafe.Slice((*byte)(unsafe.Add(start, -skew)), skew+len(part)), unix.MADV_WILLNEED) // Only a hint.
}

// Close unmaps the file. It may be called again, and on nil.
func (f *Mapped) Close() error {
	if f == nil || f.data == nil {
		return nil
	}
	data := f.data
	f.data = nil
	return unix.Munmap(data)
}
