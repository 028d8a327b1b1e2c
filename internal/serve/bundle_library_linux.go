package serve

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// loadFromMemory needs no folder that can be written and can hold code, which a hardened container lacks.
func loadFromMemory(content []byte) (*library, error) {
	descriptor, err := unix.MemfdCreate("latte-bundle", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	path := "/proc/self/fd/" + strconv.Itoa(descriptor)
	return loadThrough(os.NewFile(uintptr(descriptor), path), path, content)
}
