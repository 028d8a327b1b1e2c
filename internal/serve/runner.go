package serve

import (
	"errors"
	"sync/atomic"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// runner is a loaded variant.
type runner struct {
	program    *Program
	executable plan.Executable
	ports      []int
	seed       uint64
	sessions   []*Session   // one for each seat that has used it
	used       atomic.Int64 // the model's clock at the last call
}

// touch notes a use. It seldom writes, so that cores do not fight over the runner's cache line.
func (r *runner) touch(now int64) {
	if r.used.Load() != now {
		r.used.Store(now)
	}
}

// session returns that of a seat which the caller has.
func (r *runner) session(seat int) (*Session, error) {
	if s := r.sessions[seat]; s != nil {
		return s, nil
	}
	s, err := NewSession(r.program, r.executable)
	if err != nil {
		return nil, err
	}
	if index := r.program.Plan.Find(plan.Input, ir.SeedInput); index >= 0 {
		seed, err := s.Own(index)
		if err != nil {
			return nil, errors.Join(err, s.instance.Close())
		}
		seed.Set(0, StepSeed(r.seed, 0))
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
