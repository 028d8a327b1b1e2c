package serve

import (
	"maps"
	"slices"
	"unsafe"

	"github.com/latte/latte/internal/data/array"
)

// shapesOf returns how a Measure finds the shapes of a call.
func shapesOf(inputs Tensors) func(string) ([]int, bool) {
	return func(name string) ([]int, bool) {
		t, given := inputs[name]
		return t.Shape(), given
	}
}

// Takes says why the program cannot serve a call, if so.
func (g *Signature) Takes(inputs Tensors) error { return new(Measure).Read(g, shapesOf(inputs)) }

// fit measures a call, checks its arrays, adds the outputs that it lacks, and returns its inputs in the types that the plan reads.
func (g *Signature) fit(m *Measure, inputs, outputs Tensors) (Tensors, error) {
	if err := m.Read(g, shapesOf(inputs)); err != nil {
		return nil, err
	}
	inputs, err := g.fitInputs(inputs)
	if err != nil {
		return nil, err
	}
	if err := g.fitOutputs(m, outputs); err != nil {
		return nil, err
	}
	return inputs, g.checkApart(inputs, outputs)
}

// checkApart refuses an output that shares memory with another array, since kernels assume that none does.
func (g *Signature) checkApart(inputs, outputs Tensors) error {
	for i, output := range g.Outputs {
		memory := outputs[output.Name].Bytes()
		for _, input := range g.Inputs {
			if overlap(memory, inputs[input.Name].Bytes()) {
				return BadInputf("output %q shares memory with input %q", output.Name, input.Name)
			}
		}
		for _, other := range g.Outputs[:i] {
			if other.Name != output.Name && overlap(memory, outputs[other.Name].Bytes()) {
				return BadInputf("output %q shares memory with output %q", output.Name, other.Name)
			}
		}
	}
	return nil
}

func overlap(a, b []byte) bool {
	start := func(memory []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(memory))) }
	return len(a) > 0 && len(b) > 0 && start(a) < start(b)+uintptr(len(b)) && start(b) < start(a)+uintptr(len(a))
}

func (g *Signature) fitOutputs(m *Measure, outputs Tensors) error {
	for name, t := range outputs {
		i := slices.IndexFunc(g.Outputs, func(s Spec) bool { return s.Name == name })
		if i < 0 {
			return BadInputf("there is no output %q; the outputs are %q", name, Names(g.Outputs))
		}
		if spec := &g.Outputs[i]; !spec.Counted && !spec.holds(Array(t), m.Size) {
			return BadInputf("output %q is %s%v, but its buffer is %s", name, spec.DType, spec.At(m.Size), t)
		}
	}
	for i := range g.Outputs {
		spec := &g.Outputs[i]
		if _, given := outputs[spec.Name]; !given && !spec.Counted {
			outputs[spec.Name] = Tensor(array.New(spec.DType, spec.At(m.Size)...))
		}
	}
	return nil
}

func (s *Spec) holds(a array.Array, size func(string) int) bool {
	return a.DType == s.DType && s.has(a.Shape, size) && len(a.Data) == a.Len()*a.DType.Size()
}

func (g *Signature) fitInputs(inputs Tensors) (Tensors, error) {
	var converted Tensors
	for i := range g.Inputs {
		spec := &g.Inputs[i]
		t := inputs[spec.Name]
		measured := Spec{Name: spec.Name, DType: spec.DType, Shape: t.Shape()}
		a, err := measured.Fit(Array(t))
		if err != nil {
			return nil, BadInputf("input %w", err)
		}
		if a.DType != t.DType() {
			if converted == nil {
				converted = maps.Clone(inputs)
			}
			converted[spec.Name] = Tensor(a)
		}
	}
	if converted != nil {
		return converted, nil
	}
	return inputs, nil
}
