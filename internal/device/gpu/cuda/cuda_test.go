package cuda

import (
	"testing"
	"unsafe"

	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestStructuresHaveTheDriversSizes(t *testing.T) {
	got := [...]uintptr{unsafe.Sizeof(kernelNode{}), unsafe.Offsetof(kernelNode{}.arguments), unsafe.Sizeof(edge{})}
	if want := [...]uintptr{72, 40, 8}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWrongPointersAreRefused(t *testing.T) {
	good := origin{memoryType: deviceMemory, device: 1, start: 0x1000, size: 0x100}
	if err := good.check(0x1080, 0x80, 1); err != nil {
		t.Error(err)
	}
	testenv.WantError(t, good.check(0x1080, 0x81, 1), "0x1080", "room for 128 bytes, not 129")
	testenv.WantError(t, good.check(0x1080, 4, 0), "CUDA device 1, not of device 0")
	testenv.WantError(t, origin{memoryType: 1, start: 0x1000, size: 0x100}.check(0x1000, 4, 0), "the host's")
}

func TestAnOldDriverOrCardIsNamed(t *testing.T) {
	r, err := findNVRTC()
	testenv.Require(t, err)
	if err := r.check(host.H100(), 99); err != nil {
		t.Error(err)
	}
	testenv.WantError(t, r.check(host.H100(), 11), "newer than the driver", "CUDA 11")
	testenv.WantError(t, r.check(host.GPU{Name: "Tesla K20", Capability: 35}, 99), "Tesla K20 (sm_35)", "LATTE_NVRTC_DIR")
}
