// Package tune finds the fastest configuration of a kernel, such as a template of package jit, and remembers it.
//
// A [Problem] names a [Space] of configurations and says how to build each. [Problem.Search] tries
// those that a [Driver] proposes, in turns with the best so far, and records the winner for this
// kind of processor. [Problem.Best] looks it up. To tune a whole model, see latte.Net.Tune.
package tune

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/latte/latte/internal/autotune"
	"github.com/latte/latte/internal/device/host"
)

// Problem is a kernel with choices in it.
type Problem struct {
	// Name is the key of its record. It should hold all else that the winner depends on, such as sizes and types.
	Name  string
	Space Space
	// Build compiles a configuration, checks its results, and returns a function that runs it once on scratch data.
	// An error or a Go panic in either drops the configuration. Both run in this process, so they must not crash or hang in C.
	Build func(ctx context.Context, c Config) (run func() error, err error)
}

// Result is the outcome of a search.
type Result struct {
	// Best is the default, unless another configuration was really faster when the two were timed again.
	Best Config
	// Before is the default's time, and After that of Best.
	Before, After time.Duration
	Trials        []Trial
}

// Trial is a configuration that was tried, with its time or the reason that it was dropped.
type Trial struct {
	Config Config
	Time   time.Duration
	Err    error
}

func table() autotune.Records {
	return autotune.Records{Kind: autotune.Winners, Hardware: "jit, " + host.OwnCPU().Name + ", " + host.Identity()}
}

// Best returns the recorded winner, if it is still in the space, and otherwise the space's default.
func (p Problem) Best() (Config, error) {
	if c, found := p.Space.parse(table().Read()[p.Name]); found {
		return c, nil
	}
	c, err := p.Space.initial()
	return c, p.blame(err)
}

func (p Problem) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("tuning %s: %w", p.Name, err)
}

// entrant is a configuration that has been built.
type entrant struct {
	config Config
	run    func() error
}

func guarded(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return call()
}

// build also runs it once, so that no measurement has the first call in it.
func (p Problem) build(ctx context.Context, c Config) (*entrant, error) {
	var run func() error
	err := guarded(func() (err error) {
		if run, err = p.Build(ctx, maps.Clone(c)); err != nil {
			return err
		}
		return run()
	})
	return &entrant{c, func() error { return guarded(run) }}, err
}

// Search tries the recorded winner and then the driver's configurations, until they or the budget
// run out, and records the new winner. Cancelling ctx ends it early, with its results and no error.
func (p Problem) Search(ctx context.Context, driver Driver, budget time.Duration) (*Result, error) {
	if p.Name == "" || p.Build == nil || driver == nil || budget <= 0 {
		return nil, errors.New("a search needs a name, a Build function, a driver and a budget above zero")
	}
	searching, cancel := context.WithTimeout(ctx, budget*9/10)
	defer cancel()
	c, err := p.Space.initial()
	if err != nil {
		return nil, p.blame(err)
	}
	initial, err := p.build(ctx, c)
	if err != nil {
		return nil, p.blame(fmt.Errorf("the default, %v: %w", c, err))
	}
	s := &search{Problem: p, best: initial, schedule: schedule(5, min(budget/200, 100*time.Millisecond)), tried: map[string]bool{p.Space.text(c): true}}
	if recorded, err := p.Best(); err == nil {
		s.try(searching, recorded)
	}
	for c := range driver(p.Space, func() Config { return maps.Clone(s.best.config) }) {
		if s.try(searching, c); searching.Err() != nil {
			break
		}
	}
	result, err := s.finish(context.WithoutCancel(ctx), initial, schedule(9, min(budget/20, 500*time.Millisecond)))
	return result, p.blame(err)
}

func schedule(count int, total time.Duration) autotune.Turns {
	return autotune.Turns{Turns: count, Total: total, Turn: total / time.Duration(4*count)}
}

type search struct {
	Problem
	schedule autotune.Turns
	best     *entrant
	tried    map[string]bool
	trials   []Trial
}

func (s *search) try(ctx context.Context, c Config) {
	if !s.Space.Contains(c) || s.tried[s.Space.text(c)] {
		return
	}
	s.tried[s.Space.text(c)] = true
	var times []autotune.Times
	e, err := s.build(ctx, c)
	if err == nil {
		times, err = s.schedule.Take(ctx, s.best.run, e.run)
	}
	if err == nil {
		s.trials = append(s.trials, Trial{Config: c, Time: times[1].Calm()})
		if times[1].Beats(times[0]) {
			s.best = e
		}
	} else if ctx.Err() == nil {
		s.trials = append(s.trials, Trial{Config: c, Err: err})
	}
}

func (s *search) finish(ctx context.Context, initial *entrant, final autotune.Turns) (*Result, error) {
	times, err := final.Take(ctx, initial.run, s.best.run)
	if err != nil {
		return nil, err
	}
	r := &Result{Best: initial.config, Before: times[0].Calm(), After: times[0].Calm(), Trials: s.trials}
	if s.best != initial && times[1].Beats(times[0]) {
		r.Best, r.After = s.best.config, times[1].Calm()
	} else if len(s.trials) == 0 {
		return r, nil // Nothing speaks against an earlier winner.
	}
	return r, table().Update(map[string]string{s.Name: s.Space.text(r.Best)})
}

// Export writes all tuning records in the cache to a file, those of models too, and counts them.
func Export(path string) (int, error) { return autotune.ExportRecords(path) }

// Import adds the records in a file that [Export] wrote to the cache, and counts them.
// Each is used only on the kind of hardware that it was measured on.
func Import(path string) (int, error) { return autotune.ImportRecords(path) }
