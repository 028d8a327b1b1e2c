//go:build !darwin

package host

import "math"

// physicalMemory sets no bound here, where /proc/meminfo gives a better one.
func physicalMemory() int64 { return math.MaxInt64 }
