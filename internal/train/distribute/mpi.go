package distribute

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// world is all the ranks of a job. Any goroutine may use it, but every rank
// must start the collective operations in the same order. Rank 0 is the root of those that have one.
// It calls whichever MPI library is installed, through a shim that the library's own compiler builds.
type world struct {
	Rank, Size int

	mu      sync.Mutex // MPI takes one call at a time
	pending map[*Request]bool
	posted  chan struct{}
	leave   func() error
	closed  bool
}

var (
	joined    atomic.Bool
	errClosed = errors.New("this process has left its MPI job")
)

// joinWorld starts MPI, which a process can do only once.
func joinWorld(ctx context.Context, launch Launch) (*world, error) {
	wrapper, err := loadShim(ctx)
	if err != nil {
		return nil, err
	}
	if joined.Swap(true) {
		return nil, errors.New("a process can join its MPI job only once")
	}
	var rank, size, serialized int32
	leave, err := startMPI(&rank, &size, &serialized)
	switch {
	case err != nil:
		return nil, err
	case int(size) != launch.Size:
		_ = leave()
		return nil, fmt.Errorf("the launcher started %d ranks, but the MPI library of %s sees %d: they come from different MPIs. "+
			"Use that library's own mpiexec, set MPICC to the launcher's mpicc, or give srun the right --mpi", launch.Size, wrapper, size)
	case serialized == 0:
		return nil, fmt.Errorf("the MPI library of %s was built without threads", wrapper)
	}
	w := &world{Rank: int(rank), Size: int(size), pending: map[*Request]bool{}, posted: make(chan struct{}, 1), leave: leave}
	go w.keepMoving()
	return w, nil
}

// startMPI initialises MPI on a thread that it keeps for leave, since the standard lets no other finalise it.
func startMPI(rank, size, serialized *int32) (leave func() error, _ error) {
	leaving, results := make(chan struct{}), make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := mpiError(initialize.Call(uintptr(unsafe.Pointer(rank)), uintptr(unsafe.Pointer(size)), uintptr(unsafe.Pointer(serialized))))
		if results <- err; err == nil {
			<-leaving
			results <- mpiError(finalize.Call())
		}
	}()
	return func() error {
		close(leaving)
		return <-results
	}, <-results
}

// tick is the time between calls that keep data moving while the rank computes.
const tick = 500 * time.Microsecond

// keepMoving calls the library now and then while any request is under way, since it
// moves data only while it is being called. Each call takes time from the rank's work.
func (w *world) keepMoving() {
	for range w.posted {
		time.Sleep(tick)
		for w.stillPending() {
			time.Sleep(tick)
		}
	}
}

// stillPending tests requests until it meets one that has not ended, and reports whether it did.
func (w *world) stillPending() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for r := range w.pending {
		if r.test(0); r.done == 0 {
			return true
		}
	}
	return false
}

// Close ends MPI. Every rank must call it.
func (w *world) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil
	}
	w.closed = true
	close(w.posted)
	return w.leave()
}

// Abort ends every process of the job, this one too.
func (w *world) Abort() {
	w.mu.Lock()
	defer w.mu.Unlock()
	abort.Call()
}
