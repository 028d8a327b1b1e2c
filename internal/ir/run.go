package ir

import (
	"cmp"
	"math"
	"slices"
)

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

// run computes the stage into out. For a Scan or Sort that is only its body.
func (m *machine) run(out []float64) {
	s := m.stage
	if s.Kind == Scatter {
		m.each(0, len(m.variables), func() { m.scatter(out) })
		return
	}
	m.each(0, len(s.Axes), func() {
		elements := m.elements()
		for p, position := range m.locate(m.target, m.shape) {
			out[position] = elements[p]
		}
	})
}

func (m *machine) scatter(out []float64) {
	s, values := m.stage, m.body()
	op, sums := s.Reducer.Op(), s.Reducer == Sum && s.Out.dtype.IsFloat()
	for p, position := range m.locate(m.target, m.shape) {
		switch {
		case position < 0:
		case sums:
			out[position] += values[p]
		default:
			out[position] = op.apply(s.Out.dtype, out[position], values[p])
		}
	}
}

// orderLines replaces the body of a Scan or Sort, or one step of it, by the result.
func orderLines(s *Stage, shape []int, body []float64) {
	if s.Kind != Scan && s.Kind != Sort {
		return
	}
	stride := count(shape[s.Along+1:])
	for start := 0; start < len(body); start += count(shape[s.Along:]) {
		for offset := range stride {
			orderLine(s, body[start+offset:], shape[s.Along], stride)
		}
	}
}

func orderLine(s *Stage, line []float64, length, stride int) {
	order := make([]int, length)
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
