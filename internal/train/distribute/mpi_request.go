package distribute

import (
	"cmp"
	"time"
	"unsafe"

	"github.com/latte/latte/internal/device/host"
)

// Request is an operation under way, whose memory must be left alone until it is done.
// A failure to start it shows when it is waited for. A nil request is done.
type Request struct {
	world  *world
	handle uint64
	done   int32
	err    error
	memory any // which the garbage collector must not take meanwhile
}

// start calls a function of the shim with a new request and the arguments, which point into memory.
func (w *world) start(f *host.Function, memory any, args ...uintptr) *Request {
	r := &Request{world: w, memory: memory}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return failed(errClosed)
	}
	if err := mpiError(f.Call(append([]uintptr{uintptr(unsafe.Pointer(&r.handle))}, args...)...)); err != nil {
		return failed(err)
	}
	w.pending[r] = true
	select {
	case w.posted <- struct{}{}:
	default:
	}
	return r
}

func failed(err error) *Request { return &Request{done: 1, err: err} }

// Done reports, without waiting, whether the operation has ended, and how.
func (r *Request) Done() (bool, error) { return r.poll(0) }

func (r *Request) poll(yield uintptr) (bool, error) {
	if r == nil {
		return true, nil
	}
	if r.world != nil {
		r.world.mu.Lock()
		defer r.world.mu.Unlock()
	}
	if r.done == 0 {
		r.test(yield)
	}
	return r.done != 0, r.err
}

// test asks the library about a pending request, which also lets it move data. The caller holds the world's lock.
func (r *Request) test(yield uintptr) {
	w := r.world
	if r.err = errClosed; !w.closed {
		r.err = mpiError(test.Quick(uintptr(unsafe.Pointer(&r.handle)), uintptr(unsafe.Pointer(&r.done)), yield))
	}
	if r.err != nil {
		r.done = 1
	}
	if r.done != 0 {
		delete(w.pending, r)
	}
}

// A wait polls without pause at first. After that it naps for a fraction of
// its age, so that ranks that wait for one that compiles leave it their cores.
const (
	eagerWait   = 20 * time.Millisecond
	napFraction = 200
	longestNap  = 2 * time.Millisecond
)

// Wait returns once the operation has ended.
func (r *Request) Wait() error {
	_, err := r.WaitFor(1<<63 - 1)
	return err
}

// WaitFor is Wait with a limit. It reports whether the operation has ended.
func (r *Request) WaitFor(limit time.Duration) (bool, error) {
	for start := time.Now(); ; {
		done, err := r.poll(1)
		waited := time.Since(start)
		if done || waited > limit {
			return done, err
		}
		if waited > eagerWait {
			time.Sleep(min(waited/napFraction, longestNap))
		}
	}
}

// WaitAll waits for every request, and returns the first failure.
func WaitAll(requests ...*Request) (err error) {
	for _, r := range requests {
		err = cmp.Or(err, r.Wait())
	}
	return err
}
