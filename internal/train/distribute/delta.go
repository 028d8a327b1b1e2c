package distribute

import (
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/ir"
)

// Chunks are small enough to be traded soon, and few enough for each to have tags of its own.
const (
	chunkBytes = 256 << 10
	mostChunks = 1024
)

// chunksOf cuts a into chunks: at least the given number, if there may be that many.
func chunksOf(a array.Array, least int) []Span {
	chunks := make([]Span, min(max(len(a.Data)/chunkBytes, least), mostChunks))
	for c := range chunks {
		chunks[c] = Whole(a).Part(c, len(chunks))
	}
	return chunks
}

// rebase moves a worker's progress onto the owner's values p: d = w - last, and w = last = p + d.
func rebase(w, last, p, d array.Array) {
	if w.DType == ir.F64 {
		rebaseAs[float64](w, last, p, d)
	} else {
		rebaseAs[float32](w, last, p, d)
	}
}

func rebaseAs[T float32 | float64](weights, baseline, owners, delta array.Array) {
	w, last, p, d := array.View[T](weights), array.View[T](baseline), array.View[T](owners), array.View[T](delta)
	for i := range w {
		d[i] = w[i] - last[i]
		w[i] = p[i] + d[i]
		last[i] = w[i]
	}
}

// add is p += d.
func add(p, d array.Array) {
	if p.DType == ir.F64 {
		addAs(array.View[float64](p), array.View[float64](d))
	} else {
		addAs(array.View[float32](p), array.View[float32](d))
	}
}

func addAs[T float32 | float64](p, d []T) {
	for i := range p {
		p[i] += d[i]
	}
}

// Replica is a worker's own weights, which it trades with an owner's values in the same memory space.
type Replica struct {
	weights, last, delta array.Array
	chunks               []Span
}

// NewReplica takes the present weights as the baseline.
func NewReplica(weights array.Array) *Replica {
	r := &Replica{weights: weights, last: array.New(weights.DType, Whole(weights).Len()), chunks: chunksOf(weights, 1)}
	r.delta = array.New(weights.DType, r.chunks[0].Len()+1)
	copy(r.last.Data, weights.Data)
	return r
}

// Trade adds the worker's progress to the owner's values, and takes in that of the others, a chunk at a time.
func (r *Replica) Trade(owners array.Array) {
	for _, chunk := range r.chunks {
		r.trade(chunk, chunk.Of(owners))
	}
}

func (r *Replica) trade(chunk Span, p array.Array) {
	rebase(chunk.Of(r.weights), chunk.Of(r.last), p, r.delta)
	add(p, r.delta)
}
