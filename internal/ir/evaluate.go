package ir

import (
	"cmp"
	"fmt"
	"math"
	"slices"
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
// tensor comes from its stage, and an input or parameter is an error.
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
	if s == nil || s.Loop != nil || s.Kind.IsOrdered() {
		values, err := ev.Values(t)
		if err != nil {
			return 0, err
		}
		return values[position], nil
	}
	m, err := ev.machine(s, nil)
	if err != nil {
		return 0, err
	}
	for d := len(s.Axes) - 1; d >= 0; d-- {
		m.values[d], position = position%s.Axes[d].extent, position/s.Axes[d].extent
	}
	return m.elements()[0], nil
}

// compute runs s, or the whole loop that it is in.
func (ev *Evaluator) compute(s *Stage) error {
	stages := []*Stage{s}
	if s.Loop != nil {
		stages = ev.loops[s.Loop]
	}
	for _, s := range stages {
		ev.values[s.Out] = slices.Repeat([]float64{s.Reducer.Identity(s.Out.dtype).number}, s.Out.Len())
	}
	machines := make([]*machine, len(stages))
	for k, s := range stages {
		var err error
		if machines[k], err = ev.machine(s, stripVariable(s)); err != nil {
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
			m.values[0] = step
			m.run(ev.values[m.stage.Out], 1)
		}
	}
	return nil
}

// stripVariable returns the longest variable whose points need not be taken in order, or nil.
func stripVariable(s *Stage) (longest *Var) {
	candidates := s.Axes
	if s.Kind == Scatter {
		candidates = s.Over
	}
	for _, v := range candidates {
		if (s.Loop == nil || v != s.Loop.Step) && (longest == nil || min(v.extent, maxStrip) >= min(longest.extent, maxStrip)) {
			longest = v
		}
	}
	return longest
}

// run computes the stage into out, with its first variables held as they are.
func (m *machine) run(out []float64, held int) {
	s := m.stage
	if s.Kind == Scatter {
		m.each(held, len(m.variables), func() { m.scatter(out) })
		return
	}
	m.each(held, len(s.Axes), func() {
		elements := m.elements()
		for p, position := range m.locate(m.target, s.Out.shape) {
			out[position] = elements[p]
		}
	})
	if s.Kind == Scan || s.Kind == Sort {
		if size := Volume(s.Axes[held:]); held > 0 {
			out = out[m.values[0]*size:][:size]
		}
		stride := Volume(s.Axes[s.Along+1:])
		for start := 0; start < len(out); start += Volume(s.Axes[s.Along:]) {
			for offset := range stride {
				alongLine(s, out[start+offset:], stride)
			}
		}
	}
}

func (m *machine) scatter(out []float64) {
	s, values := m.stage, m.body()
	op, sums := s.Reducer.Op(), s.Reducer == Sum && s.Out.dtype.IsFloat()
	for p, position := range m.locate(m.target, s.Out.shape) {
		switch {
		case position < 0:
		case sums:
			out[position] += values[p]
		default:
			out[position] = op.apply(s.Out.dtype, out[position], values[p])
		}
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

// elements returns the body at each point of the strip, reduced if the stage is a Reduce.
func (m *machine) elements() []float64 {
	s := m.stage
	if s.Kind != Reduce {
		return m.body()
	}
	op, dtype := s.Reducer.Op(), s.Body.dtype
	results := slices.Repeat([]float64{s.Reducer.Identity(dtype).number}, len(m.strip))
	if !s.Reducer.IsArg() {
		m.each(len(s.Axes), len(m.variables), func() { op.applyAll(dtype, results, results, m.body()) })
		return results
	}
	winners, count := make([]float64, len(m.strip)), 0.0
	m.each(len(s.Axes), len(m.variables), func() {
		for p, value := range m.body() {
			next := op.apply(dtype, results[p], value)
			if next != results[p] && !math.IsNaN(results[p]) {
				winners[p] = count
			}
			results[p] = next
		}
		count++
	})
	return winners
}
