package executor

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

const (
	guardBytes = 4096
	// poison in every byte is NaN in every floating-point type.
	poison = 0xff
)

// region is one allocation cut into parts, with guard bands between them if asked.
type region struct {
	guard  int64
	size   int64
	parts  []part
	memory *host.Memory
}

type part struct {
	name         string
	offset, size int64
}

func newRegion(guarded bool) *region { return &region{guard: flag(guarded) * guardBytes} }

// reserve adds copies of a part, and returns the offset of the first and the stride between them.
func (r *region) reserve(name string, size int64, copies int) (offset, stride int64) {
	// Twice the alignment, so that no two threads' copies share a pair of cache lines.
	const align = 2 * plan.Align
	offset, stride = r.size+r.guard, r.guard+(size+align-1)/align*align
	for range copies {
		r.parts = append(r.parts, part{name, r.size + r.guard, size})
		r.size += stride
	}
	return offset, stride
}

func (r *region) allocate(what string) (err error) {
	// The extra byte gives an empty last part an address.
	if r.memory, err = host.Allocate(what, r.size+r.guard+1); err == nil {
		r.poison()
	}
	return err
}

func (r *region) at(offset int64) unsafe.Pointer { return unsafe.Pointer(&r.memory.Bytes[offset]) }

// poison fills a guarded region with NaN.
func (r *region) poison() {
	if r.guard == 0 {
		return
	}
	all := r.memory.Bytes
	all[0] = poison
	for n := 1; n < len(all); n *= 2 {
		copy(all[n:], all[:n])
	}
}

// checkGuards returns an error if a kernel has written outside the parts of a guarded region.
func (r *region) checkGuards() error {
	if r.guard == 0 {
		return nil
	}
	written := func(b byte) bool { return b != poison }
	for _, p := range r.parts {
		if slices.ContainsFunc(r.memory.Bytes[p.offset+p.size:][:r.guard/2], written) {
			return fmt.Errorf("a kernel wrote past the end of %s", p.name)
		}
		if slices.ContainsFunc(r.memory.Bytes[p.offset-r.guard/2:p.offset], written) {
			return fmt.Errorf("a kernel wrote before the start of %s", p.name)
		}
	}
	return nil
}

func (r *region) free() error {
	if r == nil {
		return nil
	}
	return r.memory.Free()
}
