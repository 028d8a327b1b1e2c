package cuda

import (
	"fmt"
	"unsafe"
)

// origin is what the driver knows of a pointer: all zeros if it is not the driver's.
type origin struct {
	memoryType, device int32
	start, size        uintptr // of its allocation
}

// The driver's numbers for the attributes of a pointer, and for the type of a device's memory.
const (
	pointerMemoryType    = 2
	pointerDeviceOrdinal = 9
	pointerRangeStart    = 11
	pointerRangeSize     = 12

	deviceMemory = 2
)

func (c *card) Verify(pointer uintptr, bytes int64) error {
	var o origin
	asked := [...]int32{pointerMemoryType, pointerDeviceOrdinal, pointerRangeStart, pointerRangeSize}
	answers := [...]unsafe.Pointer{unsafe.Pointer(&o.memoryType), unsafe.Pointer(&o.device), unsafe.Pointer(&o.start), unsafe.Pointer(&o.size)}
	err := c.do(func() error {
		return cuPointerGetAttributes.call(uintptr(len(asked)), uintptr(unsafe.Pointer(&asked)), uintptr(unsafe.Pointer(&answers)), pointer)
	})
	if err != nil {
		return fmt.Errorf("%#x is not CUDA device memory: %w", pointer, err)
	}
	return o.check(pointer, bytes, c.index)
}

func (o origin) check(pointer uintptr, bytes int64, device int) error {
	switch room := int64(o.start + o.size - pointer); {
	case o.memoryType != deviceMemory:
		return fmt.Errorf("%#x is not CUDA device memory: it is the host's, or has been freed", pointer)
	case int(o.device) != device:
		return fmt.Errorf("%#x is memory of CUDA device %d, not of device %d", pointer, o.device, device)
	case bytes < 0 || bytes > room:
		return fmt.Errorf("the allocation at %#x has room for %d bytes, not %d", pointer, room, bytes)
	}
	return nil
}
