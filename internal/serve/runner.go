package serve

import (
	"sync/atomic"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// runner is a loaded variant with its idle sessions.
type runner struct {
	program    *Program
	executable plan.Executable
	ports      []int
	seed       uint64
	idle       chan *Session
	used       atomic.Int64 // the model's clock at the last call
}

// run computes one part of a call. The caller holds one of the model's slots, so idle has room.
func (r *runner) run(part *Part, inputs, outputs Tensors) error {
	s, err := r.session()
	if err != nil {
		return err
	}
	defer func() { r.idle <- s }()
	if err := part.bind(s, inputs, outputs); err != nil {
		return err
	}
	return s.Step()
}

func (r *runner) session() (*Session, error) {
	select {
	case s := <-r.idle:
		return s, nil
	default:
	}
	s, err := NewSession(r.program, r.executable)
	if index := r.program.Plan.Find(plan.Input, ir.SeedInput); err == nil && index >= 0 {
		seed, failure := s.Own(index)
		seed.Set(0, StepSeed(r.seed, 0))
		err = failure
	}
	return s, err
}

// StepSeed returns the value of ir.SeedInput at one step of a run.
func StepSeed(seed uint64, step int) float64 {
	x := seed*0x9e3779b97f4a7c15 + uint64(step+1)*0xd1342543de82ef95
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return float64(x >> (64 - ir.SeedBits))
}
