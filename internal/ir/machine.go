package ir

import "slices"

// machine evaluates one stage's expressions at one point. Each distinct node is
// an instruction with a register of its own.
type machine struct {
	stage     *Stage
	extents   []int
	vars      []int // the values of Stage.Vars
	code      []func() float64
	registers []float64
	slots     map[Key]int
	result    int
	target    []func() int
}

func (ev *Evaluator) machine(s *Stage) (*machine, error) {
	for _, read := range s.Reads() {
		if _, err := ev.Values(read.tensor); err != nil {
			return nil, err
		}
	}
	vars := s.Vars()
	m := &machine{stage: s, extents: Extents(vars), vars: make([]int, len(vars)), slots: map[Key]int{}}
	for _, e := range s.nodes() {
		m.slots[e.key] = len(m.code)
		m.code = append(m.code, m.instruction(e, ev.values[e.tensor]))
	}
	for _, i := range s.Target {
		m.target = append(m.target, m.index(i))
	}
	m.result, m.registers = m.slots[s.Body.key], make([]float64, len(m.code))
	return m, nil
}

// body runs every instruction and returns the value of the stage's body.
func (m *machine) body() float64 {
	for slot, instruction := range m.code {
		m.registers[slot] = instruction()
	}
	return m.registers[m.result]
}

func (m *machine) instruction(e *Expr, values []float64) func() float64 {
	var at []func() int
	for _, i := range e.at {
		at = append(at, m.index(i))
	}
	var args []int
	for _, arg := range e.args {
		args = append(args, m.slots[arg.key])
	}
	switch e.op {
	case OpConst:
		return func() float64 { return e.number }
	case OpRead:
		return func() float64 {
			if flat := m.locate(at, e.tensor.shape); flat >= 0 {
				return values[flat]
			}
			return e.number
		}
	case OpValue:
		return func() float64 { return float64(at[0]()) }
	case OpInRange:
		return func() float64 { return truth(m.locate(at, []int{int(e.number)}) >= 0) }
	case OpChoose:
		return func() float64 { return m.registers[args[chosen(at[0](), len(args))]] }
	case OpSelect:
		return func() float64 { return m.registers[args[2-int(m.registers[args[0]])]] }
	}
	first, last := args[0], args[len(args)-1]
	return func() float64 { return e.op.apply(e.dtype, m.registers[first], m.registers[last]) }
}

// locate returns the row-major position that the subscripts name, or -1 if it is outside.
func (m *machine) locate(at []func() int, shape []int) int {
	flat := 0
	for d, subscript := range at {
		i := subscript()
		if i < 0 || i >= shape[d] {
			return -1
		}
		flat = flat*shape[d] + i
	}
	return flat
}

func (m *machine) index(i Index) func() int {
	atoms := make([]func() int, len(i.terms))
	for k, term := range i.terms {
		atoms[k] = m.atom(term.Atom)
	}
	return func() int {
		sum := i.offset
		for k, atom := range atoms {
			sum += i.terms[k].Scale * atom()
		}
		return sum
	}
}

func (m *machine) atom(a *Atom) func() int {
	switch a.kind {
	case AtomVar:
		slot := slices.Index(m.stage.Vars(), a.variable)
		return func() int { return m.vars[slot] }
	case AtomData:
		slot := m.slots[a.data.key]
		return func() int { return int(max(-unbounded, min(m.registers[slot], unbounded))) }
	}
	inner := m.index(a.inner)
	if a.kind == AtomDiv {
		return func() int { return floorDiv(inner(), a.divisor) }
	}
	return func() int {
		dividend := inner()
		return dividend - floorDiv(dividend, a.divisor)*a.divisor
	}
}
