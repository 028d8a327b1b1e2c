package executor

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/latte/latte/internal/plan"
)

type instance struct {
	owner     *executable
	mu        InstanceLock
	private   *region   // the arena, and each thread's locals and scratch
	addresses []address // of every buffer, which keeps the bound memory alive; nil once closed
	unbound   int       // inputs and outputs that have no address yet
	spared    int       // threads that runs do without
	call      call
}

func (e *executable) allocateInstance() (*instance, error) {
	p, r := e.plan, newRegion(e.options.Guard)
	arena, _ := r.reserve("the arena", p.ArenaBytes, 1)
	locals, localStride := r.reserve("a thread's local buffers", p.LocalBytes, e.options.Threads)
	scratch, scratchStride := r.reserve("a thread's scratch", p.ScratchBytes(), e.options.Threads)
	if err := r.allocate("the model's temporary values"); err != nil {
		return nil, err
	}
	in := &instance{owner: e, private: r, addresses: make([]address, len(p.Buffers))}
	in.mu.Owner = &e.mu
	for i, b := range p.Buffers {
		switch b.Space {
		case plan.Arena:
			in.addresses[i].base = r.at(arena + b.Offset)
		case plan.Local:
			in.addresses[i] = address{base: r.at(locals + b.Offset), stride: localStride}
		case plan.Input, plan.Output, plan.State:
			in.unbound++
		}
	}
	in.adoptShared()
	in.call = call{entry: e.code.Run, done: make(chan struct{}, 1), job: job{
		launches: unsafe.SliceData(e.launches), buffers: unsafe.SliceData(in.addresses),
		scratch: address{base: r.at(scratch), stride: scratchStride},
	}}
	return in, nil
}

func (in *instance) adoptShared() {
	for i, shared := range in.owner.addresses {
		if shared.base != nil {
			in.addresses[i] = shared
		}
	}
}

// CheckBinding returns an error unless memory can be bound to the plan's buffer.
func CheckBinding(p *plan.Plan, buffer int, memory []byte) error {
	if buffer < 0 || buffer >= len(p.Buffers) || !p.Buffers[buffer].Space.IsBound() {
		return fmt.Errorf("buffer %d is neither an input nor an output", buffer)
	}
	return checkFit(&p.Buffers[buffer], memory)
}

func (in *instance) Bind(buffer int, memory []byte) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.addresses == nil {
		return ErrClosed
	}
	if err := CheckBinding(in.owner.plan, buffer, memory); err != nil {
		return err
	}
	// The workers have this table in their caches: leave it alone if nothing changes.
	if slot, base := &in.addresses[buffer], pointerTo(memory); slot.base != base {
		if slot.base == nil {
			in.unbound--
		}
		slot.base = base
	}
	return nil
}

// LeaveCores has later runs use that many fewer threads, but at least one. It does not change their results.
func (in *instance) LeaveCores(count int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.spared = count
}

func (in *instance) Run(launches plan.Range) error { return in.run(launches, nil) }

func (in *instance) Profile(launches plan.Range, times []time.Duration) error {
	if len(times) < launches.End {
		return fmt.Errorf("cannot keep the times of %d launches in %d places", launches.End, len(times))
	}
	return in.run(launches, unsafe.SliceData(times))
}

func (in *instance) run(launches plan.Range, times *time.Duration) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.addresses == nil:
		return ErrClosed
	case !in.owner.ready:
		return errors.New("the model's parameters are not set up")
	}
	if err := CheckRange(in.owner.plan, launches); err != nil {
		return err
	}
	return in.execute(launches, times)
}

func (in *instance) execute(launches plan.Range, times *time.Duration) error {
	e := in.owner
	if launches.First == launches.End {
		return nil
	}
	if err := in.checkBound(launches); err != nil {
		return err
	}
	if launches.First == e.plan.Setup {
		in.private.poison()
	}
	in.call.first, in.call.end, in.call.times = int64(launches.First), int64(launches.End), times
	in.call.run(max(1, e.options.Threads-in.spared), e.code.OpenMP)
	return errors.Join(in.private.checkGuards(), e.shared.checkGuards())
}

func (in *instance) checkBound(launches plan.Range) error {
	if in.unbound == 0 {
		return nil
	}
	p := in.owner.plan
	for _, l := range p.Launches[launches.First:launches.End] {
		for _, arg := range l.Args {
			if in.addresses[arg].base == nil {
				return fmt.Errorf("no memory is bound to %q", p.Buffers[arg].Name)
			}
		}
	}
	return nil
}

func (in *instance) Close() error {
	in.owner.mu.Lock()
	defer in.owner.mu.Unlock()
	return in.release()
}

func (in *instance) release() error {
	delete(in.owner.instances, in)
	in.addresses, in.call = nil, call{}
	return in.private.free()
}
