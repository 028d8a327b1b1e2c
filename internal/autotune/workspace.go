package autotune

import (
	"slices"

	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

// workspace is the memory that a worker's plans write. It lasts from one request
// to the next, since the first touch of a page takes longer than most kernels spend on it.
type workspace struct {
	memory *host.Memory
	// arena is shared by all plans, if the device works in the host's memory. Their results are cut from free.
	arena, free []byte
	onHost      bool
	own         map[string][]byte // for the outputs that are to outlast the request
}

// headroom saves a workspace from starting afresh for a slightly larger request. It costs nothing until it is touched.
const headroom = 256 << 20

// reserve makes room for the plans to be loaded at once, in place of any before.
func (w *workspace) reserve(plans ...*plan.Plan) (err error) {
	var arena, results int64
	for _, p := range plans {
		if w.onHost {
			arena = max(arena, aligned(p.ArenaBytes))
		}
		for _, n := range resultsOf(p) {
			if b := p.Buffers[n]; w.own[b.Name] == nil {
				results += aligned(b.Bytes)
			}
		}
	}
	if w.memory == nil || int64(len(w.memory.Bytes)) < arena+results {
		if err := w.memory.Free(); err != nil {
			return err
		}
		if w.memory, err = host.Allocate("trials", arena+results+headroom); err != nil {
			return err
		}
		poison(w.memory.Bytes[:arena])
	}
	w.arena, w.free = w.memory.Bytes[:arena], w.memory.Bytes[arena:]
	return nil
}

// take returns the memory for a result.
func (w *workspace) take(b *plan.Buffer) (memory []byte) {
	if memory = w.own[b.Name]; memory == nil {
		memory, w.free = w.free[:b.Bytes], w.free[aligned(b.Bytes):]
	}
	return memory
}

// lend returns the plan with the temporaries of its step as inputs, so that they can be bound to the shared arena, and lists those.
func (w *workspace) lend(p *plan.Plan) (_ *plan.Plan, lent []int) {
	if !w.onHost {
		return p, nil
	}
	q, inSetup := *p, map[int]bool{}
	for _, l := range p.Launches[:p.Setup] {
		for _, arg := range l.Args {
			inSetup[arg] = true
		}
	}
	q.Buffers, q.ArenaBytes = slices.Clone(p.Buffers), 0
	for n, b := range p.Buffers {
		if b.Space == plan.Arena && inSetup[n] {
			q.ArenaBytes = max(q.ArenaBytes, b.Offset+b.Bytes)
		} else if b.Space == plan.Arena {
			q.Buffers[n].Space, lent = plan.Input, append(lent, n)
		}
	}
	return &q, lent
}

// resultsOf lists a plan's outputs, and the parameters that it updates.
func resultsOf(p *plan.Plan) (buffers []int) {
	updated := make([]bool, len(p.Buffers))
	for _, l := range p.Launches {
		for _, arg := range l.Args[:l.Writes] {
			updated[arg] = true
		}
	}
	for n, b := range p.Buffers {
		if b.Space == plan.Output || b.Space == plan.Param && updated[n] {
			buffers = append(buffers, n)
		}
	}
	return buffers
}

// poison fills memory with what is NaN in every type of float.
func poison(memory []byte) {
	const longestCopy = 64 << 10 // Its source stays in cache.
	for filled := copy(memory, []byte{0xff}); filled < len(memory); {
		filled += copy(memory[filled:], memory[:min(filled, longestCopy)])
	}
}

func aligned(bytes int64) int64 { return (bytes + plan.Align - 1) / plan.Align * plan.Align }
