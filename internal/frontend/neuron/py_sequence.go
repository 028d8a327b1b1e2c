package neuron

import (
	"math"
	"slices"

	"github.com/go-python/gpython/ast"

	"github.com/latte/latte/internal/ir"
)

// longestTuple limits a sequence that is unpacked, or searched with in.
const longestTuple = 1024

// sequence is what a loop runs over: an item for each position of an array, in row-major order.
type sequence struct {
	extents []int
	item    func(k []ir.Index) value
	length  *ir.Expr // how many of the items there are, or nil for all
}

func (s *sequence) count() int {
	count := 1.0
	for _, extent := range s.extents {
		count *= float64(extent)
	}
	return int(min(count, 2*largestIndex))
}

func (s *sequence) size() *ir.Expr {
	if s.length == nil {
		return integer(s.count())
	}
	return s.length
}

// has returns whether there is an item at k.
func (s *sequence) has(k []ir.Index) *ir.Expr {
	return less(ir.Value(ir.Flatten(k, s.extents)), s.size())
}

func (s *sequence) nth(n ir.Index) value { return s.item(ir.Unflatten(n, s.extents)) }

func (in *interpreter) asSequence(at ast.Ast, v value) *sequence {
	switch v := v.(type) {
	case *sequence:
		return v
	case tuple:
		return &sequence{extents: []int{len(v)}, item: func(k []ir.Index) value { return in.element(at, v, k[0]) }}
	case *view:
		if shape := v.shape(); len(shape) > 0 {
			return &sequence{extents: shape[:1], item: func(k []ir.Index) value { return in.narrow(at, v, k) }}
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
	t := make(tuple, s.count())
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
	length := distance.Plus(stride - 1).Div(stride)
	_, longest := length.Bounds()
	if _, high := distance.Bounds(); high > largestIndex {
		in.fail(c, "this range has no bound below 2^40: loop to a constant, and use if or break, or clamp the bound with min(max(n, 0), LIMIT)")
	}
	s := &sequence{extents: []int{max(longest, 0)}, item: func(k []ir.Index) value { return ir.Value(first.Add(k[0].Times(step))) }}
	if !length.IsFixed() {
		s.length = ir.Value(length).Max(integer(0))
	}
	return s
}

func (in *interpreter) indices(c call) value {
	var shape []int
	switch v := c.values[0].(type) {
	case *view:
		shape = v.shape()
	case *ir.Expr: // a window with no slice has one element
	default:
		in.fail(c.Args[0], "indices takes a field or a parameter, not %s: use range(len(...))", describe(v))
	}
	return &sequence{extents: shape, item: func(k []ir.Index) value {
		t := make(tuple, len(k))
		for d, i := range k {
			t[d] = ir.Value(i)
		}
		return t
	}}
}

func (in *interpreter) enumerate(c call) value {
	s := in.asSequence(c.Args[0], c.values[0])
	return &sequence{s.extents, func(k []ir.Index) value { return tuple{ir.Value(ir.Flatten(k, s.extents)), s.item(k)} }, s.length}
}

func (in *interpreter) reversed(c call) value {
	s := in.asSequence(c.Args[0], c.values[0])
	last := s.size().Index().Plus(-1)
	return &sequence{s.extents, func(k []ir.Index) value { return s.nth(last.Sub(ir.Flatten(k, s.extents))) }, s.length}
}

func (in *interpreter) zip(c call) value {
	parts := make([]*sequence, len(c.values))
	count, length := math.MaxInt, integer(largestIndex)
	for n, v := range c.values {
		parts[n] = in.asSequence(c.Args[n], v)
		count, length = min(count, parts[n].count()), length.Min(parts[n].size())
	}
	if !slices.ContainsFunc(parts, func(s *sequence) bool { return s.length != nil }) {
		length = nil
	}
	return &sequence{[]int{count}, func(k []ir.Index) value {
		in.spend(c, len(parts))
		t := make(tuple, len(parts))
		for n, part := range parts {
			t[n] = part.nth(k[0])
		}
		return t
	}, length}
}
