package neuron

import (
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Border says what a read outside a source gives.
type Border uint8

// The borders.
const (
	Fill    Border = iota // a constant
	Clamp                 // the nearest element
	Reflect               // the element mirrored about the edge, which is not repeated
)

// Span is what a neuron sees along one axis of a source: Size elements from Start, Step apart.
// The size may differ from neuron to neuron, as that of 0:t+1 does.
type Span struct {
	Start, Size ir.Index
	Step        int
	Drop        bool // a single element, whose axis the window does not have
}

// All is the span of a whole axis.
func All(size ir.Index) Span { return Span{Size: size, Step: 1} }

// One is the span of a single element, which drops its axis.
func One(at ir.Index) Span { return Span{Start: at, Size: ir.Fixed(1), Step: 1, Drop: true} }

// Window is the part of a tensor that one neuron sees: a field, or its share of a parameter.
type Window struct {
	tensor *ir.Tensor
	spans  []Span // one for each of the tensor's axes
	border Border
	fill   float64
}

// Connect returns the window of a source that the spans select from this neuron's
// item. Axes that they leave out at the end are seen whole.
func (t *Trace) Connect(source *ir.Tensor, spans []Span, border Border, fill float64) (*Window, error) {
	shape := source.Lengths()
	switch {
	case len(shape) == 0 || !t.builder.Same(shape[0], t.vars[0].Size()):
		return nil, fmt.Errorf("the source has shape %v, which does not start with the batch of %v", shape, t.vars[0].Size())
	case len(spans) >= len(shape):
		return nil, fmt.Errorf("%d subscripts for an item of shape %v", len(spans), shape[1:])
	case source.Room() == 0:
		return nil, fmt.Errorf("the source is empty: its shape is %v", shape)
	}
	spans = append([]Span{One(t.vars[0].Index())}, spans...)
	for _, size := range shape[len(spans):] {
		spans = append(spans, All(size))
	}
	for d, span := range spans[1:] {
		if span.Step == 0 || !t.builder.Require(most(span.Size).Plus(-1), "its window is not empty") {
			return nil, fmt.Errorf("on axis %d the window has size %v and step %d", d, span.Size, span.Step)
		}
	}
	return &Window{source, spans, border, fill}, nil
}

// Share returns this neuron's window of a parameter, which has the ensemble's axes that it is not shared along, and then its own.
func (t *Trace) Share(param *ir.Tensor, shared []bool) *Window {
	w := &Window{tensor: param}
	for d, i := range t.Position() {
		if !shared[d] {
			w.spans = append(w.spans, One(i))
		}
	}
	for _, size := range param.Lengths()[len(w.spans):] {
		w.spans = append(w.spans, All(size))
	}
	return w
}

// Largest returns the shape that holds the window of every neuron.
func (w *Window) Largest() ir.Shape { return largest(w.Shape()) }

// Shape returns the shape of this neuron's window.
func (w *Window) Shape() ir.Shape {
	shape := ir.Shape{}
	for _, span := range w.spans {
		if !span.Drop {
			shape = append(shape, span.Size)
		}
	}
	return shape
}

// locate maps subscripts of the window to its tensor's. Where the window is a
// whole axis, leaving it is leaving the tensor, and the border takes care of that.
func (w *Window) locate(at []ir.Index) (source []ir.Index, inside *ir.Expr) {
	inside = ir.Const(ir.Bool, 1)
	for d, span := range w.spans {
		i := span.Start
		if !span.Drop {
			if !i.Equal(ir.Fixed(0)) || span.Step != 1 || !span.Size.Equal(w.tensor.Length(d)) {
				inside = inside.And(ir.Below(at[0], span.Size))
			}
			i, at = i.Add(at[0].Times(span.Step)), at[1:]
		}
		source = append(source, i)
	}
	return source, inside
}

// Read returns an element of a window, with one subscript for each of its axes.
// Integers come as int64, and floats in the neuron's type.
func (t *Trace) Read(w *Window, at []ir.Index) *ir.Expr {
	source, inside := w.locate(at)
	if !w.Largest().Equal(w.Shape()) && t.Holds(inside) { // as in a loop over the window
		inside = ir.Const(ir.Bool, 1)
	}
	dtype := t.Float()
	if !w.tensor.DType().IsFloat() && w.fill == math.Trunc(w.fill) && math.Abs(w.fill) < 1<<53 {
		dtype = ir.I64
	}
	var value *ir.Expr
	switch {
	case w.border != Fill:
		value = t.readPadded(w, source)
	case w.tensor.DType().IsFloat():
		value = w.tensor.AtOr(w.fill, source...)
	default: // the fill may not fit the tensor's type
		value, inside = w.tensor.At(source...), inside.And(w.tensor.Inside(source))
	}
	return ir.Select(inside, value.Cast(dtype), ir.Const(dtype, w.fill))
}

// readPadded reads through a clamped or reflected border. Where the reads stay near the
// source it pads that first, which keeps the subscripts affine and the reduction fast.
func (t *Trace) readPadded(w *Window, at []ir.Index) *ir.Expr {
	const largestGrowth = 9
	shape, shifted := w.tensor.Lengths(), slices.Clone(at)
	before := make([]int, len(at))
	for d, i := range at {
		low, _ := i.Bounds()
		before[d] = max(0, -low)
		shape[d], shifted[d] = shape[d].Max(most(i).Plus(1)).Plus(before[d]), i.Plus(before[d])
	}
	axes := ir.NewVars("i", shape)
	if shape.Equal(w.tensor.Lengths()) || ir.Volume(axes)/largestGrowth > w.tensor.Room() {
		return w.tensor.At(w.fold(at)...)
	}
	source := ir.Indices(axes)
	for d := range source {
		source[d] = source[d].Plus(-before[d])
	}
	padded := t.newTensor("padded", w.tensor.DType(), axes)
	t.drafts[padded] = draft{stage: &ir.Stage{Kind: ir.Map, Out: padded, Axes: axes, Body: w.tensor.At(w.fold(source)...)}}
	return padded.At(shifted...)
}

// fold brings subscripts of the tensor back inside it, unless the border is a fill.
func (w *Window) fold(at []ir.Index) []ir.Index {
	at = slices.Clone(at)
	for d, i := range at {
		size := w.tensor.Length(d)
		if w.border == Fill || ir.Below(i, size).Is(1) {
			continue
		}
		value := ir.Value(i)
		if period := size.Plus(-1).Times(2); w.border == Reflect && period.Extent() > 0 {
			phase := value.Abs().Rem(ir.Value(period))
			if period.IsFixed() {
				phase = ir.Value(i.ModBy(period))
			}
			value = phase.Min(ir.Value(period.Sub(phase.Index())))
		}
		at[d] = value.Max(ir.Num(0)).Min(ir.Value(size.Plus(-1))).Index()
	}
	return at
}
