package caffe

import "slices"

// maxAxes is Caffe's limit on the axes of a blob.
const maxAxes = 32

// keptAxes returns the start of a shape for reshape that keeps the item's axes before one of Caffe's.
func (s *source) keptAxes(axis int) []int {
	if axis < 1 || axis > maxAxes {
		s.options.Failf("axis", "axis is %d, but only those from 1 to %d are supported", axis, maxAxes)
		return nil
	}
	return make([]int, axis-1)
}

func flatten(s *source) {
	s.require("end_axis", -1)
	if kept := s.keptAxes(s.options.Int("axis", 1)); len(kept) > 0 {
		s.emit("reshape").set("shape", append(kept, -1))
	} else {
		s.emit("flatten")
	}
}

// reshape supports shapes that keep the batch. Where the first size is -1, the layer refuses items that do not fit the rest.
func reshape(s *source) {
	shape, axis := s.options.Message("shape").Ints("dim"), s.options.Int("axis", 0)
	s.require("num_axes", -1)
	switch {
	case axis != 0:
		shape = append(s.keptAxes(axis), shape...)
	case len(shape) < 2 || shape[0] > 0 && !s.net.hasBatch(shape[0]):
		s.options.Failf("shape", "shape %v must keep the batch: start it with dim: 0, and go on with an item's", shape)
	default:
		shape = shape[1:]
	}
	s.emit("reshape").set("shape", shape)
}

func permute(s *source) {
	order := s.options.Ints("order")
	if len(order) == 0 {
		s.emit("identity")
		return
	}
	if order[0] != 0 || slices.Max(order) >= maxAxes {
		s.options.Failf("order", "order %v must start with the batch, 0, and go on with the item's axes", order)
		return
	}
	// The axes that are left out follow in their own order.
	for axis := range slices.Max(order) {
		if !slices.Contains(order, axis) {
			order = append(order, axis)
		}
	}
	for d := range order {
		order[d]--
	}
	if len(order) == 1 {
		s.emit("identity")
	} else {
		s.emit("transpose").set("order", order[1:])
	}
}

// axisOr reads axis, or the field that it replaced.
func (s *source) axisOr(old string) int {
	if !s.options.Has(old) {
		return s.itemAxis("axis", 1)
	}
	if s.options.Has("axis") {
		s.options.Failf(old, "give axis or %s, but not both", old)
	}
	return s.itemAxis(old, 1)
}

func concat(s *source) { setUnless(&s.emit("concat").mapping, "axis", s.axisOr("concat_dim"), 0) }

func crop(s *source) {
	l := s.emit("crop")
	setUnless(&l.mapping, "axis", s.itemAxis("axis", 2), 1)
	l.setSizes("offset", s.options.Ints("offset"), 0)
}

func slice(s *source) {
	axis, points := s.axisOr("slice_dim"), s.options.Ints("slice_point")
	rising := slices.IsSorted(points) && len(slices.Compact(slices.Clone(points))) == len(points)
	if len(points) > 0 && (len(points) != len(s.tops)-1 || !rising || points[0] < 1) {
		s.options.Failf("slice_point", "%d tops need %d slice points that rise from 1, not %v", len(s.tops), len(s.tops)-1, points)
		return
	}
	for i := range s.tops {
		l := s.emit("slice")
		setUnless(&l.mapping, "axis", axis, 0)
		if len(points) == 0 {
			l.kind, l.mapping = "chunk", append(l.mapping, pair{"count", len(s.tops)}, pair{"index", i})
			continue
		}
		if i > 0 {
			l.set("start", points[i-1])
		}
		if i < len(points) {
			l.set("end", points[i])
		}
	}
}

// split needs no layer, since any number of layers may read a value.
func split(s *source) {
	for _, top := range s.tops {
		s.net.define(top, s.from[0], s.in)
	}
}
