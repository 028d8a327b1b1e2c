package ir

import "slices"

// maxStrip is the most points that a machine evaluates at once.
const maxStrip = 128

// outside marks a position that is not in its tensor. It stays negative when a position is added to it.
const outside = -1 << 62

// machine evaluates one stage's expressions at a strip of points, which differ in one variable: that spreads
// the cost of interpreting them. Each distinct node is an instruction, with a register that holds it at each point.
type machine struct {
	stage        *Stage
	shape        []int // of its tensor
	sizeOf       func(*Size) int
	variables    []*Var
	firsts, ends []int // of the variables' ranges
	values       []int // that the variables have now
	along        *Var  // the variable that differs within a strip, or nil
	strip        []int // its values

	code      []func(results []float64)
	registers [][]float64
	slots     map[Key]int
	result    []float64 // the register of the stage's body
	target    []subscript
	positions []int // what locate returns
}

// subscript returns an index at each point of the strip, or just once if it is the same at all.
type subscript func() []int

// newMachine returns the machine of a stage, whose strips run along the given variable if that is not nil.
func (ev *Evaluator) newMachine(s *Stage, along *Var) *machine {
	m := &machine{stage: s, shape: s.Out.exact.Given(ev.sizeOf), sizeOf: ev.sizeOf, variables: s.Vars(), along: along, slots: map[Key]int{}}
	m.firsts, m.ends = make([]int, len(m.variables)), ShapeOf(m.variables).Given(ev.sizeOf)
	width := 1
	if along != nil {
		width = min(along.extent, maxStrip)
	}
	m.values, m.strip, m.positions = make([]int, len(m.variables)), make([]int, width), make([]int, width)
	for _, e := range s.nodes() {
		m.slots[e.key] = len(m.code)
		m.code, m.registers = append(m.code, m.instruction(e, ev.values[e.tensor])), append(m.registers, make([]float64, width))
	}
	m.result, m.target = m.registers[m.slots[s.Body.key]], m.subscripts(s.Written())
	return m
}

// restrict gives a variable, other than that of the strips, only the values from first up to end.
func (m *machine) restrict(v *Var, first, end int) {
	n := slices.Index(m.variables, v)
	m.firsts[n], m.ends[n] = first, end
}

// each calls visit for every strip of the variables from first up to end.
func (m *machine) each(first, end int, visit func()) {
	switch {
	case first == end:
		visit()
	case m.variables[first] == m.along:
		for start := 0; start < m.ends[first]; start += maxStrip {
			m.strip = m.strip[:min(maxStrip, m.ends[first]-start)]
			for p := range m.strip {
				m.strip[p] = start + p
			}
			m.each(first+1, end, visit)
		}
	default:
		for value := m.firsts[first]; value < m.ends[first]; value++ {
			m.values[first] = value
			m.each(first+1, end, visit)
		}
	}
}

// body runs every instruction and returns the values of the stage's body.
func (m *machine) body() []float64 {
	for slot, instruction := range m.code {
		instruction(m.registers[slot][:len(m.strip)])
	}
	return m.result[:len(m.strip)]
}

func (m *machine) instruction(e *Expr, elements []float64) func(results []float64) {
	at := m.subscripts(e.at)
	var args [][]float64
	for _, arg := range e.args {
		args = append(args, m.registers[m.slots[arg.key]])
	}
	switch e.op {
	case OpConst:
		return func(results []float64) { fill(results, e.number) }
	case OpRead:
		shape := e.tensor.exact.Given(m.sizeOf)
		return func(results []float64) {
			for p, position := range m.locate(at, shape) {
				if results[p] = e.number; position >= 0 {
					results[p] = elements[position]
				}
			}
		}
	case OpValue:
		return ofIndex(at[0], func(_, i int) float64 { return float64(i) })
	case OpInRange:
		return ofIndex(at[0], func(_, i int) float64 { return truth(i >= 0 && i < int(e.number)) })
	case OpChoose:
		return ofIndex(at[0], func(p, i int) float64 { return args[chosen(i, len(args))][p] })
	case OpSelect:
		return func(results []float64) {
			for p := range results {
				results[p] = args[2-int(args[0][p])][p]
			}
		}
	}
	return func(results []float64) { e.op.applyAll(e.dtype, results, args[0], args[len(args)-1]) }
}

// ofIndex returns the instruction whose result at point p is a function of an index there.
func ofIndex(at subscript, f func(p, i int) float64) func(results []float64) {
	return func(results []float64) {
		index := at()
		for p := range results {
			results[p] = f(p, index[min(p, len(index)-1)])
		}
	}
}

// applyAll is apply at each point. Nearly all the work of a net is in the first two cases.
func (op Op) applyAll(dtype DType, results, a, b []float64) {
	switch {
	case op == OpAdd && dtype.IsFloat():
		for p := range results {
			results[p] = a[p] + b[p]
		}
	case op == OpMul && dtype.IsFloat():
		for p := range results {
			results[p] = a[p] * b[p]
		}
	default:
		for p := range results {
			results[p] = op.apply(dtype, a[p], b[p])
		}
	}
}

// locate returns the row-major position that the subscripts name at each point, or a negative one if it is outside.
func (m *machine) locate(at []subscript, shape []int) []int {
	positions, common, stride := m.positions[:len(m.strip)], 0, 1
	clear(positions)
	step := func(position, i, size int) int {
		if i < 0 || i >= size {
			return outside
		}
		return position + i*stride
	}
	for d, size := range slices.Backward(shape) {
		if index := at[d](); len(index) == 1 {
			common = step(common, index[0], size)
		} else {
			for p, i := range index {
				positions[p] = step(positions[p], i, size)
			}
		}
		stride *= size
	}
	for p := range positions {
		positions[p] += common
	}
	return positions
}

func (m *machine) subscripts(at []Index) []subscript {
	subscripts := make([]subscript, len(at))
	for d, i := range at {
		subscripts[d] = m.index(i)
	}
	return subscripts
}

// computed returns a subscript that depends on what i does, and that compute works out.
func (m *machine) computed(i Index, compute func(results []int)) subscript {
	results, varies := make([]int, len(m.positions)), i.Uses(m.along)
	return func() []int {
		count := 1
		if varies {
			count = len(m.strip)
		}
		compute(results[:count])
		return results[:count]
	}
}

func (m *machine) index(i Index) subscript {
	atoms := make([]subscript, len(i.terms))
	for k, term := range i.terms {
		atoms[k] = m.atom(term.Atom)
	}
	if len(atoms) == 1 && i.terms[0].Scale == 1 && i.offset == 0 {
		return atoms[0]
	}
	return m.computed(i, func(sums []int) {
		fill(sums, i.offset)
		for k, term := range i.terms {
			values := atoms[k]()
			for p := range sums {
				sums[p] += term.Scale * values[min(p, len(values)-1)]
			}
		}
	})
}

func (m *machine) atom(a *Atom) subscript {
	switch {
	case a.kind == AtomVar && a.variable == m.along:
		return func() []int { return m.strip }
	case a.kind == AtomVar:
		value := m.values[slices.Index(m.variables, a.variable):][:1]
		return func() []int { return value }
	case a.kind == AtomSize:
		value := []int{m.sizeOf(a.size)}
		return func() []int { return value }
	case a.kind == AtomData:
		data := m.registers[m.slots[a.data.key]]
		return m.computed(a.Index(), func(results []int) {
			for p := range results {
				results[p] = int(max(-unbounded, min(data[p], unbounded)))
			}
		})
	}
	inner := m.index(a.inner)
	return m.computed(a.Index(), func(results []int) {
		for p, dividend := range inner() {
			if results[p] = floorDiv(dividend, a.divisor); a.kind == AtomMod {
				results[p] = dividend - results[p]*a.divisor
			}
		}
	})
}

func fill[T any](items []T, value T) {
	for n := range items {
		items[n] = value
	}
}
