package distribute

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/host"
)

// The arrays here hold float32, float64 or, where nothing is summed, bytes. Their shapes do not matter.

func count(a array.Array) int { return len(a.Data) / a.DType.Size() }

func tooLong(a array.Array) *Request {
	return failed(fmt.Errorf("MPI takes at most %d elements at once, not %d", math.MaxInt32, count(a)))
}

// over starts a function that takes an array, its length and its width, and then more.
func (w *world) over(f *host.Function, a array.Array, more ...uintptr) *Request {
	if count(a) > math.MaxInt32 {
		return tooLong(a)
	}
	return w.start(f, a, append([]uintptr{host.Address(a.Data), uintptr(count(a)), uintptr(a.DType.Size())}, more...)...)
}

// AllReduce replaces a by the sum of all ranks' arrays.
func (w *world) AllReduce(a array.Array) *Request { return w.over(mpiAllReduce, a) }

// Reduce is AllReduce for the root alone.
func (w *world) Reduce(a array.Array) *Request { return w.over(mpiReduce, a) }

// Send sends a to one rank. Messages with one tag arrive in order. A tag is below 32768.
func (w *world) Send(a array.Array, to, tag int) *Request {
	return w.over(send, a, uintptr(to), uintptr(tag))
}

// Receive fills a with what a rank sends under the tag.
func (w *world) Receive(a array.Array, from, tag int) *Request {
	return w.over(receive, a, uintptr(from), uintptr(tag))
}

// pieces describes the ranks' consecutive pieces of an array.
type pieces struct{ counts, starts []int32 }

func piecesOf(counts []int) (p pieces) {
	var start int32
	for _, n := range counts {
		p.counts, p.starts, start = append(p.counts, int32(n)), append(p.starts, start), start+int32(n)
	}
	return p
}

func address(values []int32) uintptr { return uintptr(unsafe.Pointer(&values[0])) }

// ReduceScatter sums a over the ranks, cuts the sum into pieces of the given lengths, and puts this rank's in own.
func (w *world) ReduceScatter(a, own array.Array, counts []int) *Request {
	if count(a) > math.MaxInt32 {
		return tooLong(a)
	}
	p := piecesOf(counts)
	return w.start(reduceScatter, []any{a, own, p}, host.Address(a.Data), host.Address(own.Data), address(p.counts), uintptr(a.DType.Size()))
}

// AllGather cuts a into pieces of the given lengths, and fills each from its rank.
func (w *world) AllGather(a array.Array, counts []int) *Request {
	if count(a) > math.MaxInt32 {
		return tooLong(a)
	}
	p := piecesOf(counts)
	return w.start(allGather, []any{a, p}, host.Address(a.Data), address(p.counts), address(p.starts), uintptr(a.DType.Size()))
}

// Broadcast fills data from the root's, and waits.
func (w *world) Broadcast(data []byte) error {
	const most = 1 << 30
	for ; len(data) > 0; data = data[min(most, len(data)):] {
		if err := w.start(mpiBroadcast, data, host.Address(data), uintptr(min(most, len(data)))).Wait(); err != nil {
			return err
		}
	}
	return nil
}

// Farewell is done once every rank has called it. It alone may come out of order with the other operations.
func (w *world) Farewell() *Request { return w.start(farewell, nil) }
