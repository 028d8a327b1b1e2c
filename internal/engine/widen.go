package engine

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/serve"
)

// This file picks the ranges to compile for from the calls that a model has met.
//
//	call           ranges
//	ids: 1 x 12    1 x 12                nothing has varied yet
//	ids: 1 x 40    1 x 1..512
//	ids: 8 x 20    1..64 x 1..512
//	ids: 1 x 700   1 x 1..4096
//
// An axis that is 0 or 1 in the call stays so, since other code suits it: a decoder's one new token is
// a product with a vector, and its first call has no past. Bounds are powers of two, so that a process
// which starts again mostly finds its kernels in the cache.

// The least bounds of a batch, and of the only other axis of an input that varies.
const (
	generousBatch  = 64
	generousLength = 512
)

// history is what a model has seen of each axis.
type history struct {
	first  map[axis]int
	varied map[axis]bool

	mu    sync.Mutex // Loads write the rest.
	reach map[axis]int
	// refused holds the ranges that did not compile, or did not fit in memory.
	refused map[string]bool
}

func newHistory() *history {
	return &history{first: map[axis]int{}, varied: map[axis]bool{}, reach: map[axis]int{}, refused: map[string]bool{}}
}

// note records the shapes of a call that the net accepts.
func (h *history) note(shapes map[string][]int) {
	for name, shape := range shapes {
		for d, n := range shape {
			a := axis{name, d}
			if _, met := h.first[a]; !met {
				h.first[a] = n
			}
			h.varied[a] = h.varied[a] || n != h.first[a]
		}
	}
}

// ranges returns some that contain a call. Those that were declared stay as they are, as far as they do.
// Unless they are to be generous, they leave little room.
func (h *history) ranges(inputs []frontend.Input, declared Ranges, call map[string][]int, generous bool) Ranges {
	h.mu.Lock()
	defer h.mu.Unlock()
	all, named := Ranges{}, map[string]serve.Range{}
	for _, in := range inputs {
		shape, given := call[in.Name]
		if !given {
			continue
		}
		lengths := 0 // that vary, besides the batch
		for d := range shape {
			if h.varied[axis{in.Name, d}] && (d > 0 || len(shape) == 1) {
				lengths++
			}
		}
		all[in.Name] = exactly(shape)
		for d, n := range shape {
			a, own := axis{in.Name, d}, declared[in.Name]
			switch r := &all[in.Name][d]; {
			case len(own) == len(shape) && own[d].Contains(n):
				*r = own[d]
			case n <= 1 || !h.varied[a] && own == nil:
			case n <= h.reach[a] && generous:
				*r = serve.Range{Least: 1, Most: h.reach[a]}
			case !generous:
				*r = serve.Range{Least: 1, Most: powerOfTwo(n)}
			case d == 0 && len(shape) > 1:
				*r = serve.Range{Least: 1, Most: max(generousBatch, powerOfTwo(2*n))}
			case lengths > 1:
				*r = serve.Range{Least: 1, Most: powerOfTwo(max(n+n/2, h.first[a]))}
			default:
				*r = serve.Range{Least: 1, Most: max(generousLength, powerOfTwo(n), min(powerOfTwo(4*n), 8*h.reach[a]), powerOfTwo(h.first[a]))}
			}
			if r, met := named[in.Axis(d)]; met && in.Axis(d) != "" && r.Contains(n) && varies(r) && varies(all[in.Name][d]) {
				all[in.Name][d] = r
			}
			named[in.Axis(d)] = all[in.Name][d]
		}
	}
	delete(named, "")
	for _, in := range inputs {
		if _, given := all[in.Name]; !given && slices.ContainsFunc(in.Axes, func(name string) bool { return varies(named[name]) }) {
			if ranges, settled := byNames(in, named, 1); settled {
				all[in.Name] = ranges
			}
		}
	}
	return all
}

// powerOfTwo returns the least that is not below n.
func powerOfTwo(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }

func (h *history) isRefused(r Ranges) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.refused[r.String()]
}

// compiled records how compiling for some ranges went.
func (h *history) compiled(r Ranges, succeeded bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !succeeded {
		h.refused[r.String()] = true
		return
	}
	for name, ranges := range r {
		for d, span := range ranges {
			if a := (axis{name, d}); varies(span) {
				h.reach[a] = max(h.reach[a], span.Most)
			}
		}
	}
}
