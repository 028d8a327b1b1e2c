package runtime_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
	"github.com/latte/latte/runtime"
	"github.com/latte/latte/tensor"
)

func onDevices(t *testing.T, test func(*testing.T, *runtime.Device)) {
	t.Helper()
	for _, backend := range judge.Backends {
		t.Run(backend, func(t *testing.T) {
			judge.OpenDevice(t, backend, gpu.Options{})
			device, err := runtime.OpenDevice(backend, 0)
			if err != nil {
				t.Fatal(err)
			}
			test(t, device)
		})
	}
}

func TestABufferGoesToTheDeviceAndBack(t *testing.T) {
	onDevices(t, func(t *testing.T, device *runtime.Device) {
		b, err := device.NewBuffer(ir.I32, 2, 2)
		if err != nil {
			t.Fatal(err)
		}
		written, err := b.Host(runtime.Write)
		copy(tensor.Values[int32](written), []int32{1, 2, 3, 4})
		_, sending := b.Pointer(runtime.Read | runtime.Write)
		if onHost, onDevice := b.Current(); onHost || !onDevice {
			t.Errorf("on the host: %v; on the device: %v", onHost, onDevice)
		}
		clear(written.Bytes())
		read, reading := b.Host(runtime.Read)
		if err := errors.Join(err, sending, reading, b.Close()); err != nil {
			t.Fatal(err)
		}
		if up, down := device.Copies(); up != 1 || down != 1 || !slices.Equal(tensor.Values[int32](read), []int32{1, 2, 3, 4}) {
			t.Errorf("got %v after %d uploads and %d downloads", read.Floats(), up, down)
		}
	})
}

func TestBadBuffersAreRefused(t *testing.T) {
	_, err := runtime.OpenDevice("c", 0)
	testenv.WantError(t, err, "use cuda or opencl")
	onDevices(t, func(t *testing.T, device *runtime.Device) {
		_, err := device.NewBuffer(ir.F32, 2, -1)
		testenv.WantError(t, err, "cannot be", "[2 -1]")
		if _, err := device.NewBuffer(ir.F32, 1<<40, 1<<40); !errors.Is(err, runtime.ErrDeviceMemory) {
			t.Errorf("got %v, want ErrDeviceMemory", err)
		}
		b, _ := device.NewBuffer(ir.F32)
		_, err = b.Pointer(0)
		testenv.WantError(t, err, "not Read, Write or both")
	})
}
