package autotune

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/latte/latte/internal/plan"
)

// errRig is in the error of a failure that is no candidate's fault.
var errRig = errors.New("cannot run trials")

// A candidate hangs if it takes this many times as long as it should, after the least patience.
const (
	hangFactor      = 10
	runPatience     = 2 * time.Second
	compilePatience = time.Minute
)

// trialTurns is how long a trial is timed, unless it has clearly lost. One that seems
// to win may go on for trialSpare, or for spareRuns runs of a long kernel, until that is sure.
var trialTurns = Turns{Turns: 3, Total: 40 * time.Millisecond, Turn: 2 * time.Millisecond}

const trialSpare, spareRuns = 600 * time.Millisecond, 8

// leastSampleRoom is the memory in which samples wait for later trials. A large step may use twice its arena.
const leastSampleRoom = 256 << 20

// rig runs plans in a child process, which it replaces whenever one of them kills it.
type rig struct {
	problem *Problem
	points  []point

	child   *child
	samples map[string]int64 // the sizes of those that the child holds, by id
	built   map[string]bool  // the sources that are in the cache
	// step is the time of a whole step, and opening what it takes to load, set up and check one.
	step, opening time.Duration
	spent         struct{ compiling, sampling time.Duration }
}

func (r *rig) stop() error {
	c := r.child
	r.child, r.samples = nil, nil
	return c.stop()
}

// ask starts a child if there is none, and ends it after any failure, since a bad kernel may have damaged anything in it.
func (r *rig) ask(ctx context.Context, patience time.Duration, q request) (outcome, error) {
	if r.child == nil {
		if err := r.start(ctx); err != nil {
			return outcome{}, fmt.Errorf("%w: %w", errRig, errors.Join(err, r.stop()))
		}
	}
	if r.step == 0 {
		patience = forever // The cost model's own step is no candidate.
	}
	a, err := r.child.ask(ctx, patience, q)
	if err != nil {
		err = errors.Join(err, r.stop())
	}
	return a.Outcome, err
}

// start makes a child that has the data.
func (r *rig) start(ctx context.Context) (err error) {
	if r.child, err = startChild(); err != nil {
		return err
	}
	p := r.problem
	requests := []request{{Open: &p.Device}}
	for name, a := range p.Values {
		requests = append(requests, request{Value: &value{name, a, p.Timed[name]}})
	}
	for _, q := range requests {
		if _, err := r.child.ask(ctx, forever, q); err != nil {
			return err
		}
	}
	return nil
}

// build compiles the plans' new kernels, in parallel.
func (r *rig) build(ctx context.Context, plans ...*plan.Plan) error {
	missing, sources := &plan.Plan{}, map[string]bool{}
	for _, p := range plans {
		for _, k := range p.Kernels {
			if !r.built[k.Source] && !sources[k.Source] {
				missing.Kernels, sources[k.Source] = append(missing.Kernels, k), true
			}
		}
	}
	if len(sources) == 0 {
		return nil
	}
	defer func(began time.Time) { r.spent.compiling += time.Since(began) }(time.Now())
	if _, err := r.ask(ctx, compilePatience+time.Duration(len(sources))*time.Second, request{Build: missing}); err != nil {
		return err
	}
	maps.Copy(sources, r.built)
	r.built = sources
	return nil
}

// prepare compiles the kernels of trials that start from one step, and has that step compute the operands which the child lacks.
func (r *rig) prepare(ctx context.Context, trials []*trial) error {
	if len(trials) == 0 {
		return nil
	}
	c, wanted := trials[0].sides[before], map[string]int64{}
	var plans []*plan.Plan
	var writers []int
	for _, t := range trials {
		plans = append(plans, t.excerpts[before].Plan, t.excerpts[after].Plan)
		for _, n := range t.operands() {
			if wanted[c.ids[n]] = c.plan.Buffers[n].Bytes; !has(r.samples, c.ids[n]) {
				writers = append(writers, c.writers[n]...)
			}
		}
	}
	source := c.excerpt(writers, func(id string) bool { return has(r.samples, id) }, func(id string) bool { return has(wanted, id) && !has(r.samples, id) })
	if err := r.build(ctx, append(plans, source.Plan)...); err != nil || writers == nil {
		return err
	}
	spare := r.samples
	if sum(r.samples)+sum(wanted) > max(leastSampleRoom, 2*c.plan.ArenaBytes) {
		spare = nil
	}
	maps.Copy(wanted, spare)
	defer func(began time.Time) { r.spent.sampling += time.Since(began) }(time.Now())
	_, err := r.ask(ctx, r.patience(Turns{}, 1), request{Sample: &sampling{source.Plan, slices.Collect(maps.Keys(wanted))}})
	if err == nil {
		r.samples = wanted
	}
	return err
}

func has(sizes map[string]int64, id string) bool {
	_, found := sizes[id]
	return found
}

func sum(sizes map[string]int64) (bytes int64) {
	for _, size := range sizes {
		bytes += size
	}
	return bytes
}

// try checks and times the two sides of a trial.
func (r *rig) try(ctx context.Context, t *trial) (outcome, error) {
	if err := r.prepare(ctx, []*trial{t}); err != nil {
		return outcome{}, err
	}
	tolerance := r.problem.Tolerance
	if len(r.problem.Program.Updates) > 0 { // Its results may be gradients.
		tolerance.Outputs = tolerance.Updates
	}
	plans := []*plan.Plan{t.excerpts[before].Plan, t.excerpts[after].Plan}
	spare := max(trialSpare, spareRuns*t.sides[before].time(t.excerpts[before].origins))
	q := &race{Plans: plans, Weights: t.weights[:], Turns: trialTurns, Spare: spare, Tolerance: tolerance}
	return r.ask(ctx, spare+r.patience(trialTurns, 2), request{Race: q})
}

// race checks and times whole steps.
func (r *rig) race(ctx context.Context, turns Turns, spare time.Duration, rivals []*candidate) (outcome, error) {
	q := &race{Turns: turns, Spare: spare, Tolerance: r.problem.Tolerance, Points: r.points}
	for _, c := range rivals {
		q.Plans = append(q.Plans, c.plan)
	}
	if err := r.build(ctx, q.Plans...); err != nil {
		return outcome{}, err
	}
	o, err := r.ask(ctx, spare+r.patience(turns, len(rivals)), request{Race: q})
	if err != nil {
		return outcome{}, err
	}
	r.step, r.opening = max(1, o.Steps[0].Calm()), o.Opening/time.Duration(len(rivals))
	if o.Doubt != "" {
		r.points = nil
		r.problem.Warn("the cost model's own step differs from the reference evaluator (%s): run lattec check", o.Doubt)
	}
	return o, nil
}

// cost estimates how long a race of whole steps takes.
func (r *rig) cost(turns Turns, rivals int) time.Duration {
	return time.Duration(rivals)*r.opening + max(turns.Total, time.Duration(rivals*(turns.Turns-1))*r.step)
}

func (r *rig) patience(turns Turns, rivals int) time.Duration {
	return runPatience + hangFactor*r.cost(turns, rivals)
}
