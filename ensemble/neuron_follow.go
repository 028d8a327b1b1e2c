package ensemble

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/frontend/neuron"
	"github.com/latte/latte/internal/ir"
)

// follow gives the axes of an ensemble that repeat the written length of what they index the length that it has now.
// An axis that indexes nothing, neither a source nor a parameter, is a position in what the neuron sees whole.
// It refuses a connection that relies on a written length in any other way, since it would read the wrong elements.
func (e Ensemble) follow(l *lowering, w wiring, scope neuron.Scope, in []*ir.Tensor, written ir.Shape, units []int) (ir.Shape, error) {
	axes, shape := ir.NewVars("i", written), slices.Clone(written)
	scope.Axes = map[string]ir.Index{}
	for a, v := range axes {
		scope.Axes[e.Shape[a].Name] = v.Index()
	}
	uses, err := e.subscripts(l, w, scope, in)
	if err != nil {
		return nil, err
	}
	adapts := func(a int) bool { return len(w.sizes[a].Sources) > 0 || !shape[a].Equal(written[a]) }
	free := make([]bool, len(axes))
	for a, v := range axes {
		free[a] = !slices.Contains(units, a) && !slices.ContainsFunc(uses, func(u subscript) bool { return u.Start.Uses(v) || u.Size.Uses(v) })
	}
	uses = slices.DeleteFunc(uses, func(u subscript) bool { return u.written.Equal(u.now) })
	for _, u := range uses {
		for a, v := range axes {
			indexes := u.advances(v) || free[a] && u.Size.Equal(u.now) && !adapts(a)
			if len(w.sizes[a].Sources) > 0 || !indexes || !written[a].Equal(u.written) {
				continue
			}
			if !adapts(a) {
				shape[a] = u.now
			} else if !l.builder.Same(shape[a], u.now) {
				return nil, u.connection.wrap(fmt.Errorf("%s has size %v here, but %v in an earlier connection", e.Shape[a].Name, u.now, shape[a]))
			}
		}
	}
	for _, u := range uses {
		moves, follows := false, false
		for a, v := range axes {
			moves, follows = moves || u.advances(v), follows || u.advances(v) && adapts(a)
		}
		if moves && !follows || !moves && u.namesEnd {
			return nil, u.connection.wrap(fmt.Errorf("axis %d of its source now has the length %v, but the ensemble is written for %v: use %s.shape[%[1]d] in place of the number",
				u.axis, u.now, u.written, u.source))
		}
	}
	return shape, nil
}

// subscript is what a connection takes of one axis of its source.
type subscript struct {
	neuron.Span
	connection   Connection
	source       string
	axis         int
	written, now ir.Index
	namesEnd     bool // it has the last written position as a number
}

func (u subscript) advances(v *ir.Var) bool {
	return u.Start.Uses(v) && u.Start.Scale(v) >= 0 || u.Size.Uses(v)
}

func (e Ensemble) subscripts(l *lowering, w wiring, scope neuron.Scope, in []*ir.Tensor) (uses []subscript, err error) {
	before := scope
	before.Shapes = map[string]ir.Shape{}
	for n, x := range in {
		if x != nil {
			before.Shapes[w.sources[n]] = l.writtenItem(x)
		}
	}
	for n, f := range w.connections {
		if slices.ContainsFunc(f.Sources, func(source string) bool { return scope.Shapes[source] == nil }) {
			continue
		}
		spans, err := f.Spans(scope)
		old, oldErr := f.Spans(before)
		if err = cmp.Or(err, oldErr); err != nil {
			return nil, e.Connect[n].wrap(err)
		}
		for d, now := range scope.Shapes[f.Sources[0]] {
			u := subscript{neuron.All(now), e.Connect[n], f.Sources[0], d, before.Shapes[f.Sources[0]][d], now, false}
			if d < len(spans) {
				u.Span = spans[d]
				end := u.Start.Offset() + max(0, (u.Size.Offset()-1)*u.Step)
				u.namesEnd = u.Start.Equal(old[d].Start) && u.Size.Equal(old[d].Size) && end > 0 && u.written.Equal(ir.Fixed(end+1))
			}
			uses = append(uses, u)
		}
	}
	return uses, nil
}
