// Package autotune searches the decisions of a back end for a faster step, and keeps the records of what it finds.
// It also measures the machine's roof, and times rivals fairly.
//
// A round plans the step with other options for many decisions at once. The launches that an option changes are cut
// out of both plans, and checked and timed by themselves, so a trial costs little more than compiling them. Winners
// are recorded once the whole step is faster with them. All plans run in a child process, on copies of the data.
package autotune

import (
	"context"
	"errors"
	"time"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// Problem is a step to tune.
type Problem struct {
	Program *ir.Program
	// Compile may be called by several goroutines at once.
	Compile func(*ir.Program, kernel.Chooser) (*plan.Plan, error)
	Device  Device
	// Hardware is the key of the records.
	Hardware string
	Peak     Peak
	// Values holds the parameters and the inputs that results are checked on. Timed holds
	// inputs to take in their place while timing, such as a learning rate that does no harm in many steps.
	Values, Timed map[string]array.Array
	Tolerance     Tolerance

	Deadline time.Time
	Progress func(Progress)
	Warn     func(format string, args ...any)
}

// Device tells the child process what to open.
type Device struct {
	Backend, Precision string
	Threads, Index     int
}

// Tolerance is the error allowed in outputs and in the changes of parameters, relative to the largest in the tensor.
type Tolerance struct{ Outputs, Updates float64 }

// Progress counts the options tried so far, those of them that failed, and the decisions that differ from the cost model's.
type Progress struct {
	Tried, Dropped, Changed int
	// Speedup is an estimate, over the step that the search started from.
	Speedup float64
}

// Measured is a plan with the time of its step, and of each launch.
type Measured struct {
	Plan     *plan.Plan
	Step     time.Duration
	Launches []time.Duration
}

// Result compares the cost model's step with the tuned one.
type Result struct {
	Progress
	Before, After Measured
	// Complete says that no option worth trying is left.
	Complete bool
}

// Tune searches until the deadline, and records the winners. Once the cost model's own
// step has been measured, cancelling ctx only ends the search early, and is no error.
func Tune(ctx context.Context, p Problem) (_ *Result, err error) {
	s := newSearch(p)
	defer func() { err = errors.Join(err, s.rig.stop()) }()
	s.rig.points = evaluate(ctx, &s.Problem, s.budget/20)
	if err := s.begin(ctx); err != nil {
		return nil, err
	}
	if err := s.resume(ctx); err != nil {
		return nil, err
	}
	complete, err := s.run(ctx)
	if err == nil {
		err = s.finish(context.WithoutCancel(ctx))
	}
	if err != nil {
		return nil, err
	}
	return &Result{Progress: s.progress, Before: s.model.measured(), After: s.best.measured(), Complete: complete}, nil
}
