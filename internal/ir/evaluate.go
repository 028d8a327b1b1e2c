package ir

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"
)

// Evaluator runs a verified program in Go, with every value a float64. It knows
// no pass and no schedule, and it is what compiled code is judged against.
type Evaluator struct {
	stages map[*Tensor]*Stage
	loops  map[*Loop][]*Stage
	values map[*Tensor][]float64
	source func(*Tensor) []float64
}

// NewEvaluator returns an evaluator that asks source for the row-major values
// of each tensor when it is first needed. Where source returns nil, a computed
// tensor comes from its stage, and an input or parameter is an error. An axis ends at its limit, and leaves no gap.
func NewEvaluator(p *Program, source func(*Tensor) []float64) *Evaluator {
	loops := map[*Loop][]*Stage{}
	for _, s := range p.Stages {
		loops[s.Loop] = append(loops[s.Loop], s)
	}
	return &Evaluator{stages: p.Definitions(), loops: loops, values: map[*Tensor][]float64{}, source: source}
}

// Values returns the elements of t in row-major order. It runs only the stages that t needs.
func (ev *Evaluator) Values(t *Tensor) ([]float64, error) {
	if values, ok := ev.values[t]; ok {
		return values, nil
	}
	shape, err := ev.Shape(t)
	if err != nil {
		return nil, err
	}
	switch given := ev.source(t); {
	case given != nil && len(given) != count(shape):
		return nil, fmt.Errorf("%d values for %q of shape %v", len(given), t.name, shape)
	case given != nil || count(shape) == 0:
		ev.values[t] = given
	case t.role == Constant:
		ev.values[t] = make([]float64, t.Len())
		for i := range ev.values[t] {
			ev.values[t][i] = t.element(i)
		}
	case ev.stages[t] == nil:
		return nil, fmt.Errorf("no values for %q", t.name)
	default:
		if err := ev.compute(ev.stages[t]); err != nil {
			return nil, err
		}
	}
	return ev.values[t], nil
}

// Shape returns the shape of t in this run.
func (ev *Evaluator) Shape(t *Tensor) ([]int, error) {
	if err := ev.fetchSizes(t.sizes); err != nil {
		return nil, err
	}
	return t.exact.Given(ev.sizeOf), nil
}

func (ev *Evaluator) fetchSizes(sizes []*Size) error {
	for _, size := range sizes {
		if _, err := ev.Values(size.tensor); err != nil {
			return err
		}
	}
	return nil
}

// sizeOf returns the value of a size that has been fetched.
func (ev *Evaluator) sizeOf(s *Size) int { return int(ev.values[s.tensor][0]) }

func count(shape []int) int { return Dims(shape...).Len().offset }

// Element returns the element of t at a row-major position. For a Map or Reduce
// outside a loop it computes only that element, from the whole of what the stage reads.
func (ev *Evaluator) Element(t *Tensor, position int) (float64, error) {
	s := ev.stages[t]
	if s == nil || s.Loop != nil || s.Kind.IsOrdered() {
		values, err := ev.Values(t)
		if err != nil {
			return 0, err
		}
		return values[position], nil
	}
	if err := ev.fetchOperands(s); err != nil {
		return 0, err
	}
	m := ev.newMachine(s, nil)
	for d := len(s.Axes) - 1; d >= 0; d-- {
		m.values[d], position = position%m.shape[d], position/m.shape[d]
	}
	return m.elements()[0], nil
}

// compute runs s, or the whole loop that it is in.
func (ev *Evaluator) compute(s *Stage) (err error) {
	stages := []*Stage{s}
	if s.Loop != nil {
		stages = ev.loops[s.Loop]
	}
	for _, s := range stages {
		shape, err := ev.Shape(s.Out)
		if err != nil {
			return err
		}
		ev.values[s.Out] = slices.Repeat([]float64{s.Reducer.Identity(s.Out.dtype).number}, count(shape))
	}
	for _, s := range stages {
		if err = cmp.Or(err, ev.fetchOperands(s)); s.Kind == Append {
			before, failure := ev.Values(s.Base)
			ev.values[s.Out], err = slices.Clone(before), cmp.Or(err, failure)
		}
	}
	switch {
	case err != nil:
		for _, s := range stages {
			delete(ev.values, s.Out)
		}
	case s.Loop != nil:
		ev.runLoop(s.Loop)
	default:
		ev.runStage(s)
	}
	return err
}

func (ev *Evaluator) fetchOperands(s *Stage) error {
	for _, t := range s.Operands() {
		if _, err := ev.Values(t); err != nil {
			return err
		}
	}
	return nil
}

func (ev *Evaluator) runLoop(loop *Loop) {
	var machines []*machine
	for _, s := range ev.loops[loop] {
		machines = append(machines, ev.newMachine(s, stripVariable(s)))
	}
	steps := machines[0].shape[0]
	for step := range steps {
		if loop.Reverse {
			step = steps - 1 - step
		}
		for _, m := range machines {
			out := ev.values[m.stage.Out]
			size := len(out) / steps
			m.restrict(loop.Step, step, step+1)
			m.run(out)
			orderLines(m.stage, m.shape, out[step*size:][:size])
		}
	}
}

// runStage shares a large stage among the cores. Each element is still computed by one, in the same order.
func (ev *Evaluator) runStage(s *Stage) {
	const leastShare = 1 << 16 // points
	out, along := ev.values[s.Out], stripVariable(s)
	divided, parts, length := separatingVariable(s, along), 1, 0
	if divided != nil {
		length = divided.size.Given(ev.sizeOf).offset
		parts = max(1, min(runtime.GOMAXPROCS(0), length, Volume(s.Vars())/leastShare))
	}
	var running sync.WaitGroup
	for part := range parts {
		m := ev.newMachine(s, along)
		if parts == 1 {
			m.run(out)
			break
		}
		m.restrict(divided, part*length/parts, (part+1)*length/parts)
		running.Go(func() { m.run(out) })
	}
	running.Wait()
	orderLines(s, s.Out.exact.Given(ev.sizeOf), out)
}

// separatingVariable returns the longest variable, other than one, whose values write to different elements, or nil.
func separatingVariable(s *Stage, other *Var) (longest *Var) {
	for _, v := range s.Vars() {
		if v != other && slices.ContainsFunc(s.Written(), v.Index().Equal) && (longest == nil || v.extent > longest.extent) {
			longest = v
		}
	}
	return longest
}
