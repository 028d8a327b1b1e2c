package serve

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/internal/plan"
)

// Route serves a call with the variant of its batch size, or else in parts. With no inputs it takes the largest variant.
func (m *Machine) Route(inputs Tensors) (*Route, error) {
	route, err := m.route(inputs)
	if err == nil && inputs != nil {
		err = route.Takes(inputs)
	}
	if err != nil && m.bundle.Streaming != nil {
		if steps := m.bundle.For(StepMany)[0].Signature.ofAnyLength(0); steps.Takes(inputs) == nil {
			err = fmt.Errorf("%w; a stream of the bundle takes it", err)
		}
	}
	return route, err
}

func (m *Machine) route(inputs Tensors) (*Route, error) {
	variants := m.bundle.For(Infer)
	largest := variants[0]
	items, err := m.bundle.items(largest, inputs)
	if err != nil {
		return nil, err
	}
	if len(largest.Sizes) > 0 {
		return m.general(largest), nil
	}
	route := &Route{Signature: Signature{Inputs: m.bundle.resized(largest.Inputs, items), Outputs: slices.Clone(largest.Outputs)}}
	if !largest.Itemwise || items < 1 {
		route.Inputs, route.Parts = largest.Inputs, []Part{m.part(largest, 0, 1)}
		return route, largest.accepts(inputs)
	}
	for i := range route.Outputs {
		route.Outputs[i].Shape = withBatch(route.Outputs[i].Shape, items)
	}
	var sizes []int
	for _, v := range variants {
		sizes = append(sizes, v.Batch)
	}
	Split(items, sizes, func(size, first int) {
		route.Parts = append(route.Parts, m.part(variants[slices.Index(sizes, size)], first, items))
	})
	return route, nil
}

// general returns the one route of a bundle that has ranges.
func (m *Machine) general(v *Variant) *Route {
	route := &Route{Signature: v.Signature, Parts: []Part{m.part(v, 0, 1)}}
	for _, name := range Names(m.bundle.Inputs) {
		if !slices.Contains(Names(v.Inputs), name) {
			route.Ignored = append(route.Ignored, Spec{Name: name})
		}
	}
	return route
}

// Steps implements Streamer.
func (m *Machine) Steps(Tensors) (*Steps, error) {
	b := m.bundle
	if b.Streaming == nil {
		return nil, errors.New("the bundle has no streams: build it again with --streams")
	}
	part := func(purpose Purpose) (Part, error) { return m.part(b.For(purpose)[0], 0, 1), nil }
	return &Steps{Streaming: *b.Streaming, Signature: b.For(StepMany)[0].Signature, Part: part}, nil
}

func (m *Machine) part(v *Variant, first, items int) Part {
	load := func(context.Context) (*Program, plan.Executable, error) { return m.Load(v.Name()) }
	return Part{Variant: v.Name(), Load: load, First: first, Items: items}
}

// accepts explains why a variant that cannot be run in parts does not take these inputs.
func (v *Variant) accepts(inputs Tensors) error {
	for _, spec := range v.Inputs {
		if t, given := inputs[spec.Name]; given && !slices.Equal(t.Shape(), spec.Shape) {
			return BadInputf("input %q has shape %v, but the bundle was built for %v", spec.Name, t.Shape(), spec.Shape)
		}
	}
	return nil
}

// items checks the names of a call's inputs, and returns its batch size.
func (m *Manifest) items(v *Variant, inputs Tensors) (int, error) {
	names := Names(m.Inputs)
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		if !slices.Contains(names, name) {
			return 0, BadInputf("the bundle has no input %q%s; its inputs are %q", name, message.DidYouMean(name, names), names)
		}
	}
	for _, spec := range v.Inputs {
		if shape := inputs[spec.Name].Shape(); m.Batched(spec.Name) && len(shape) > 0 {
			return shape[0], nil
		}
	}
	return v.Batch, nil
}

// Batched reports whether an input's first axis is the batch.
func (m *Manifest) Batched(input string) bool {
	return slices.ContainsFunc(m.Inputs, func(s Spec) bool { return s.Name == input && len(s.Shape) > 0 && s.Shape[0] < 0 })
}

func (m *Manifest) resized(inputs []Spec, items int) []Spec {
	inputs = slices.Clone(inputs)
	for i := range inputs {
		if m.Batched(inputs[i].Name) {
			inputs[i].Shape = withBatch(inputs[i].Shape, items)
		}
	}
	return inputs
}

func withBatch(shape []int, items int) []int {
	return append([]int{items}, shape[min(1, len(shape)):]...)
}
