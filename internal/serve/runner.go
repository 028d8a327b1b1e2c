package serve

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// runner is a variant that waits to load, is loading, or is done with that.
type runner struct {
	outputs     []Spec
	load        Loader // nil once it has begun
	begun, done chan struct{}
	loaded      atomic.Bool
	claims      atomic.Int64 // of calls that wait for it
	used        atomic.Int64 // the model's clock at the last call

	// The rest may be read once it is done.
	err        error
	program    *Program
	executable plan.Executable
	ports      []int      // the buffers that a caller's arrays are bound to
	counted    []int      // the outputs that are copied to those
	sessions   []*Session // one for each seat that has used it
}

func newRunner(load Loader, outputs []Spec, seats int) *runner {
	return &runner{load: load, outputs: outputs, begun: make(chan struct{}), done: make(chan struct{}), sessions: make([]*Session, seats)}
}

// begin returns the loader to its first caller, who must call finish.
func (r *runner) begin() Loader {
	load := r.load
	if r.load = nil; load != nil {
		close(r.begun)
	}
	return load
}

func (r *runner) finish() {
	if r.err == nil {
		r.findPorts()
		r.loaded.Store(true)
	}
	close(r.done)
}

func (r *runner) findPorts() {
	for index, buffer := range r.program.Plan.Buffers {
		output := slices.IndexFunc(r.outputs, func(s Spec) bool { return s.Name == buffer.Name && buffer.Space == plan.Output })
		switch {
		case output >= 0 && r.outputs[output].Counted:
			r.counted = append(r.counted, index)
		case output >= 0 || buffer.Space == plan.Input && buffer.Name != ir.SeedInput && !IsSize(buffer.Name):
			r.ports = append(r.ports, index)
		}
	}
}

func (r *runner) failed() bool { return isClosed(r.done) && r.err != nil }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (r *runner) close() error {
	if !r.loaded.Swap(false) {
		return nil
	}
	return r.executable.Close()
}

// touch notes a use. It seldom writes, so that cores do not fight over the runner's cache line.
func (r *runner) touch(now int64) {
	if r.used.Load() != now {
		r.used.Store(now)
	}
}

// session returns that of a seat which the caller has.
func (r *runner) session(seat int, seed uint64) (*Session, error) {
	if s := r.sessions[seat]; s != nil {
		return s, nil
	}
	s, err := NewSession(r.program, r.executable)
	if err != nil {
		return nil, err
	}
	if index := r.program.Plan.Find(plan.Input, ir.SeedInput); index >= 0 {
		scalar, err := s.Own(index)
		if err != nil {
			return nil, errors.Join(err, s.instance.Close())
		}
		scalar.Set(0, StepSeed(seed, 0))
	}
	for _, index := range r.counted {
		if _, err := s.Own(index); err != nil {
			return nil, errors.Join(err, s.instance.Close())
		}
	}
	r.sessions[seat] = s
	return s, nil
}

// threaded is an instance that spreads a run over cores.
type threaded interface {
	// LeaveCores has later runs use that many fewer threads, but at least one.
	LeaveCores(count int)
}

// shareCores leaves a core to each other call. Calls side by side get more done than
// the same calls one after another on all threads, which wait for each other after every kernel.
func (s *Session) shareCores(rivals int) {
	if instance, is := s.instance.(threaded); is {
		instance.LeaveCores(rivals)
	}
}

// StepSeed returns the value of ir.SeedInput at one step of a run.
func StepSeed(seed uint64, step int) float64 {
	x := seed*0x9e3779b97f4a7c15 + uint64(step+1)*0xd1342543de82ef95
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return float64(x >> (64 - ir.SeedBits))
}
