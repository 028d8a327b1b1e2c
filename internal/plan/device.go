package plan

import (
	"context"
	"time"
)

// Device compiles plans and runs them. Each back end has one.
type Device interface {
	// Load compiles the plan's kernels, or finds them in the cache. It allocates no buffer.
	Load(ctx context.Context, p *Plan) (Executable, error)
}

// Executable is a plan whose kernels are loaded.
type Executable interface {
	// Setup binds each Param buffer, by name, to host memory that the caller
	// keeps alive, and fills the Derived buffers. A CPU uses that memory in
	// place; another device copies it. Calling it again rebinds every instance,
	// none of which may be running.
	Setup(params map[string][]byte) error
	// Fetch makes the memory given to Setup hold the Params' current values.
	Fetch() error
	// NewInstance allocates an arena. Different instances may run at once.
	NewInstance() (Instance, error)
	// Close waits for runs in progress, then frees all that the plan and its instances hold.
	Close() error
}

// Instance runs one step at a time.
type Instance interface {
	// Bind attaches host memory of the buffer's exact size to an Input or
	// Output buffer, until the next Bind. It allocates nothing. A Limited
	// buffer takes less, and the caller sees to it that the run's sizes fit that.
	Bind(buffer int, memory []byte) error
	// Run executes launches in one native call and waits for them: it reads
	// the bound inputs and fills the bound outputs that those launches write.
	// The range cuts no loop. It allocates nothing.
	Run(launches Range) error
	// Profile is Run, and adds each launch's time to times[launch].
	Profile(launches Range, times []time.Duration) error
	Close() error
}

// Remote is an Instance on a device with memory of its own. Its Run copies the
// bound inputs there and the outputs back; these methods spare or hide the copies.
// If a step takes several runs, only the first to read an input copies it, unless it is bound again.
type Remote interface {
	Instance
	// Hold says whether data stays on the device. While it does, a run copies
	// an input only if it has been bound since the last, and fills no bound output.
	Hold(held bool)
	// RunAhead is Run, and calls next while the device works and the bound inputs are
	// no longer needed. next returns the following run's inputs, by buffer, with nil for
	// any that it does not know. They are copied meanwhile, and must not change until
	// that run, which uses the copy of each one that is then bound. The bound memory
	// cut to no length stands for an input that stays as it is, and needs no copy.
	RunAhead(launches Range, next func() [][]byte) error
}
