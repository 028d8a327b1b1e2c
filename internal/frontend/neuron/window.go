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
type Span struct {
	Start      ir.Index
	Size, Step int
	Drop       bool // a single element, whose axis the window does not have
}

// All is the span of a whole axis.
func All(size int) Span { return Span{Size: size, Step: 1} }

// One is the span of a single element, which drops its axis.
func One(at ir.Index) Span { return Span{Start: at, Size: 1, Step: 1, Drop: true} }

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
	shape := source.Shape()
	switch {
	case len(shape) == 0 || shape[0] != t.vars[0].Extent():
		return nil, fmt.Errorf("the source has shape %v, which does not start with the batch of %d", shape, t.vars[0].Extent())
	case len(spans) >= len(shape):
		return nil, fmt.Errorf("%d subscripts for an item of shape %v", len(spans), shape[1:])
	case source.Len() == 0:
		return nil, fmt.Errorf("the source is empty: its shape is %v", shape)
	}
	spans = append([]Span{One(t.vars[0].Index())}, spans...)
	for _, size := range shape[len(spans):] {
		spans = append(spans, All(size))
	}
	for d, span := range spans[1:] {
		if span.Size < 1 || span.Step == 0 {
			return nil, fmt.Errorf("on axis %d the window has size %d and step %d", d, span.Size, span.Step)
		}
	}
	return &Window{source, spans, border, fill}, nil
}

// StoredShape returns the shape of a parameter's tensor: the ensemble's axes that it is not shared along, then its own shape.
func (t *Trace) StoredShape(shared []bool, own []int) []int {
	return append(ir.Extents(t.unshared(shared)), own...)
}

// Share returns this neuron's window of a parameter of the StoredShape.
func (t *Trace) Share(param *ir.Tensor, shared []bool) *Window {
	w := &Window{tensor: param}
	for _, v := range t.unshared(shared) {
		w.spans = append(w.spans, One(v.Index()))
	}
	for _, size := range param.Shape()[len(w.spans):] {
		w.spans = append(w.spans, All(size))
	}
	return w
}

func (t *Trace) unshared(shared []bool) []*ir.Var {
	var vars []*ir.Var
	for d, v := range t.vars[1:] {
		if !shared[d] {
			vars = append(vars, v)
		}
	}
	return vars
}

// Shape returns the window's shape.
func (w *Window) Shape() []int {
	shape := []int{}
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
			if !i.Equal(ir.Fixed(0)) || span.Step != 1 || span.Size != w.tensor.Dim(d) {
				inside = inside.And(ir.InRange(at[0], span.Size))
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
		value, inside = w.tensor.At(source...), inside.And(ir.Inside(source, w.tensor.Shape()))
	}
	return ir.Select(inside, value.Cast(dtype), ir.Const(dtype, w.fill))
}

// readPadded reads through a clamped or reflected border. Where the reads stay near the
// source it pads that first, which keeps the subscripts affine and the reduction fast.
func (t *Trace) readPadded(w *Window, at []ir.Index) *ir.Expr {
	const largestGrowth = 9
	shape, shifted := w.tensor.Shape(), slices.Clone(at)
	before := make([]int, len(at))
	for d, i := range at {
		low, high := i.Bounds()
		before[d] = max(0, -low)
		shape[d], shifted[d] = before[d]+max(shape[d], high+1), i.Plus(before[d])
	}
	axes := ir.NewVars("i", ir.Dims(shape...))
	if size := ir.Volume(axes); size == w.tensor.Len() || size/largestGrowth > w.tensor.Len() {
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
		size := w.tensor.Dim(d)
		if w.border == Fill || i.Within(size) {
			continue
		}
		value := ir.Value(i)
		if period := 2 * (size - 1); w.border == Reflect && period > 0 {
			value = ir.Value(i.Mod(period)).Min(ir.Value(i.Mod(period).Times(-1).Plus(period)))
		}
		at[d] = value.Max(ir.Num(0)).Min(ir.Num(float64(size - 1))).Index()
	}
	return at
}
