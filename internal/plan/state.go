package plan

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/latte/latte/internal/ir"
)

// Stateful is an Executable whose plan may have State buffers.
type Stateful interface {
	// NewStream allocates them, for one stream. They need not be cleared.
	NewStream() (Stream, error)
}

// States returns the State buffers, in an order that all the steps of one stream share.
func (p *Plan) States() (buffers []int) {
	for i, b := range p.Buffers {
		if b.Space == State {
			buffers = append(buffers, i)
		}
	}
	slices.SortFunc(buffers, func(a, b int) int { return cmp.Compare(p.Buffers[a].Name, p.Buffers[b].Name) })
	return buffers
}

// Stream is the memory of one stream, on its device, for one goroutine at a time. It serves every plan that has the same State buffers.
type Stream interface {
	// Bind has an instance's runs use it, until another is bound. It allocates nothing.
	Bind(Instance) error
	// Copy gives it the content of another of its kind, which has had so many positions.
	Copy(from Stream, positions int) error
	Close() error
}

// Filled yields the offset and the bytes of each stretch of a State buffer that so many positions have written.
func (b *Buffer) Filled(positions int) iter.Seq2[int64, int64] {
	return func(yield func(int64, int64) bool) {
		stride, filled := b.Bytes, b.Bytes
		if axis := ir.HistoryAxis(len(b.Shape)); strings.HasPrefix(b.Name, ir.HistoryPrefix) && b.Bytes > 0 {
			for _, n := range b.Shape[:axis] {
				stride /= int64(n)
			}
			filled = stride / int64(b.Shape[axis]) * int64(min(positions, b.Shape[axis]))
		}
		for offset := int64(0); offset < b.Bytes && filled > 0 && yield(offset, filled); offset += stride {
		}
	}
}
