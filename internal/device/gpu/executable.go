package gpu

import (
	"errors"
	"sync"

	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/plan"
)

// Executable is what a Device loads.
type Executable interface {
	plan.Executable
	// Param returns a parameter as Setup has placed it, or nil if the step does not
	// take it. Between runs the caller may change it, but must leave it on the device.
	Param(name string) *Buffer
}

type executable struct {
	device    *Device
	plan      *plan.Plan
	functions []Function
	states    []int // the plan's

	// mu is held for reading by runs, and for writing by whatever changes the fields below.
	mu        sync.RWMutex
	values    []*Buffer      // of the Param and Constant buffers that are on the device
	params    map[string]int // their indices
	derived   space
	loans     executor.Loans[Address]
	instances map[*instance]bool
	ready     bool // Setup has succeeded
	closed    bool
}

func newExecutable(d *Device, p *plan.Plan) *executable {
	e := &executable{device: d, plan: p, values: make([]*Buffer, len(p.Buffers)), params: map[string]int{}, instances: map[*instance]bool{}}
	e.loans.Rest, e.states = p, p.States()
	for i, b := range p.Buffers {
		if b.Space == plan.Param {
			e.params[b.Name] = i
		}
	}
	return e
}

func (e *executable) Param(name string) *Buffer {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if index, found := e.params[name]; found {
		return e.values[index]
	}
	return nil
}

// Setup copies at once, since the caller may drop memory that only the setup launches read.
// What the step reads keeps its address, so recordings stay good.
func (e *executable) Setup(params map[string][]byte) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return executor.ErrClosed
	}
	if err := executor.CheckParams(e.plan, params); err != nil {
		return err
	}
	e.ready = false
	for i, access := range accesses(e.loans.Rest, plan.Range{End: len(e.plan.Launches)}) {
		if b := &e.plan.Buffers[i]; access != 0 && (b.Space == plan.Param || b.Space == plan.Constant) {
			if err := e.upload(i, params); err != nil {
				return err
			}
		}
	}
	err := e.derive()
	for i, access := range accesses(e.plan, e.plan.Step()) {
		if access == 0 && e.values[i] != nil {
			err, e.values[i] = errors.Join(err, e.values[i].Close()), nil
		}
	}
	if e.ready = err == nil; e.ready {
		e.loans.Offer(func(buffer int) Address { return e.derived.addresses[buffer] })
	}
	return err
}

func (e *executable) Adopt(others []plan.Adopter) *plan.Plan {
	var lenders []*executor.Loans[Address]
	for _, other := range others {
		if other, alike := other.(*executable); alike && other.device == e.device {
			other.mu.RLock()
			defer other.mu.RUnlock()
			lenders = append(lenders, &other.loans)
		}
	}
	e.loans.Borrow(lenders)
	return e.loans.Rest
}

func (e *executable) Closed() bool {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.closed
}

func (e *executable) upload(buffer int, params map[string][]byte) error {
	b := &e.plan.Buffers[buffer]
	if e.values[buffer] == nil {
		e.values[buffer] = &Buffer{device: e.device, spec: *b, host: b.Data, current: OnHost}
	}
	if b.Space == plan.Param {
		e.values[buffer].borrow(params[b.Name])
	}
	_, err := e.values[buffer].Device(Read)
	return err
}

// accesses returns what a range of launches does to each buffer.
func accesses(p *plan.Plan, r plan.Range) []Access {
	all := make([]Access, len(p.Buffers))
	for _, launch := range p.Launches[r.First:r.End] {
		for n, arg := range launch.Args {
			if n < launch.Writes {
				all[arg] |= Write
			} else {
				all[arg] |= Read
			}
		}
	}
	return all
}

// derive runs the setup launches in an arena of their own.
func (e *executable) derive() (err error) {
	if e.derived.addresses == nil {
		if e.derived, err = e.device.newSpace(e.loans.Rest, plan.Derived, "the derived buffers"); err != nil {
			return err
		}
		e.loans.Own(e.derived.free, func(buffer int, at Address) { e.derived.addresses[buffer] = at })
	}
	if e.plan.Setup == 0 {
		return nil
	}
	in, err := e.newInstance()
	if err != nil {
		return err
	}
	var runs []plan.Range // Each waits for the device, so neighbours are joined.
	for step := range e.loans.Rest.SetupSteps() {
		if last := len(runs) - 1; last >= 0 && runs[last].End == step.First {
			runs[last].End = step.End
		} else {
			runs = append(runs, step)
		}
	}
	for i := 0; i < len(runs) && err == nil; i++ {
		err = in.execute(runs[i], nil, nil)
	}
	return errors.Join(err, in.release())
}

// Fetch copies only the parameters that a run has written since the last.
func (e *executable) Fetch() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return executor.ErrClosed
	}
	for _, value := range e.values {
		if value != nil && value.Residence() == OnDevice {
			if _, err := value.Host(Read); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *executable) NewInstance() (plan.Instance, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, executor.ErrClosed
	}
	in, err := e.newInstance()
	if err != nil {
		return nil, err
	}
	return in, nil
}

func (e *executable) Close() (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil
	}
	e.closed = true
	for in := range e.instances {
		err = errors.Join(err, in.release())
	}
	for _, value := range e.values {
		if value != nil {
			err = errors.Join(err, value.Close())
		}
	}
	for _, function := range e.functions {
		err = errors.Join(err, function.Unload())
	}
	return errors.Join(err, e.loans.Close())
}
