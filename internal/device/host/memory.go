package host

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	hugePage = 2 << 20
	// checkedSize is where asking how much memory is left starts to be worth its time.
	checkedSize = 16 << 20
)

// Memory is zeroed, page-aligned memory that the garbage collector does not see.
type Memory struct {
	Bytes   []byte
	mapping []byte
}

// Allocate maps size bytes, or says that there is no room for what.
// Pages cost nothing until they are touched.
func Allocate(what string, size int64) (*Memory, error) {
	if size < 0 || size >= checkedSize {
		if err := CheckMemory(what, size); err != nil {
			return nil, err
		}
	}
	slack := int64(1)
	if size >= hugePage {
		slack = hugePage
	}
	mapping, err := unix.Mmap(-1, 0, int(size+slack), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("allocating %d bytes for %s: %w", size, what, err)
	}
	skip := -uintptr(unsafe.Pointer(&mapping[0])) % uintptr(slack)
	m := &Memory{mapping[skip:][:size], mapping}
	if size >= hugePage {
		preferHugePages(m.Bytes)
	}
	return m, nil
}

// Free gives the memory back. It does nothing to nil, or a second time.
func (m *Memory) Free() error {
	if m == nil || m.mapping == nil {
		return nil
	}
	mapping := m.mapping
	*m = Memory{}
	return unix.Munmap(mapping)
}
