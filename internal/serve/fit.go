package serve

import (
	"maps"
	"slices"
	"unsafe"

	"github.com/latte/latte/internal/data/array"
)

// fit checks a call's arrays, adds the outputs that it lacks, and returns its inputs in the types that the plan reads.
func (r *Route) fit(inputs, outputs Tensors) (Tensors, error) {
	inputs, err := r.fitInputs(inputs)
	if err != nil {
		return nil, err
	}
	if err := r.fitOutputs(outputs); err != nil {
		return nil, err
	}
	return inputs, r.checkApart(inputs, outputs)
}

// checkApart refuses an output that shares memory with another array, since kernels assume that none does.
func (r *Route) checkApart(inputs, outputs Tensors) error {
	for i, output := range r.Outputs {
		memory := outputs[output.Name].Bytes()
		for _, input := range r.Inputs {
			if overlap(memory, inputs[input.Name].Bytes()) {
				return BadInputf("output %q shares memory with input %q", output.Name, input.Name)
			}
		}
		for _, other := range r.Outputs[:i] {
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

func (r *Route) fitOutputs(outputs Tensors) error {
	for name, t := range outputs {
		i := slices.IndexFunc(r.Outputs, func(s Spec) bool { return s.Name == name })
		if i < 0 {
			return BadInputf("there is no output %q; the outputs are %q", name, Names(r.Outputs))
		}
		if spec := &r.Outputs[i]; t.DType() != spec.DType || !slices.Equal(t.Shape(), spec.Shape) || t.Len() != Array(t).Len() {
			return BadInputf("output %q is %s%v, but its buffer is %s", name, spec.DType, spec.Shape, t)
		}
	}
	for _, spec := range r.Outputs {
		if _, given := outputs[spec.Name]; !given {
			outputs[spec.Name] = Tensor(array.New(spec.DType, spec.Shape...))
		}
	}
	return nil
}

func (r *Route) fitInputs(inputs Tensors) (Tensors, error) {
	var converted Tensors
	for i := range r.Inputs {
		spec := &r.Inputs[i]
		t, given := inputs[spec.Name]
		if !given {
			return nil, MissingInput(spec.Name)
		}
		a, err := spec.Fit(Array(t))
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
