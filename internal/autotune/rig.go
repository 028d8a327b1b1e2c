package autotune

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// errRig is in the error of a failure that is no candidate's fault.
var errRig = errors.New("cannot run trials")

// A candidate hangs if it takes this many times as long as the reference, after the least patience.
const (
	hangFactor      = 10
	runPatience     = 2 * time.Second
	compilePatience = time.Minute
)

// rig measures candidates in a child process, which it replaces whenever one of them kills it.
type rig struct {
	problem   *Problem
	reference *candidate
	points    []point

	child  *child
	loaded map[*candidate]int // by the child's numbers for them
	// compiling is the time spent on that so far, and checking what the reference took to set up and run twice.
	compiling, checking time.Duration
}

func (r *rig) stop() error {
	c := r.child
	r.child = nil
	return c.stop()
}

// ask ends the child after any failure, since a bad kernel may have damaged anything in it.
func (r *rig) ask(ctx context.Context, patience time.Duration, q request) (reply, error) {
	a, err := r.child.ask(ctx, patience, q)
	if err != nil {
		err = errors.Join(err, r.stop())
	}
	return a, err
}

// start makes a child that has the data, and the reference's results.
func (r *rig) start(ctx context.Context) (err error) {
	if r.child, err = startChild(); err != nil {
		return err
	}
	p := r.problem
	requests := []request{{Open: &p.Device}}
	for name, a := range p.Values {
		requests = append(requests, request{Value: &value{name, a, p.Timed[name]}})
	}
	requests = append(requests, request{Load: r.reference.plan})
	for _, q := range requests {
		if _, err := r.ask(ctx, forever, q); err != nil {
			return err
		}
	}
	began := time.Now()
	a, err := r.ask(ctx, forever, request{Calibrate: &standard{Tolerance: p.Tolerance, Points: r.points}})
	r.checking, r.loaded = time.Since(began), map[*candidate]int{r.reference: 0}
	if a.Doubt != "" {
		r.points = nil
		p.Warn("the cost model's own step differs from the reference evaluator (%s): run lattec check", a.Doubt)
	}
	return err
}

// hold has the child load and check the candidates that it lacks, and free all others. It returns their numbers.
func (r *rig) hold(ctx context.Context, candidates []*candidate) (numbers []int, err error) {
	if r.child == nil {
		if err := r.start(ctx); err != nil {
			return nil, fmt.Errorf("%w: %w", errRig, err)
		}
	}
	maps.DeleteFunc(r.loaded, func(c *candidate, _ int) bool { return !slices.Contains(candidates, c) })
	for _, c := range candidates {
		if _, has := r.loaded[c]; !has {
			if err := r.load(ctx, c); err != nil {
				return nil, err
			}
		}
		numbers = append(numbers, r.loaded[c])
	}
	return numbers, nil
}

func (r *rig) load(ctx context.Context, c *candidate) error {
	began := time.Now()
	a, err := r.ask(ctx, compilePatience+time.Duration(len(c.plan.Kernels))*time.Second, request{Load: c.plan, Slots: slices.Collect(maps.Values(r.loaded))})
	if r.compiling += time.Since(began); err != nil {
		return err
	}
	r.loaded[c] = a.Slot
	_, err = r.ask(ctx, runPatience+hangFactor*r.checking, request{Check: true, Slots: []int{a.Slot}})
	return err
}

func (r *rig) measure(ctx context.Context, s Turns, profile bool, candidates []*candidate) (reply, error) {
	slots, err := r.hold(ctx, candidates)
	if err != nil {
		return reply{}, err
	}
	return r.ask(ctx, runPatience+s.Total+time.Duration(s.Turns)*hangFactor*r.checking, request{Time: &s, Profile: profile, Slots: slots})
}

// time runs the candidates' whole steps in turns.
func (r *rig) time(ctx context.Context, s Turns, candidates ...*candidate) ([]Times, error) {
	a, err := r.measure(ctx, s, false, candidates)
	return a.Times, err
}

// profile runs the candidates in turns, and gives each the times of its launches.
func (r *rig) profile(ctx context.Context, s Turns, candidates ...*candidate) error {
	a, err := r.measure(ctx, s, true, candidates)
	for n, times := range a.Times {
		candidates[n].times = times
	}
	return err
}
