package judge

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
)

// Limited returns the cases with limits on some of their axes, so that every form in the suite is also tried at sizes known
// only at run time. All axes of one extent get one limit. A case then means something else, but the evaluator still knows what.
func Limited(seed int, cases []Case) (limited []Case) {
	for n, c := range cases {
		limited = append(limited, Case{fmt.Sprint(c.Name, " limited ", seed), func(m *maker) {
			c.build(m)
			m.limit(rand.New(rand.NewPCG(uint64(seed), uint64(n))))
		}})
	}
	return limited
}

// size returns a size that each call gives.
func (m *maker) size(least, most, typical int) ir.Index {
	n := ir.NewSize(fmt.Sprint("n", len(m.sizes)), least, most, typical)
	m.sizes = append(m.sizes, n.Sizes()...)
	return n
}

// limit rebuilds the program with limits in the place of up to three extents.
func (m *maker) limit(random *rand.Rand) {
	p, limits := m.Program(), map[int]ir.Index{}
	var extents []int
	for _, s := range p.Stages {
		extents = append(extents, slices.DeleteFunc(ir.Extents(s.Vars()), func(extent int) bool { return extent < 2 })...)
	}
	for range min(len(extents), 1+random.IntN(3)) {
		extent := extents[random.IntN(len(extents))]
		least, typical := random.IntN(2), 1+random.IntN(extent)
		if limits[extent] = m.size(least, extent, typical); random.IntN(4) == 0 {
			limits[extent] = m.size(2*least, 2*extent+1, 2*typical).Div(2)
		}
	}
	l := limiter{limits, map[*ir.Tensor]*ir.Tensor{}, map[*ir.Var]*ir.Var{}, map[*ir.Loop]*ir.Loop{}}
	for _, update := range p.Updates { // a parameter keeps its shape
		p.Outputs = append(p.Outputs, ir.Output{Name: "next " + update.Target.Name(), Tensor: update.Value})
	}
	p.Updates, p.Checks, p.Gradients = nil, nil, nil
	for n, s := range p.Stages {
		p.Stages[n] = l.stage(s)
	}
	for n, output := range p.Outputs {
		p.Outputs[n].Tensor = l.tensor(output.Tensor)
	}
}

type limiter struct {
	limits  map[int]ir.Index
	tensors map[*ir.Tensor]*ir.Tensor
	vars    map[*ir.Var]*ir.Var
	loops   map[*ir.Loop]*ir.Loop
}

func (l limiter) length(extent int) ir.Index {
	if limit, ok := l.limits[extent]; ok {
		return limit
	}
	return ir.Fixed(extent)
}

func (l limiter) tensor(t *ir.Tensor) *ir.Tensor {
	if t.Role() == ir.Param || t.Role() == ir.Constant {
		return t
	}
	if l.tensors[t] == nil {
		shape := t.Lengths()
		for d, extent := range t.Shape() {
			shape[d] = l.length(extent)
		}
		l.tensors[t] = ir.NewShaped(t.Role(), t.Name(), t.DType(), shape)
	}
	return l.tensors[t]
}

func (l limiter) variables(vars ...*ir.Var) (limited []*ir.Var) {
	for _, v := range vars {
		if l.vars[v] == nil {
			l.vars[v] = ir.NewVarBelow(v.Name(), l.length(v.Extent()))
		}
		limited = append(limited, l.vars[v])
	}
	return limited
}

func (l limiter) stage(s *ir.Stage) *ir.Stage {
	limited := s.Substitute(ir.Bind(s.Vars(), ir.Indices(l.variables(s.Vars()...)))).Rewrite(func(e *ir.Expr) *ir.Expr {
		if e.Op() == ir.OpRead {
			return l.tensor(e.Tensor()).AtOr(e.Number(), e.Indices()...)
		}
		return e
	})
	if s.Loop != nil && l.loops[s.Loop] == nil {
		l.loops[s.Loop] = &ir.Loop{Step: l.variables(s.Loop.Step)[0], Reverse: s.Loop.Reverse}
	}
	limited.Out, limited.Axes, limited.Over, limited.Loop = l.tensor(s.Out), l.variables(s.Axes...), l.variables(s.Over...), l.loops[s.Loop]
	return limited
}

// calls returns the values of each call of the case. With sizes, a long call leaves its
// values in the arena for the short ones: the most of each, the least, and some between.
func (m *maker) calls() (calls []Values) {
	if len(m.sizes) == 0 {
		return []Values{m.values}
	}
	random := rand.New(rand.NewPCG(1, uint64(len(m.Program().Stages))))
	for call := range 5 {
		values := maps.Clone(m.values)
		for _, size := range m.sizes {
			least, most := size.Index().Bounds()
			value := append([]int{most, least}, least+random.IntN(most-least+1))[min(call, 2)]
			values[size.Tensor().Name()] = array.FromFloats(ir.I64, []float64{float64(value)})
		}
		for _, t := range m.inputs() {
			cut := array.New(t.DType(), t.Lengths().Given(func(s *ir.Size) int { return int(values[s.Tensor().Name()].At(0)) })...)
			copy(cut.Data, m.values[t.Name()].Convert(t.DType()).Data)
			values[t.Name()] = cut
		}
		calls = append(calls, values)
	}
	return calls
}

// inputs returns the inputs that have limits.
func (m *maker) inputs() (inputs []*ir.Tensor) {
	for _, s := range m.Program().Stages {
		inputs = append(inputs, s.Operands()...)
	}
	for _, output := range m.Program().Outputs {
		inputs = append(inputs, output.Tensor)
	}
	return slices.DeleteFunc(inputs, func(t *ir.Tensor) bool { return t.Role() != ir.Input || !t.IsLimited() })
}
