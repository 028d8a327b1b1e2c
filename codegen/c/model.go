package c

import "slices"

// The model of a core that ranks schedules, beside the registers and caches of
// host.CPU. Times are in cycles. It need only put good schedules near the top.
const (
	vectorPipes  = 2.0 // fused multiply-adds in a cycle, since Haswell and Zen 2; also loads
	addLatency   = 4.0 // of a fused multiply-add on those cores
	sumsInFlight = 8   // vectorPipes * addLatency: so many independent sums keep the pipes full
	// maxNestVectors is the widest tile of a loop nest, whose loads bound it before its sums do.
	maxNestVectors = 4

	divisionCycles = 4.0  // for each vector; also a square root
	functionCycles = 10.0 // a polynomial of some twenty operations, such as exp
	clippingCycles = 2.0  // testing whether a vector crosses the edge of its tensor

	// What one core sustains while it also computes, which is well below the caches' peaks.
	l2BytesPerCycle      = 24.0
	farBytesPerCycle     = 12.0 // from L3
	foreignBytesPerCycle = 8.0  // from another core's cache
	memoryBytesPerCycle  = 5.0

	tileOverhead   = 25.0                 // filling and draining the pipes, and the loop's mispredicted exit
	sumsInTile     = 10                   // vectors, which share that overhead in a usual tile
	stridedElement = 1.5                  // moving one element of a vector by itself
	stridedStore   = 1.5 * stridedElement // threads may end up sharing its cache lines
	streamedVector = 3.0                  // copying a vector that is in no near cache
	missCycles     = 30.0                 // a load that no prefetcher foresaw, overlapped with a few others

	// For each vector that one of Winograd's transforms makes or takes apart. Those of filters have strided loads.
	imageTransformCycles  = 5.0
	filterTransformCycles = 14.0

	floatBytes       = 4
	lineBytes        = 64
	pageBytes        = 4096
	maxInPlaceStride = 512 // in bytes: the longest that prefetchers follow

	barrierCycles  = 4000 // of a launch on many threads, with the wait for the slowest
	minTaskCycles  = 3000 // the least work that is worth handing to another thread
	tasksPerThread = 4    // so that a slow thread's last task can be taken by another
	straggling     = 0.05 // of a task: one thread is always slower, and the others wait for it

	hopeless = 4 // times the best estimate: such an option is not worth the tuner's time
)

// How many options of each decision the tuner is offered.
const (
	maxTilings   = 24
	maxBlockings = 12
	maxPipelines = 6
)

// keepBest inserts a candidate among the best so far, cheapest first, and keeps at most limit.
func keepBest[T any](best []T, candidate T, limit int, cycles func(T) float64) []T {
	at := len(best)
	for at > 0 && cycles(candidate) < cycles(best[at-1]) {
		at--
	}
	if at == limit {
		return best
	}
	best = slices.Insert(best, at, candidate)
	return best[:min(len(best), limit)]
}
