package gpu

// This file has what the cost models know of a multiprocessor. Times are in its cycles, as measured on an H100.

const (
	// warp is how many threads run in step. On other devices than CUDA's it is only a good size.
	warp = 32
	// lanes is how many threads' instructions start in a cycle: one warp's in each of four schedulers.
	lanes = 4 * warp
	// residentThreads is how many threads fit at once with the 40 registers of a usual nest, and residentGroups the most groups.
	residentThreads, residentGroups = 1536, 32
	registerFile                    = 1 << 16
	maxRegisters                    = 255 // of a thread
	// portableSharedBytes is what a group may take without leaving the L1 cache short, and on OpenCL at all.
	portableSharedBytes = 48 << 10

	// Memory is read in sectors, and cached in lines of four.
	sectorBytes, cacheLineBytes = 32, 128
	// cacheShareBytes is about what the L2 cache holds for each multiprocessor.
	cacheShareBytes = 256 << 10
	// busyBytes is what a multiprocessor gets in a cycle while all read from memory, and aloneBytes the most that it can take.
	busyBytes, aloneBytes = 14.0, 50.0
	// cachedBytes is busyBytes for a nest, whose operands the launch before has usually left in the L2 cache.
	cachedBytes = 2 * busyBytes

	// launchCycles is the time from the end of a launch to the first instruction of one that depends on it.
	launchCycles  = 1400.0
	memoryLatency = 550.0
	// groupLatency is what even an empty tile waits for: its first operands, its epilogue's, and its stores.
	groupLatency = 3 * memoryLatency
)

// overlap returns the time of activities that run at once, if some share of all but the longest is not hidden by it.
func overlap(exposed float64, times ...float64) float64 {
	longest, total := 0.0, 0.0
	for _, time := range times {
		longest, total = max(longest, time), total+time
	}
	return longest + exposed*(total-longest)
}

// passCycles estimates a launch that does nothing but move so many bytes.
func passCycles(bytes float64, processors int) float64 {
	return launchCycles + 2*memoryLatency + bytes/(float64(processors)*busyBytes)
}
