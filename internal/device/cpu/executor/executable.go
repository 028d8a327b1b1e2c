// Package executor runs a plan whose kernels are already loaded. It knows
// nothing of compilers, so a program that only opens bundles can use it.
package executor

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

// ErrClosed is the result of using an executable or an instance after Close.
var ErrClosed = errors.New("the model is closed")

// Code is a plan's native functions.
type Code struct {
	Run     uintptr      // the entry point of templates/pool/pool.c, which must stay loaded for good
	OpenMP  bool         // Run was compiled with LATTE_OPENMP
	Kernels []uintptr    // one for each of the plan's
	Release func() error // if not nil, Close calls it once no kernel is running
}

// Options say how a plan is run.
type Options struct {
	// Threads is the most that one run uses. 0 means host.Threads.
	Threads int
	// Guard is for tests. It fills temporary memory with NaN before each step,
	// and puts bands of NaN round it. A run that writes to a band is an error.
	Guard bool
}

// Resolve returns the options with their defaults filled in.
func (o Options) Resolve() (Options, error) {
	var err error
	switch {
	case o.Threads == 0:
		o.Threads, err = host.Threads()
	case o.Threads < 0 || o.Threads > host.MaxThreads:
		err = fmt.Errorf("cannot use %d threads: use from 1 to %d", o.Threads, host.MaxThreads)
	}
	return o, err
}

type executable struct {
	plan     *plan.Plan
	code     Code
	options  Options
	launches []launch
	states   []int // the plan's

	// mu is held for reading by runs, and for writing by whatever changes the fields below.
	mu        sync.RWMutex
	shared    *region // the Derived and Constant buffers
	loans     Loans[unsafe.Pointer]
	addresses []address // of the buffers that instances share
	instances map[*instance]bool
	ready     bool // Setup has succeeded
	closed    bool
}

// New returns the executable of a plan. It allocates no buffer.
func New(p *plan.Plan, code Code, options Options) (plan.Executable, error) {
	options, err := options.Resolve()
	if err != nil {
		return nil, err
	}
	if err := Verify(p); err != nil {
		return nil, err
	}
	if code.Run == 0 || len(code.Kernels) != len(p.Kernels) {
		return nil, fmt.Errorf("the plan needs a thread pool and %d kernels, and has %d", len(p.Kernels), len(code.Kernels))
	}
	return &executable{
		plan: p, code: code, options: options, launches: launchTable(p, code.Kernels), states: p.States(),
		loans: Loans[unsafe.Pointer]{Rest: p}, addresses: make([]address, len(p.Buffers)), instances: map[*instance]bool{},
	}, nil
}

func (e *executable) Setup(params map[string][]byte) error {
	return e.SetupInSteps(params, func(plan.Range) error { return nil })
}

// SetupInSteps is Setup with a call of before ahead of each setup launch, or loop of
// them. The caller can so fill a parameter just before it is packed, and free it after.
func (e *executable) SetupInSteps(params map[string][]byte, before func(plan.Range) error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return ErrClosed
	}
	if err := CheckParams(e.plan, params); err != nil {
		return err
	}
	e.ready = false
	if err := e.allocateShared(); err != nil {
		return err
	}
	for i, b := range e.plan.Buffers {
		if b.Space == plan.Param {
			e.addresses[i].base = pointerTo(params[b.Name])
		}
	}
	for in := range e.instances {
		in.adoptShared()
	}
	err := e.derive(before)
	if e.ready = err == nil; e.ready {
		e.loans.Offer(func(buffer int) unsafe.Pointer { return e.addresses[buffer].base })
	}
	return err
}

func (e *executable) Adopt(others []plan.Adopter) *plan.Plan {
	var lenders []*Loans[unsafe.Pointer]
	for _, other := range others {
		if other, alike := other.(*executable); alike {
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

// CheckParams returns an error unless params has the right memory for each of the plan's Param buffers.
func CheckParams(p *plan.Plan, params map[string][]byte) error {
	for i := range p.Buffers {
		b := &p.Buffers[i]
		if b.Space != plan.Param {
			continue
		}
		memory, ok := params[b.Name]
		if !ok {
			return fmt.Errorf("parameter %q has no value", b.Name)
		}
		if err := checkFit(b, memory); err != nil {
			return err
		}
	}
	return nil
}

func checkFit(b *plan.Buffer, memory []byte) error {
	switch {
	case int64(len(memory)) > b.Bytes || int64(len(memory)) < b.Bytes && !b.Limited:
		return fmt.Errorf("%q is %v %v, which takes %d bytes, not %d", b.Name, b.DType, b.Shape, b.Bytes, len(memory))
	case uintptr(pointerTo(memory))%uintptr(b.DType.Size()) != 0:
		return fmt.Errorf("the memory for %q is not aligned for %v", b.Name, b.DType)
	}
	return nil
}

// nothing is where empty buffers lie, since a nil address means that one is not bound.
var nothing int64

func pointerTo(memory []byte) unsafe.Pointer {
	if len(memory) == 0 {
		return unsafe.Pointer(&nothing)
	}
	return unsafe.Pointer(&memory[0])
}

func (e *executable) allocateShared() error {
	if e.shared != nil {
		return nil
	}
	r := newRegion(e.options.Guard)
	derived, _ := r.reserve("the derived buffers", e.loans.Rest.DerivedBytes, 1)
	offsets := map[int]int64{}
	for i, b := range e.loans.Rest.Buffers {
		switch b.Space {
		case plan.Derived:
			offsets[i] = derived + b.Offset
		case plan.Constant:
			offsets[i], _ = r.reserve("a constant", b.Bytes, 1)
		}
	}
	if err := r.allocate("the packed weights"); err != nil {
		return err
	}
	for i, offset := range offsets {
		e.addresses[i].base = r.at(offset)
		if b := e.plan.Buffers[i]; b.Space == plan.Constant {
			copy(r.memory.Bytes[offset:], b.Data)
		}
	}
	e.shared = r
	e.loans.Own(r.free, func(buffer int, at unsafe.Pointer) { e.addresses[buffer].base = at })
	return nil
}

// derive runs the setup launches in an arena of their own, so that its pages are given back.
func (e *executable) derive(before func(plan.Range) error) error {
	if e.plan.Setup == 0 {
		return nil
	}
	in, err := e.allocateInstance()
	if err != nil {
		return err
	}
	for step := range e.loans.Rest.SetupSteps() {
		if err = before(step); err == nil {
			err = in.execute(step, nil)
		}
		if err != nil {
			break
		}
	}
	return errors.Join(err, in.private.free())
}

// Unbind makes an executable from New, and its instances, let go of the
// caller's memory. They need Setup and Bind again before they run.
func Unbind(of plan.Executable) {
	e := of.(*executable)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return
	}
	e.ready = false
	for i := range e.plan.Buffers {
		space := e.plan.Buffers[i].Space
		if space > plan.Param {
			continue
		}
		e.addresses[i].base = nil
		for in := range e.instances {
			if space != plan.Param && in.addresses[i].base != nil {
				in.unbound++
			}
			in.addresses[i].base = nil
		}
	}
}

// Fetch has nothing to copy: the kernels work on the caller's memory.
func (e *executable) Fetch() error {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.closed {
		return ErrClosed
	}
	return nil
}

func (e *executable) NewInstance() (plan.Instance, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, ErrClosed
	}
	in, err := e.allocateInstance()
	if err != nil {
		return nil, err
	}
	e.instances[in] = true
	return in, nil
}

func (e *executable) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil
	}
	err := e.loans.Close()
	for in := range e.instances {
		err = errors.Join(err, in.release())
	}
	if e.code.Release != nil {
		err = errors.Join(err, e.code.Release())
	}
	e.closed, e.addresses = true, nil
	return err
}
