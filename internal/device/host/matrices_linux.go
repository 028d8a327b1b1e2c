package host

import (
	"runtime"
	"sync"
	"syscall"
)

// mayUseMatrices asks Linux for AMX's registers, for all threads of the process. Without that their first use is a SIGILL.
var mayUseMatrices = sync.OnceValue(func() bool {
	const archPrctl, requestPermission, tileData = 158, 0x1023, 18
	if runtime.GOARCH != "amd64" {
		return false
	}
	_, _, failure := syscall.RawSyscall(archPrctl, requestPermission, tileData, 0)
	return failure == 0
})
