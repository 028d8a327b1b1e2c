package gpu

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/plan"
)

// Instance is what a Device's executables make.
type Instance interface {
	plan.Remote
	// BindBuffer is Bind for a value that may be on the device already.
	BindBuffer(buffer int, value *Buffer) error
}

type instance struct {
	owner              *executable
	mu                 executor.InstanceLock
	queue, side        Queue // the second copies ahead
	arena, locals      space
	ports              []*port // by buffer; nil once closed
	arguments, results packet
	passes             map[passKey]*pass
	held               bool
	stream             *stream // that is bound, if any
}

func (e *executable) newInstance() (*instance, error) {
	in := &instance{owner: e, ports: make([]*port, len(e.plan.Buffers)), passes: map[passKey]*pass{}}
	in.mu.Owner = &e.mu
	for i := range e.plan.Buffers {
		if b := &e.plan.Buffers[i]; b.Space <= plan.Output {
			in.ports[i] = &port{Buffer: b}
		}
	}
	if err := in.allocate(); err != nil {
		return nil, errors.Join(err, in.release())
	}
	e.instances[in] = true
	return in, nil
}

func (in *instance) allocate() (err error) {
	d, p := in.owner.device, in.owner.plan
	if in.queue, err = d.driver.NewQueue(); err != nil {
		return err
	}
	if in.arena, err = d.newSpace(p, plan.Arena, "the arena"); err != nil {
		return err
	}
	if in.locals, err = d.newSpace(p, plan.Local, "the local buffers"); err != nil {
		return err
	}
	return in.openPorts(p.Step())
}

func (in *instance) Bind(buffer int, memory []byte) error {
	if err := executor.CheckBinding(in.owner.plan, buffer, memory); err != nil {
		return err
	}
	return in.bind(buffer, memory, nil)
}

func (in *instance) BindBuffer(buffer int, value *Buffer) error {
	p := in.owner.plan
	if buffer < 0 || buffer >= len(p.Buffers) || p.Buffers[buffer].Space > plan.Output {
		return executor.CheckBinding(p, buffer, nil)
	}
	b := &p.Buffers[buffer]
	fits := func(length, extent int) bool { return length == extent || b.Limited && length < extent }
	switch {
	case value.spec.DType != b.DType || !slices.EqualFunc(value.spec.Shape, b.Shape, fits):
		return fmt.Errorf("%q is %v %v, but its buffer is %v %v", b.Name, b.DType, b.Shape, value.spec.DType, value.spec.Shape)
	case value.device.driver != in.owner.device.driver:
		return fmt.Errorf("the buffer for %q belongs to another device", b.Name)
	}
	return in.bind(buffer, nil, value)
}

func (in *instance) bind(buffer int, memory []byte, value *Buffer) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.ports == nil {
		return executor.ErrClosed
	}
	p := in.ports[buffer]
	if p == nil {
		return errors.New("the state of a stream stays on the device")
	}
	p.bound, p.host, p.buffer, p.sent = true, memory, value, false
	return nil
}

func (in *instance) Hold(held bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.held = held
}

func (in *instance) Run(launches plan.Range) error { return in.run(launches, nil, nil) }

func (in *instance) RunAhead(launches plan.Range, next func() [][]byte) error {
	return in.run(launches, nil, next)
}

func (in *instance) Profile(launches plan.Range, times []time.Duration) error {
	if len(times) < launches.End {
		return fmt.Errorf("cannot keep the times of %d launches in %d places", launches.End, len(times))
	}
	return in.run(launches, times, nil)
}

func (in *instance) run(launches plan.Range, times []time.Duration, next func() [][]byte) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.ports == nil:
		return executor.ErrClosed
	case !in.owner.ready:
		return errors.New("the model's parameters are not set up")
	}
	return in.execute(launches, times, next)
}

func (in *instance) execute(launches plan.Range, times []time.Duration, next func() [][]byte) error {
	pass, err := in.pass(passKey{launches, times != nil, in.stream})
	if err != nil {
		return err
	}
	if err := pass.checkBound(); err != nil {
		return err
	}
	if launches.First == in.owner.plan.Setup {
		err = in.beginStep()
	}
	if err == nil {
		err = in.start(pass, next)
	}
	if err != nil {
		return errors.Join(err, in.queue.Wait())
	}
	if err = in.receive(pass.outputs); err == nil && times != nil {
		err = pass.recording.AddTimes(times)
	}
	if err == nil && in.owner.device.options.Guard {
		err = in.checkGuards()
	}
	return err
}

// beginStep has the inputs copied anew, unless they are held.
func (in *instance) beginStep() error {
	for _, p := range in.ports {
		if p != nil && !in.held {
			p.sent = false
		}
	}
	if in.owner.device.options.Guard {
		return in.poison()
	}
	return nil
}

// start queues a pass, and does the host's part of it while the device works.
func (in *instance) start(pass *pass, next func() [][]byte) error {
	if err := in.send(pass.inputs); err != nil {
		return err
	}
	if next != nil && pass.large {
		// The staging and the spare memory are about to be filled again.
		if err := in.queue.Wait(); err != nil {
			return err
		}
	}
	if err := pass.recording.Start(); err != nil {
		return err
	}
	for _, param := range pass.updated {
		if _, err := param.Device(Write); err != nil {
			return err
		}
	}
	if next == nil {
		return nil
	}
	return in.sendAhead(next())
}

func (in *instance) poison() (err error) {
	for _, b := range in.arena.blocks {
		err = errors.Join(err, b.poison(in.queue))
	}
	for _, p := range in.ports {
		if p != nil && p.Space == plan.Output {
			err = errors.Join(err, p.memory.poison(in.queue))
		}
	}
	return err
}

func (in *instance) checkGuards() (err error) {
	spaces := []space{in.arena, in.locals, in.owner.derived}
	if in.stream != nil {
		spaces = append(spaces, space{blocks: in.stream.blocks})
	}
	for _, s := range spaces {
		for _, b := range s.blocks {
			err = errors.Join(err, b.checkGuards(in.queue))
		}
	}
	for i, p := range in.ports {
		if p != nil {
			err = errors.Join(err, p.memory.checkGuards(in.queue))
		} else if value := in.owner.values[i]; value != nil {
			err = errors.Join(err, value.memory.checkGuards(in.queue))
		}
	}
	return err
}

func (in *instance) Close() error {
	in.owner.mu.Lock()
	defer in.owner.mu.Unlock()
	return in.release()
}

func (in *instance) release() (err error) {
	if in.ports == nil {
		return nil
	}
	delete(in.owner.instances, in)
	for _, pass := range in.passes {
		err = errors.Join(err, pass.recording.Close())
	}
	for _, q := range []Queue{in.queue, in.side} {
		if q != nil {
			err = errors.Join(err, q.Close())
		}
	}
	for _, p := range in.ports {
		if p != nil {
			err = errors.Join(err, p.free())
		}
	}
	in.ports, in.passes = nil, nil
	return errors.Join(err, in.arena.free(), in.locals.free(), in.arguments.free(), in.results.free())
}
