package host

import (
	"testing"
	"unsafe"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestMemoryIsAligned(t *testing.T) {
	for size, align := range map[int64]uintptr{1: 64, 5000: 64, 3 << 20: hugePage} {
		m, err := Allocate("a test", size)
		if err != nil {
			t.Fatal(err)
		}
		if m.Bytes[size-1]++; uintptr(unsafe.Pointer(&m.Bytes[0]))%align != 0 || int64(len(m.Bytes)) != size {
			t.Errorf("%d bytes at %p", len(m.Bytes), m.Bytes)
		}
		for range 2 {
			if err := m.Free(); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestErrors(t *testing.T) {
	_, err := Allocate("the arena", 1<<60)
	testenv.WantError(t, err, "the arena needs", "GB of memory")
	_, err = OpenLibrary(testenv.Write(t, t.TempDir(), "text.so", "no library"))
	testenv.WantError(t, err, "text.so")
}
