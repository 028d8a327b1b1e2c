package c

import "slices"

// The model of a core that ranks schedules, beside the registers and caches of
// host.CPU. Times are in cycles. It need only put good schedules near the top.
const (
	vectorPipes  = 2.0 // fused multiply-adds in a cycle, since Haswell and Zen 2; also loads
	addLatency   = 4.0 // of a fused multiply-add on those cores
	issueWidth   = 4.0 // instructions of any kind in a cycle
	sumsInFlight = 8   // vectorPipes * addLatency: so many independent sums keep the pipes full
	// maxNestVectors is the widest tile of a loop nest, whose loads bound it before its sums do.
	maxNestVectors = 4
	sumsInTile     = 10 // vectors, which share TileOverhead in a usual tile

	// transposedElement is for a copy that is transposed in registers, and goes through L2 on its way.
	transposedElement = 0.8

	floatBytes       = 4
	lineBytes        = 64
	pageBytes        = 4096
	maxInPlaceStride = 512       // in bytes: the longest that prefetchers follow
	prefetchedBytes  = pageBytes // ahead of a kernel that reads memory once: about what arrives during a walk of the page tables

	minTaskCycles  = 3000 // the least work that is worth handing to another thread
	tasksPerThread = 4    // so that a slow thread's last task can be taken by another

	hopeless = 4 // times the best estimate: such an option is not worth the tuner's time
)

// Costs holds the constants of the model that measurements can correct, in cycles or as shares.
type Costs struct {
	DivisionCycles float64 // for each vector; also a square root
	FunctionCycles float64 // a polynomial of some twenty operations, such as exp
	ClippingCycles float64 // testing whether a vector crosses the edge of its tensor

	// What one core sustains while it also computes, which is well below the caches' peaks.
	L2BytesPerCycle      float64
	FarBytesPerCycle     float64 // from L3
	ForeignBytesPerCycle float64 // from another core's cache
	MemoryBytesPerCycle  float64

	TileOverhead   float64 // filling and draining the pipes, and the loop's mispredicted exit
	StridedElement float64 // moving one element of a vector by itself
	StridedStore   float64 // more, since threads may end up sharing its cache lines
	StreamedVector float64 // copying a vector that is in no near cache
	MissCycles     float64 // a load that no prefetcher foresaw, overlapped with a few others

	// For each vector that one of Winograd's transforms makes or takes apart. Those of filters have strided loads.
	ImageTransformCycles  float64
	FilterTransformCycles float64

	BarrierCycles    float64 // of a launch on many threads, with the wait for the slowest
	Straggling       float64 // of a task: one thread is always slower, and the others wait for it
	TaskOverhead     float64 // finding a task's panels, and its first misses
	SmallTaskPenalty float64 // on one thread, tasks much below minTaskCycles only repeat their overhead

	BlockShare    float64 // of L2, that a block of the right operand keeps beside the rows and results that stream past
	UnhiddenShare float64 // of a fetch, that prefetching cannot hide: a task's first block
	PrefetchShare float64 // of the arithmetic, that prefetch instructions take from it
	CachedSpeedup float64 // of a left operand that stays in L2 from one block to the next
	PackedElement float64 // a load and a store, most of them in vectors
	L1MissCycles  float64 // what the next terms' arithmetic does not hide of a load from L2
}

// DefaultCosts returns the costs that Backend goes by.
func DefaultCosts() Costs {
	return Costs{
		DivisionCycles: 4, FunctionCycles: 10, ClippingCycles: 2,
		L2BytesPerCycle: 24, FarBytesPerCycle: 12, ForeignBytesPerCycle: 8, MemoryBytesPerCycle: 5,
		TileOverhead: 25, StridedElement: 1.5, StridedStore: 2.25, StreamedVector: 3, MissCycles: 30,
		ImageTransformCycles: 5, FilterTransformCycles: 14,
		BarrierCycles: 4000, Straggling: 0.05, TaskOverhead: 100, SmallTaskPenalty: 0.5,
		BlockShare: 0.4, UnhiddenShare: 0.2, PrefetchShare: 0.02, CachedSpeedup: 8, PackedElement: 0.6, L1MissCycles: 0.75,
	}
}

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
