package ensemble

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/latte/latte/internal/frontend/neuron"
	"github.com/latte/latte/ir"
)

// Ensemble is a layer that is an array of neurons. This one is a padded convolution, if each neuron weighs its inputs:
//
//	ensemble.Ensemble{
//		Neuron:  weighted,
//		Shape:   []ensemble.Axis{{Name: "o", Size: 8}, {Name: "y", Size: 28}, {Name: "x", Size: 28}},
//		Connect: []ensemble.Connection{{Field: "inputs", To: "image[:, y-1:y+2, x-1:x+2]"}},
//		Share:   map[string][]string{"weight": {"y", "x"}, "bias": {"y", "x"}},
//	}
type Ensemble struct {
	Neuron Neuron
	// Shape lists the axes of one item, in storage order.
	Shape   []Axis
	Connect []Connection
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
	// Subscripts are affine in the ensemble's axes, and the window's size is constant.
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
	if len(w.sources) == 0 {
		return w, errors.New(`an ensemble needs a source: add a connection such as inputs: "x[:]"`)
	}
	return w, e.checkNames()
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

func (e Ensemble) axisNames() []string {
	names := make([]string, len(e.Shape))
	for d, a := range e.Shape {
		names[d] = a.Name
	}
	return names
}

func (e Ensemble) checkNames() error {
	names := e.axisNames()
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
		if c.backward == nil {
			out = c.trace.Finish(s.builder.Layer(), value)
			return
		}
		out = c.trace.Store(s.builder.Layer(), value)
		c.check(c.trace.SetBackward(out, c.backward))
	})
	return out, err
}

// wire settles the ensemble's shape, starts its trace, and connects its fields.
func (c *Cell) wire(w wiring, in []*ir.Tensor) error {
	e := c.ensemble
	scope := neuron.Scope{Shapes: map[string][]int{}, Axes: map[string]ir.Index{}, Args: e.Args}
	for n, source := range w.sources {
		if in[n].Rank() == 0 {
			return fmt.Errorf("%s is one number for the whole batch, but a neuron reads from its own item", source)
		}
		scope.Shapes[source] = in[n].Shape()[1:]
	}
	for d, f := range w.sizes {
		size, err := f.Size(scope)
		if err == nil && size < 1 {
			err = fmt.Errorf("a size is at least 1, not %d", size)
		}
		if err != nil {
			return e.Shape[d].wrap(err)
		}
		c.shape = append(c.shape, size)
	}
	if err := checkShape(append([]int{in[0].Dim(0)}, c.shape...)); err != nil {
		return err
	}
	c.trace = neuron.NewTrace(c.scope.builder, in[0].Dim(0), c.shape)
	for d, i := range c.trace.Position() {
		scope.Axes[e.Shape[d].Name] = i
	}
	for n, f := range w.connections {
		spans, err := f.Spans(scope)
		if err == nil {
			c.fields[e.Connect[n].Field], err = c.trace.Connect(in[slices.Index(w.sources, f.Sources[0])], spans, borders[e.Border], e.Fill)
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
