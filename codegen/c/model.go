package c

import "slices"

// The model of a core that ranks schedules, beside the registers and caches of
// target.CPU. Times are in cycles. It need only put good schedules near the top.
const (
	vectorPipes = 2.0 // fused multiply-adds in a cycle; also loads
	addLatency  = 4.0

	l2BytesPerCycle      = 24.0
	farBytesPerCycle     = 12.0 // from L3
	foreignBytesPerCycle = 8.0  // from another core's cache
	memoryBytesPerCycle  = 5.0

	tileOverhead   = 25.0
	stridedElement = 1.5  // moving one element of a vector by itself
	streamedVector = 3.0  // copying a vector that is in no near cache
	missCycles     = 30.0 // a load that no prefetcher foresaw, overlapped with a few others
	// For each vector that one of Winograd's transforms makes or takes apart.
	imageTransformCycles  = 5.0
	filterTransformCycles = 14.0

	pageBytes        = 4096
	maxInPlaceStride = 512 // in bytes: the longest that prefetchers follow

	barrierCycles  = 4000 // of a launch on many threads, with the wait for the slowest
	minTaskCycles  = 3000 // the least work that is worth handing to another thread
	tasksPerThread = 4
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
