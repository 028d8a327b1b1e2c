package train

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/plan"
)

// The phases of a step that is taken by hand.
const (
	forwardDone = iota + 1
	backwardDone
)

// manual is a step taken in parts. Forward and backward change no parameter, and depend only on
// the batch and the step. So when the caller asks for something that was fused away, or replaces
// a value, they are compiled with that change and run again.
type manual struct {
	watched map[string]bool           // the extra outputs, by name; it only grows
	runners map[string]*engine.Runner // by the names of their extra inputs
	update  *engine.Runner

	inputs  map[string]array.Array // the batch, and the values and gradients that were set for layers
	edited  map[string]array.Array // the gradients that were set for parameters
	reached int                    // the last phase that the caller asked for
	ran     int                    // the last phase that the active runner has run
}

func (m *manual) end() { m.inputs, m.edited, m.reached, m.ran = nil, nil, 0, 0 }

func (m *manual) close() error {
	err := m.update.Close()
	for _, u := range m.runners {
		err = errors.Join(err, u.Close())
	}
	return err
}

// Forward starts a step on a batch, and returns its scores.
func (t *Trainer) Forward(ctx context.Context, batch map[string]array.Array) (engine.Scores, error) {
	m := &t.manual
	if t.joined != nil {
		return engine.Scores{}, errInParts
	}
	m.end()
	if err := engine.CheckInputs(t.job.Net, batch); err != nil {
		return engine.Scores{}, err
	}
	m.inputs, m.edited, m.reached = map[string]array.Array{}, map[string]array.Array{}, forwardDone
	for name, a := range batch {
		m.inputs[name] = a.Clone()
	}
	if err := t.reach(ctx, forwardDone); err != nil {
		m.end()
		return engine.Scores{}, err
	}
	return t.active.Scores(t.accuracy), nil
}

// Backward computes the gradients of the step that Forward started.
func (t *Trainer) Backward(ctx context.Context) error {
	if err := t.manual.need(forwardDone); err != nil {
		return err
	}
	if t.graph.Loss == nil && !slices.ContainsFunc(t.manual.extraInputs(t), engine.IsGradient) {
		return t.job.Net.Errorf("has no loss layer, so set the gradient of a layer before Backward")
	}
	t.manual.reached = backwardDone
	return t.reach(ctx, backwardDone)
}

func (m *manual) need(phase int) error {
	switch {
	case m.reached >= phase:
		return nil
	case m.reached == 0:
		return errors.New("no step is under way: call Forward first")
	}
	return errors.New("there are no gradients yet: call Backward first")
}

// extraInputs returns the names of what was set for layers, sorted.
func (m *manual) extraInputs(t *Trainer) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.inputs)), func(name string) bool {
		_, err := t.job.Net.Input(name)
		return err == nil
	})
}

// reach makes the active runner one that suits the step, and has run up to the phase.
func (t *Trainer) reach(ctx context.Context, phase int) error {
	m := &t.manual
	if err := errors.Join(m.need(phase), ctx.Err()); err != nil {
		return err
	}
	u, err := t.manualRunner(ctx)
	if err == nil {
		err = t.activate(u)
	}
	if err == nil && m.ran == 0 {
		err = u.Feed(m.inputs)
	}
	for err == nil && m.ran < phase {
		if err = runPhase(u, m.ran); err == nil {
			m.ran++
		}
	}
	return err
}

func runPhase(u *engine.Runner, phase int) error {
	step := u.Plan.Step()
	cut := step.End
	if len(u.Plan.Phases) > 1 {
		cut = u.Plan.Phases[1]
	}
	if phase > 0 {
		return u.Session.Run(plan.Range{First: cut, End: step.End})
	}
	if err := u.Session.Check(plan.Input); err != nil {
		return err
	}
	if err := u.Session.Run(plan.Range{First: step.First, End: cut}); err != nil {
		return err
	}
	return u.Session.Check(plan.Output)
}

func (t *Trainer) manualRunner(ctx context.Context) (*engine.Runner, error) {
	m := &t.manual
	extra := m.extraInputs(t)
	key := fmt.Sprintf("%q", extra)
	if u := m.runners[key]; u != nil {
		return u, nil
	}
	g, err := t.job.Lower(true, t.Config.BatchSize())
	if err != nil {
		return nil, err
	}
	if err := engine.ForParts(g, t.job.Target.Float(), extra, slices.Sorted(maps.Keys(m.watched))); err != nil {
		return nil, t.job.Net.Errorf("%w", err)
	}
	u, err := t.job.Load(ctx, g.Program, compiler.Options{MutableParams: true})
	if err != nil {
		return nil, err
	}
	if m.runners == nil {
		m.runners = map[string]*engine.Runner{}
	}
	m.runners[key] = u
	return u, nil
}

// Update ends the current step: it applies the solver to the gradients, and stores the running statistics.
func (t *Trainer) Update(ctx context.Context) (err error) {
	m := &t.manual
	if err := t.reach(ctx, backwardDone); err != nil {
		return err
	}
	if m.update == nil {
		program, _ := t.Config.Program(t.graph.Params, t.job.Target.Float())
		if m.update, err = t.job.Load(ctx, program, compiler.Options{}); err != nil {
			return err
		}
	}
	gradients, outputs, loss := map[string]array.Array{}, t.active.Outputs, t.active.Scores("").Loss
	for _, tensor := range t.graph.Trained() {
		name := solver.GradientName(tensor.Name())
		gradients[name] = t.output(name, tensor)
	}
	maps.Copy(gradients, m.edited)
	defer m.end()
	if err := t.activate(m.update); err != nil {
		return err
	}
	if err := t.advance(loss); err != nil {
		return err
	}
	if err := m.update.Feed(gradients); err != nil {
		return err
	}
	err = errors.Join(m.update.Session.Step(), t.withdraw())
	for name, a := range t.params.Arrays {
		copy(a.Data, outputs[engine.NextPrefix+name].Data)
	}
	return err
}
