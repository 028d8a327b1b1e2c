package executor

import (
	"runtime"
	"structs"
	"sync"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

// launch, address and job mirror the structures of templates/pool/pool.c.
type (
	launch struct {
		_        structs.HostLayout
		kernel   uintptr
		args     *int32
		argCount int64
		Pacing
	}
	address struct {
		_      structs.HostLayout
		base   unsafe.Pointer
		stride int64
	}
	job struct {
		_                            structs.HostLayout
		launches                     *launch
		buffers                      *address
		scratch                      address
		first, end, threads, crowded int64
		times                        *time.Duration
	}
)

// Pacing is how the pool repeats and divides a launch: the numbers that end a struct latte_launch.
type Pacing struct {
	_                                                structs.HostLayout
	Tasks, Pieces                                    int64
	LoopLength, LoopCount, LoopReverse, LoopParallel int64
}

// maxTasks keeps the pool's arithmetic on tasks within 64 bits.
const maxTasks = 1 << 48

// Pace returns the Pacing of each launch of a verified plan.
func Pace(p *plan.Plan) []Pacing {
	paces := make([]Pacing, len(p.Launches))
	for i, l := range p.Launches {
		k := &p.Kernels[l.Kernel]
		paces[i] = Pacing{Tasks: int64(k.Tasks), Pieces: pieces(k)}
	}
	for _, loop := range p.Loops {
		if loop.End > loop.First {
			pace := &paces[loop.First]
			pace.LoopLength, pace.LoopCount = int64(loop.End-loop.First), int64(loop.Count)
			if loop.Limit != nil {
				pace.LoopCount = ^int64(*loop.Limit)
			}
			pace.LoopReverse, pace.LoopParallel = flag(loop.Reverse), flag(loop.Parallel)
		}
	}
	return paces
}

// pieces cuts a kernel's work into calls of some 10 µs: stealing less than
// that gains nothing over the cache misses that it causes.
func pieces(k *plan.Kernel) int64 {
	const flopsPerPiece, bytesPerPiece = 500_000, 200_000
	if k.FLOPs == 0 && k.Traffic == 0 {
		return int64(k.Tasks)
	}
	return k.FLOPs/flopsPerPiece + k.Traffic/bytesPerPiece
}

func flag(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func launchTable(p *plan.Plan, kernels []uintptr) []launch {
	table := make([]launch, len(p.Launches))
	for i, pace := range Pace(p) {
		l := p.Launches[i]
		args := make([]int32, len(l.Args))
		for j, arg := range l.Args {
			args[j] = int32(arg)
		}
		table[i] = launch{kernel: kernels[l.Kernel], args: unsafe.SliceData(args), argCount: int64(len(args)), Pacing: pace}
	}
	return table
}

// call is one instance's way into C. It lives on the heap, where nothing moves.
type call struct {
	job
	entry uintptr
	args  [1]uintptr
	done  chan struct{} // hears from the home thread
}

func (c *call) enter() {
	c.args[0] = uintptr(unsafe.Pointer(&c.job))
	purego.SyscallN(c.entry, c.args[:]...)
}

// callers has a slot for each goroutine that may be inside C. Each holds an OS
// thread there, so the others wait in Go, where waiting is cheap.
var callers = sync.OnceValue(func() chan struct{} { return make(chan struct{}, host.Cores()) })

func (c *call) run(threads int, fromHome bool) {
	slots := callers()
	slots <- struct{}{}
	if others := len(slots) - 1; others > 0 {
		threads = min(threads, cap(slots)-others)
	}
	c.threads, c.crowded = int64(threads), flag(threads > cap(slots))
	if fromHome && threads > 1 {
		home() <- c
		<-c.done
	} else {
		c.enter()
	}
	<-slots
}

// home makes calls from one OS thread. OpenMP keeps a team for each thread
// that calls it, and goroutines wander over many.
var home = sync.OnceValue(func() chan<- *call {
	calls := make(chan *call)
	go func() {
		runtime.LockOSThread()
		for c := range calls {
			c.enter()
			c.done <- struct{}{}
		}
	}()
	return calls
})
