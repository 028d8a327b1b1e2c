package ensemble

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/latte/latte/internal/frontend/neuron"
	"github.com/latte/latte/internal/ir"
)

// Ensemble is a layer that is an array of neurons. This one is a padded convolution, if each neuron weighs its inputs:
//
//	ensemble.Ensemble{
//		Neuron:  weighted,
//		Shape:   []ensemble.Axis{{Name: "o", Size: 8}, {Name: "y", Size: 28}, {Name: "x", Size: 28}},
//		Connect: []ensemble.Connection{{Field: "inputs", To: "image[:, y-1:y+2, x-1:x+2]"}},
//		Share:   map[string][]string{"weight": {"y", "x"}, "bias": {"y", "x"}},
//	}
//
// A connection may name the ensemble itself, or a later layer, if each cycle steps back along one axis, as "h[t-1, d]" does.
type Ensemble struct {
	Neuron Neuron
	// Shape lists the axes of one item, in storage order.
	Shape   []Axis
	Connect []Connection
	// Elementwise, in place of Shape, takes the axes from the connections: "x[t, d]" gives the axes t and d the sizes
	// that x has there. A source without subscripts then gives each neuron its own element, and broadcasts as in NumPy.
	Elementwise bool
	// Share lists, for a parameter, the axes along which it is the same.
	Share map[string][]string
	// Fill is what a read outside a source or a window gives.
	Fill float64
	// Border is "fill", or else "clamp" or "reflect" for a read outside a source to give one of its elements.
	Border string `option:"oneof=fill|clamp|reflect"`
	// Args holds numbers for [Cell.Arg], and for the formulas in Shape and Connect.
	Args map[string]float64
}

// Axis is an axis of an [Ensemble].
type Axis struct {
	Name string
	Size int
	// Formula, in place of Size, takes the size from a source's item, as in "image.shape[1] // 2".
	Formula string
}

// Connection gives each neuron a field.
type Connection struct {
	Field string
	// To names a source and selects a window of its item, as in "image[:, 2*y:2*y+3, x]".
	// Subscripts are affine in the ensemble's axes.
	To string
}

var borders = map[string]neuron.Border{"": neuron.Fill, "fill": neuron.Fill, "clamp": neuron.Clamp, "reflect": neuron.Reflect}

// wiring holds an ensemble's formulas, parsed.
type wiring struct {
	connections, sizes []*neuron.Formula
	sources            []string
}

// parse returns as much of the wiring as it can read, and the first mistake.
func (e Ensemble) parse() (wiring, error) {
	var w wiring
	add := func(formulas *[]*neuron.Formula, f *neuron.Formula) {
		*formulas = append(*formulas, f)
		for _, source := range f.Sources {
			if !slices.Contains(w.sources, source) {
				w.sources = append(w.sources, source)
			}
		}
	}
	for _, c := range e.Connect {
		f, err := neuron.ParseConnection(c.To)
		if err != nil {
			return w, c.wrap(err)
		}
		add(&w.connections, f)
	}
	for _, a := range e.Shape {
		f, err := neuron.ParseSize(a.text())
		if err != nil {
			return w, a.wrap(err)
		}
		add(&w.sizes, f)
	}
	if e.Elementwise && len(e.Shape) > 0 {
		return w, errors.New("it has a Shape, but is Elementwise")
	}
	var axes []string
	for _, a := range e.Shape {
		axes = append(axes, a.Name)
	}
	return w, e.checkNames(axes)
}

func (c Connection) wrap(err error) error {
	return fmt.Errorf("connect: %s: %q: %w", c.Field, c.To, err)
}

func (a Axis) wrap(err error) error { return fmt.Errorf("shape: %s: %q: %w", a.Name, a.text(), err) }

func (a Axis) text() string {
	if a.Formula != "" {
		return a.Formula
	}
	return strconv.Itoa(a.Size)
}

func (e Ensemble) checkNames(axes []string) error {
	names := slices.Clone(axes)
	for _, c := range e.Connect {
		names = append(names, c.Field)
	}
	for n, name := range names {
		switch {
		case !neuron.IsName(name):
			return fmt.Errorf("%q cannot name an axis or a field: use letters, digits and _, and no keyword of Python", name)
		case neuron.Reserved(name):
			return fmt.Errorf("%q cannot name an axis or a field: self.%s has a meaning of its own", name, name)
		case slices.Contains(names[:n], name):
			return fmt.Errorf("%q names two of the axes and fields", name)
		}
	}
	return nil
}

func asEnsemble(layer Layer) (Ensemble, bool) {
	if e, ok := layer.(*Ensemble); ok && e != nil {
		return *e, true
	}
	e, ok := layer.(Ensemble)
	return e, ok
}

// Sources names the inputs and layers whose values Build takes, in the order that Connect, and then Shape, first mention them.
func (e Ensemble) Sources() []string {
	w, _ := e.parse() // Build reports the mistake.
	return w.sources
}

// Build implements [Layer].
func (e Ensemble) Build(s *Scope, in []*ir.Tensor) (out *ir.Tensor, err error) {
	w, err := e.parse()
	switch _, known := borders[e.Border]; {
	case err != nil:
		return nil, err
	case e.Neuron == nil:
		return nil, errors.New("its Neuron is nil")
	case !known:
		return nil, unknownName("border", e.Border, []string{"fill", "clamp", "reflect"})
	case len(in) != len(w.sources):
		return nil, fmt.Errorf("it is given %d values for the sources %v", len(in), w.sources)
	}
	c := &Cell{ensemble: e, scope: s, fields: map[string]*neuron.Window{}, params: map[string]*Window{}}
	s.neuron = e.Neuron.position()
	err = c.try(func() {
		c.check(c.wire(w, in))
		value := e.Neuron(c)
		if value == nil {
			c.check(errors.New("its neuron returned no value"))
		}
		c.check(c.checkUsed(w))
		out = c.finish(value)
	})
	return out, err
}

// finish adds the stages that give each neuron its value. On a cycle they define the tensor that other layers were promised.
func (c *Cell) finish(value *ir.Expr) *ir.Tensor {
	name := c.scope.builder.Layer()
	out := c.scope.lowering.values[name]
	switch {
	case out != nil && !item(out).Equal(c.shape):
		c.check(errShapeUnknown)
	case out == nil && c.backward == nil:
		return c.trace.Finish(name, value)
	case out == nil:
		out = c.trace.NewResult(name)
	}
	if c.trace.Store(out, value); c.backward != nil {
		c.check(c.trace.SetBackward(out, c.backward))
	}
	return out
}

// wire settles the ensemble's shape, starts its trace, and connects its fields.
func (c *Cell) wire(w wiring, in []*ir.Tensor) error {
	e, l := c.ensemble, c.scope.lowering
	scope, err := e.scope(w, in)
	if err == nil {
		c.axes, c.shape, err = e.axes(l, c.scope.node, w, scope, in)
	}
	if err == nil {
		err = l.checkShape(append(ir.Shape{l.batch(in)}, c.shape...))
	}
	if err != nil {
		return err
	}
	if c.written = c.shape; l.written != nil && c.scope.node.isEnsemble() {
		c.written = item(l.written.values[c.scope.node.name])
	}
	c.trace = neuron.NewTrace(c.scope.builder, l.batch(in), c.shape)
	for d, i := range c.trace.Position() {
		scope.Axes[c.axes[d]] = i
	}
	for n, f := range w.connections {
		source := in[slices.Index(w.sources, f.Sources[0])]
		if l.onCycle[source] {
			c.trace.MarkRecurrent(source)
		}
		spans, err := f.Spans(scope)
		if e.Elementwise && f.IsBare() {
			spans, err = c.ownElement(item(source))
		}
		if err == nil {
			c.fields[e.Connect[n].Field], err = c.trace.Connect(source, spans, borders[e.Border], e.Fill)
		}
		if err != nil {
			return e.Connect[n].wrap(err)
		}
	}
	return nil
}

// checkUsed refuses the entries of Share and Args that had no effect, as a misspelt one has not.
func (c *Cell) checkUsed(w wiring) error {
	for _, name := range slices.Sorted(maps.Keys(c.ensemble.Share)) {
		if c.params[name] == nil {
			return fmt.Errorf("share: %w", unknownName("parameter", name, slices.Collect(maps.Keys(c.params))))
		}
	}
	formulas := slices.Concat(w.connections, w.sizes)
	for _, name := range slices.Sorted(maps.Keys(c.ensemble.Args)) {
		if !slices.Contains(c.args, name) && !slices.ContainsFunc(formulas, func(f *neuron.Formula) bool { return f.Mentions(name) }) {
			return fmt.Errorf("args: %w", unknownName("constant", name, c.args))
		}
	}
	return nil
}
