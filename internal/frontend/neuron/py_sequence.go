package neuron

import (
	"slices"

	"github.com/go-python/gpython/ast"

	"github.com/latte/latte/internal/ir"
)

// longestTuple limits a sequence that is unpacked, or searched with in.
const longestTuple = 1024

// sequence is what a loop runs over: an item for each position of an array, in row-major order.
type sequence struct {
	shape  ir.Shape
	item   func(k []ir.Index) value
	length *ir.Expr // how many of the items there are, or nil for all
}

// count returns the most items that there can be.
func (s *sequence) count() int {
	count := 1.0
	for _, extent := range s.shape.Extents() {
		count *= float64(extent)
	}
	return int(min(count, 2*largestIndex))
}

func (s *sequence) size() *ir.Expr {
	switch {
	case s.length != nil:
		return s.length
	case s.shape.IsFixed():
		return integer(s.count())
	}
	return ir.Value(s.shape.Len())
}

// has returns whether there is an item at k.
func (s *sequence) has(k []ir.Index) *ir.Expr {
	if s.length == nil {
		return boolean(true)
	}
	return less(ir.Value(s.shape.Flatten(k)), s.length)
}

func (s *sequence) nth(n ir.Index) value { return s.item(s.shape.Unflatten(n)) }

// over returns the sequence of an array whose first length may differ from neuron to neuron.
func over(shape ir.Shape, item func(k []ir.Index) value) *sequence {
	s := &sequence{shape: largest(shape), item: item}
	if !s.shape.Equal(shape) {
		s.length = ir.Value(shape[0].Mul(shape[1:].Len())).Max(integer(0))
	}
	return s
}

func (in *interpreter) asSequence(at ast.Ast, v value) *sequence {
	switch v := v.(type) {
	case *sequence:
		return v
	case tuple:
		return &sequence{shape: ir.Dims(len(v)), item: func(k []ir.Index) value { return in.element(at, v, k[0]) }}
	case *view:
		if shape := v.shape(); len(shape) > 0 {
			return over(shape[:1], func(k []ir.Index) value { return in.narrow(at, v, k) })
		}
	}
	in.fail(at, "expected a range, indices(field), an array or a tuple, found %s", describe(v))
	return nil
}

func (in *interpreter) asTuple(at ast.Ast, v value) tuple {
	if t, ok := v.(tuple); ok {
		return t
	}
	s := in.asSequence(at, v)
	if s.length != nil || s.count() > longestTuple {
		in.fail(at, "a tuple has a constant length of at most %d: use a for loop", longestTuple)
	}
	in.spend(at, s.count())
	t := make(tuple, s.shape.Len().Int())
	for n := range t {
		t[n] = s.nth(ir.Fixed(n))
	}
	return t
}

// rangeOf is range. Bounds that vary give the longest such range, and a length.
func (in *interpreter) rangeOf(c call) value {
	start, stop, step := integer(0), in.asInteger(c.Args[0], c.values[0]), 1
	if len(c.values) > 1 {
		start, stop = stop, in.asInteger(c.Args[1], c.values[1])
	}
	if len(c.values) > 2 {
		if step = in.asFixed(c.Args[2], c.values[2], "the step of a range"); step == 0 {
			in.fail(c.Args[2], "the step of a range cannot be 0")
		}
	}
	first, distance, stride := start.Index(), stop.Index().Sub(start.Index()), max(step, -step)
	if low, high := distance.Bounds(); max(-low, high) > largestIndex {
		distance = bounded(stop).Sub(bounded(start))
	}
	if step < 0 {
		distance = distance.Times(-1)
	}
	if _, high := distance.Bounds(); high > largestIndex {
		in.fail(c, "this range has no bound below 2^40: loop to a constant, and use if or break, or clamp the bound with min(max(n, 0), LIMIT)")
	}
	length := distance.Plus(stride - 1).Div(stride)
	if isLength(length) {
		length = length.Max(ir.Fixed(0))
	}
	return over(ir.Shape{length}, func(k []ir.Index) value { return ir.Value(first.Add(k[0].Times(step))) })
}

func (in *interpreter) indices(c call) value {
	var shape ir.Shape
	switch v := c.values[0].(type) {
	case *view:
		if shape = v.shape(); len(shape) > 1 && !largest(shape[1:]).Equal(shape[1:]) {
			in.fail(c.Args[0], "an axis of %s after the first varies from neuron to neuron: loop over range(n) for each n in its shape", v.name)
		}
	case *ir.Expr: // a window with no slice has one element
	default:
		in.fail(c.Args[0], "indices takes a field or a parameter, not %s: use range(len(...))", describe(v))
	}
	return over(shape, func(k []ir.Index) value { return integers(k) })
}

func (in *interpreter) enumerate(c call) value {
	s := in.asSequence(c.Args[0], c.values[0])
	return &sequence{s.shape, func(k []ir.Index) value { return tuple{ir.Value(s.shape.Flatten(k)), s.item(k)} }, s.length}
}

func (in *interpreter) reversed(c call) value {
	s := in.asSequence(c.Args[0], c.values[0])
	last := s.size().Index().Plus(-1)
	return &sequence{s.shape, func(k []ir.Index) value { return s.nth(last.Sub(s.shape.Flatten(k))) }, s.length}
}

func (in *interpreter) zip(c call) value {
	parts := make([]*sequence, len(c.values))
	count, length := ir.Fixed(2*largestIndex), integer(largestIndex)
	for n, v := range c.values {
		parts[n] = in.asSequence(c.Args[n], v)
		whole := sequence{shape: parts[n].shape}
		count, length = count.Min(whole.size().Index()), length.Min(parts[n].size())
	}
	if !slices.ContainsFunc(parts, func(s *sequence) bool { return s.length != nil }) {
		length = nil
	}
	return &sequence{ir.Shape{count}, func(k []ir.Index) value {
		in.spend(c, len(parts))
		t := make(tuple, len(parts))
		for n, part := range parts {
			t[n] = part.nth(k[0])
		}
		return t
	}, length}
}
