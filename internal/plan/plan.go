// Package plan describes a compiled program as plain data: its kernels, their
// order and their buffers. Executors, profilers and bundles all read it.
package plan

import "github.com/latte/latte/ir"

// Align is the alignment in bytes of every buffer within its space.
const Align = 64

// Space says who owns a buffer's memory and how long it lives.
type Space uint8

// Input, Output, Param and Constant buffers are plain row-major arrays.
// The layouts of Derived, Arena and Local buffers are the compiler's business.
const (
	// Input buffers are written by the caller before a run.
	Input Space = iota
	// Output buffers are read by the caller after a run.
	Output
	// Param buffers hold weights, running statistics and solver state. The
	// caller owns them, instances share them, and a training step updates them.
	Param
	// Constant buffers hold the bytes in Buffer.Data.
	Constant
	// Derived buffers are computed by the setup launches from Param and Constant
	// buffers, such as packed weights. Instances share them.
	Derived
	// Arena buffers are temporaries. Each instance has an arena of its own.
	Arena
	// Local buffers live for one iteration of a parallel loop. Each thread has its own.
	Local
	// State buffers are bound by the caller, one set for each stream. A run reads what earlier ones left there, and adds to it.
	State
)

// IsBound reports whether the caller binds the space's buffers to each instance.
func (s Space) IsBound() bool { return s == Input || s == Output || s == State }

// Buffer is the storage of one tensor.
type Buffer struct {
	Name   string // unique among the Input, the Output and the Param buffers
	DType  ir.DType
	Shape  []int
	Space  Space
	Offset int64 // bytes from the start of a Derived, Arena or Local space
	Bytes  int64
	Data   []byte `json:",omitempty"` // for a Constant
	// Limited says that Shape and Bytes are only bounds. An Input or Output is then dense at the sizes of the call.
	Limited bool `json:",omitempty"`
	// Layout tells apart the ways to store one tensor, and BF16 says that a float takes two bytes. Only the tuner needs them.
	Layout string `json:"-"`
	BF16   bool   `json:"-"`
}

// Kernel is one function to compile. Equal kernels are listed once.
//
// On a CPU it has the signature
//
//	void Symbol(void *const *args, long first, long last, long step, char *scratch)
//
// and does the tasks from first up to last, at least one. Tasks may run in any order on any
// thread, and give the same bits. step is the iteration of the enclosing Loop.
//
// On a GPU it is launched as a one-dimensional grid of Tasks groups of Threads
// threads, with a buffer for each of Launch.Args and then the step. In CUDA,
// where Scratch is the dynamic shared memory, that is
//
//	extern "C" __global__ void Symbol(T0 *arg0, T1 *arg1, ..., long step)
//
// In OpenCL a buffer is a base and an offset in bytes, several buffers may have
// one base, and the kernel declares its own local memory:
//
//	__kernel void Symbol(__global char *base0, long offset0, ..., long step)
//
// Every buffer is aligned to Align there, the caller's too. The iterations of a
// parallel loop run in turn, and launches may run at once unless one writes
// memory that the other takes.
type Kernel struct {
	Symbol   string
	Source   string // a whole translation unit, with no word of the user's in it
	Tasks    int    // work groups, on a GPU
	Threads  int    // the size of a work group; 0 on a CPU
	Scratch  int64  // bytes that each thread (each work group, on a GPU) needs
	Key      string // identifies the computation, whatever its schedule
	Schedule string // for people
	FLOPs    int64
	Traffic  int64 // bytes read and written, counting each buffer once
	// Extended says that a CPU kernel may use the instructions of its target's extension; see host.CPU.
	Extended bool `json:"-"`
	// Early lets a CUDA kernel start while those that it depends on still run. A thread must then execute
	// griddepcontrol.wait before it touches a buffer that a step writes, and one at least before the kernel ends.
	Early bool `json:",omitempty"`
}

// Launch is one call of a kernel.
type Launch struct {
	Kernel int
	Args   []int    // indices into Plan.Buffers
	Writes int      // how many of the first Args it writes
	Layers []string // the layers whose work it does
	// Decisions holds the keys of the choices that shaped it, if it was compiled with a kernel.Chooser.
	Decisions []string `json:"-"`
	// Done marks a launch of the setup that need not run, and has no Args; see Remainder.
	Done bool `json:"-"`
}

// Range is the launches from First up to End.
type Range struct{ First, End int }

// Loop repeats a range of launches with step from 0 up to Count. Loops do not nest.
type Loop struct {
	Range
	Count int
	// Limit, if not nil, is a buffer in which an earlier launch leaves an int64 that stands for Count, and is no larger.
	Limit   *int `json:",omitempty"`
	Reverse bool // step counts down
	// Parallel says that iterations are independent: one thread takes one
	// iteration through all the launches, with its own Local buffers.
	Parallel bool
}

// Plan is a whole inference or training step.
type Plan struct {
	Buffers  []Buffer
	Kernels  []Kernel
	Launches []Launch
	Loops    []Loop
	// Setup counts the first launches, which fill the Derived buffers. They run
	// once, and again when a Param that they read is replaced. They may use the arena.
	Setup int
	// Phases holds the launch at which each ir.Stage.Phase starts, so that a
	// caller can stop between forward, backward and update.
	Phases []int

	DerivedBytes, ArenaBytes, LocalBytes int64
}

// Step returns the launches of one step: all but the setup.
func (p *Plan) Step() Range { return Range{p.Setup, len(p.Launches)} }

// LoopOf returns the loop that a launch is in. For any other launch that is a loop of it alone, with one iteration.
func (p *Plan) LoopOf(launch int) Loop {
	for _, loop := range p.Loops {
		if loop.First <= launch && launch < loop.End {
			return loop
		}
	}
	return Loop{Range: Range{launch, launch + 1}, Count: 1}
}

// Find returns the index of the buffer with the given space and name, or -1.
func (p *Plan) Find(space Space, name string) int {
	for i, buffer := range p.Buffers {
		if buffer.Space == space && buffer.Name == name {
			return i
		}
	}
	return -1
}

// ScratchBytes returns the scratch memory that one thread needs for any kernel.
func (p *Plan) ScratchBytes() int64 {
	var most int64
	for _, kernel := range p.Kernels {
		most = max(most, kernel.Scratch)
	}
	return most
}
