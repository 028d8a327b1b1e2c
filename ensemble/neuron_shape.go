package ensemble

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/frontend/neuron"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

var errShapeUnknown = errors.New("its shape depends on that of a layer on its own cycle: give it a shape of numbers, or of the sizes of other sources")

// itemShape returns the ensemble's shape. Sources that have not been built yet are nil.
func (e Ensemble) itemShape(l *lowering, node *Node) (ir.Shape, error) {
	in := l.sources(node)
	w, err := e.parse()
	if err != nil {
		return nil, err
	}
	scope, err := e.scope(w, in)
	if err != nil {
		return nil, err
	}
	_, shape, err := e.axes(l, node, w, scope, in)
	return shape, err
}

// scope returns what the ensemble's formulas know before it has axes.
func (e Ensemble) scope(w wiring, in []*ir.Tensor) (neuron.Scope, error) {
	scope := neuron.Scope{Shapes: map[string]ir.Shape{}, Axes: map[string]ir.Index{}, Args: e.Args}
	for n, source := range w.sources {
		switch {
		case in[n] == nil:
		case in[n].Rank() == 0:
			return scope, fmt.Errorf("%s is one number for the whole batch, but a neuron reads from its own item", source)
		default:
			scope.Shapes[source] = item(in[n])
		}
	}
	return scope, nil
}

// axes returns the names and the sizes of the ensemble's axes.
func (e Ensemble) axes(l *lowering, node *Node, w wiring, scope neuron.Scope, in []*ir.Tensor) (names []string, shape ir.Shape, err error) {
	if e.Elementwise {
		return e.inferAxes(l.builder, w, scope)
	}
	for d, f := range w.sizes {
		if slices.ContainsFunc(f.Sources, func(source string) bool { return scope.Shapes[source] == nil }) {
			return nil, nil, errShapeUnknown
		}
		size, err := f.Size(scope)
		if err == nil && size.Extent() < 1 {
			err = fmt.Errorf("a size is at least 1, not %v", size)
		}
		if err != nil {
			return nil, nil, e.Shape[d].wrap(err)
		}
		names, shape = append(names, e.Shape[d].Name), append(shape, size)
	}
	if err = checkShape(shape.Extents()); err == nil && l.written != nil {
		shape, err = e.follow(l, w, scope, in, shape, l.written.units[node])
	}
	return names, shape, err
}

// inferAxes takes the axes from the connections. In "h[t-1, d]" and "x[t, d]" they are t and d, with the sizes that x has there.
func (e Ensemble) inferAxes(b *ir.Builder, w wiring, scope neuron.Scope) (names []string, shape ir.Shape, err error) {
	sizes := map[string]ir.Index{}
	for n, f := range w.connections {
		item := scope.Shapes[f.Sources[0]]
		for _, name := range f.Variables(scope) {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		for d, name := range f.PlainSubscripts(len(item)) {
			if slices.Contains(names, name) && d < len(item) {
				if earlier, known := sizes[name]; !known {
					sizes[name] = item[d]
				} else if !b.Same(earlier, item[d]) {
					return nil, nil, e.Connect[n].wrap(fmt.Errorf("%s has size %v here, but %v in an earlier connection: give the ensemble a shape", name, item[d], sizes[name]))
				}
			}
		}
	}
	if len(names) == 0 {
		return e.broadcastAxes(b, w, scope)
	}
	for _, name := range names {
		if shape = append(shape, sizes[name]); sizes[name].Extent() == 0 {
			return nil, nil, fmt.Errorf(`no source gives the size of %s, as "x[%s]" would: give the ensemble a shape, as in shape: {%s: 10}`, name, name, name)
		}
	}
	return names, shape, cmp.Or(e.checkNames(names), checkShape(shape.Extents()))
}

// broadcastAxes gives an ensemble whose connections name no axis the shape that its bare sources broadcast to.
func (e Ensemble) broadcastAxes(b *ir.Builder, w wiring, scope neuron.Scope) (names []string, shape ir.Shape, err error) {
	err = errors.New("shape is required, as in shape: {o: 10}, since no source is read element by element; write shape: {} for one neuron")
	known := false
	for n, f := range w.connections {
		switch item := scope.Shapes[f.Sources[0]]; {
		case !f.IsBare():
		case item != nil:
			if shape, err = ops.BroadcastShape(b, shape, item); err != nil {
				return nil, nil, e.Connect[n].wrap(err)
			}
			known = true
		case !known:
			err = errShapeUnknown
		}
	}
	for d := range shape {
		names = append(names, fmt.Sprint("axis", d))
	}
	return names, shape, err
}

// ownElement returns the spans of the element of an item that broadcasting gives the neuron.
func (c *Cell) ownElement(item ir.Shape) (spans []neuron.Span, err error) {
	if both, err := ops.BroadcastShape(c.scope.builder, c.shape, item); err != nil || !c.scope.builder.SameShape(both, c.shape) {
		return nil, fmt.Errorf("items of shape %v do not broadcast to the ensemble's %v: give the source subscripts", item, c.shape)
	}
	for d, i := range c.trace.Position()[len(c.shape)-len(item):] {
		if item[d].Equal(ir.Fixed(1)) {
			i = ir.Index{}
		}
		spans = append(spans, neuron.One(i))
	}
	return spans, nil
}
