package ir

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// Evaluator runs a verified program in Go, with every value a float64. It is
// slow and plain, and it is what compiled code is judged against.
type Evaluator struct {
	program *Program
	stages  map[*Tensor]*Stage
	values  map[*Tensor][]float64
	source  func(*Tensor) []float64
}

// NewEvaluator returns an evaluator that asks source for the row-major values
// of each tensor when it is first needed. Where source returns nil, a computed
// tensor comes from its stage, and an input or parameter is an error.
func NewEvaluator(p *Program, source func(*Tensor) []float64) *Evaluator {
	return &Evaluator{program: p, stages: p.Definitions(), values: map[*Tensor][]float64{}, source: source}
}

// Values returns the elements of t in row-major order. It runs only the stages that t needs.
func (ev *Evaluator) Values(t *Tensor) ([]float64, error) {
	if values, ok := ev.values[t]; ok {
		return values, nil
	}
	switch given := ev.source(t); {
	case given != nil && len(given) != t.Len():
		return nil, fmt.Errorf("%d values for %q of shape %v", len(given), t.name, t.shape)
	case given != nil || t.Len() == 0:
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

// Element returns the element of t at a row-major position. For a Map or Reduce
// outside a loop it computes only that element, from the whole of what the stage reads.
func (ev *Evaluator) Element(t *Tensor, position int) (float64, error) {
	s := ev.stages[t]
	if s == nil || s.Loop != nil || s.Kind > Reduce {
		values, err := ev.Values(t)
		if err != nil {
			return 0, err
		}
		return values[position], nil
	}
	m, err := ev.machine(s)
	if err != nil {
		return 0, err
	}
	for d := len(s.Axes) - 1; d >= 0; d-- {
		m.vars[d], position = position%s.Axes[d].extent, position/s.Axes[d].extent
	}
	return m.element(), nil
}

// compute runs s, or the whole loop that it is in.
func (ev *Evaluator) compute(s *Stage) error {
	stages := []*Stage{s}
	if s.Loop != nil {
		stages = slices.DeleteFunc(slices.Clone(ev.program.Stages), func(other *Stage) bool { return other.Loop != s.Loop })
	}
	for _, s := range stages {
		ev.values[s.Out] = slices.Repeat([]float64{s.Reducer.Identity(s.Out.dtype).number}, s.Out.Len())
	}
	machines := make([]*machine, len(stages))
	for k, s := range stages {
		var err error
		if machines[k], err = ev.machine(s); err != nil {
			for _, s := range stages {
				delete(ev.values, s.Out)
			}
			return err
		}
	}
	if s.Loop == nil {
		machines[0].run(ev.values[s.Out], 0)
		return nil
	}
	for step := range s.Loop.Step.extent {
		if s.Loop.Reverse {
			step = s.Loop.Step.extent - 1 - step
		}
		for _, m := range machines {
			m.vars[0] = step
			m.run(ev.values[m.stage.Out], 1)
		}
	}
	return nil
}

// run computes the stage into out, with its first variables held as they are.
func (m *machine) run(out []float64, held int) {
	s := m.stage
	axes := len(s.Axes)
	here := func() int { return position(m.vars[:axes], s.Out.shape) }
	switch s.Kind {
	case Map, Reduce:
		m.each(held, axes, func() { out[here()] = m.element() })
	case Scatter:
		m.each(held, len(m.vars), func() {
			value := m.body()
			if at := m.locate(m.target, s.Out.shape); at >= 0 {
				out[at] = s.Reducer.Op().apply(s.Out.dtype, out[at], value)
			}
		})
	case Scan, Sort:
		m.each(held, axes, func() { out[here()] = m.body() })
		stride := Volume(s.Axes[s.Along+1:])
		m.each(held, axes, func() {
			if m.vars[s.Along] == 0 {
				alongLine(s, out[here():], stride)
			}
		})
	}
}

// alongLine replaces one line of a Scan's or Sort's body by the result.
func alongLine(s *Stage, line []float64, stride int) {
	order := make([]int, s.Axes[s.Along].extent)
	for k := range order {
		order[k] = k
		if s.Kind == Scan && k > 0 {
			line[k*stride] = s.Reducer.Op().apply(s.Out.dtype, line[(k-1)*stride], line[k*stride])
		}
	}
	if s.Kind == Scan {
		return
	}
	slices.SortStableFunc(order, func(j, k int) int {
		if s.Reducer == ArgMin {
			j, k = k, j
		}
		return cmp.Compare(-line[j*stride], -line[k*stride]) // Compare puts NaN first
	})
	for k, from := range order {
		line[k*stride] = float64(from)
	}
}

// element computes one element of a Map or Reduce.
func (m *machine) element() float64 {
	s := m.stage
	if s.Kind == Map {
		return m.body()
	}
	result, best, count := s.Reducer.Identity(s.Body.dtype).number, 0, 0
	m.each(len(s.Axes), len(m.vars), func() {
		next := s.Reducer.Op().apply(s.Body.dtype, result, m.body())
		if next != result && !math.IsNaN(result) {
			best = count
		}
		result, count = next, count+1
	})
	if s.Reducer.IsArg() {
		return float64(best)
	}
	return result
}

// each calls visit for every value of the variables from first up to end.
func (m *machine) each(first, end int, visit func()) {
	if first == end {
		visit()
		return
	}
	for value := range m.extents[first] {
		m.vars[first] = value
		m.each(first+1, end, visit)
	}
}

func position(at, shape []int) int {
	flat := 0
	for d, i := range at {
		flat = flat*shape[d] + i
	}
	return flat
}
