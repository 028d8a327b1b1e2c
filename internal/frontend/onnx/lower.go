package onnx

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// Lower builds the model as ONNX defines it: a node that the file puts in training
// mode stays in it. Request.Training only adds the updates of running statistics.
func (m *Model) Lower(r frontend.Request) (*frontend.Graph, error) {
	inputs, err := m.settleInputs(r)
	if err != nil {
		return nil, m.blame(err)
	}
	g, err := lowerGraph(ir.NewBuilder(&ir.Program{}, r.Float), m.proto, request{
		Inputs: inputs, Declared: m.inputs, Values: r.Values, Training: r.Training,
	})
	if err == nil {
		err = g.Program.Verify()
	}
	if err != nil {
		return nil, m.blame(err)
	}
	return g, nil
}

// Import adds the model to b as part of its current layer, with one tensor for each of
// Inputs, in order. Their first axis is the batch, and need not have the file's size.
// Without training, every node uses running statistics and no dropout; with it, the
// updates of running statistics are added to b's program.
func (m *Model) Import(b *ir.Builder, inputs []*ir.Tensor, training bool) ([]ir.Output, []*frontend.Param, error) {
	if len(inputs) != len(m.inputs) {
		return nil, nil, m.blame(fmt.Errorf("the model takes %d inputs (%s), but is given %d", len(m.inputs), m.inputNames(), len(inputs)))
	}
	for i, input := range m.inputs {
		if err := checkInputShape(input, inputs[i].Lengths(), 1); err != nil {
			return nil, nil, m.blame(err)
		}
	}
	g, err := lowerGraph(b, m.proto, request{Inputs: inputs, Declared: m.inputs, Training: training, Embedded: true})
	if err != nil {
		return nil, nil, m.blame(err)
	}
	return g.Outputs, g.Params, nil
}

func (m *Model) inputNames() string {
	names := make([]string, len(m.inputs))
	for i, input := range m.inputs {
		names[i] = strconv.Quote(input.Name)
	}
	return strings.Join(names, ", ")
}

// settleInputs makes a tensor for each input. A named size that one input is given holds for the others.
func (m *Model) settleInputs(r frontend.Request) ([]*ir.Tensor, error) {
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(r.Shapes)), slices.Sorted(maps.Keys(r.Lengths))) {
		if !slices.ContainsFunc(m.inputs, func(input valueInfoProto) bool { return input.Name == name }) {
			return nil, fmt.Errorf("no input is named %q: the inputs are %s", name, m.inputNames())
		}
	}
	named := map[string]ir.Index{}
	for _, input := range m.inputs {
		if shape, given := givenShape(r, input.Name); given {
			if err := checkInputShape(input, shape, 0); err != nil {
				return nil, err
			}
			for d, dim := range input.Dims {
				named[dim.Name] = shape[d]
			}
		}
	}
	delete(named, "")
	tensors := make([]*ir.Tensor, len(m.inputs))
	for i, input := range m.inputs {
		shape, given := givenShape(r, input.Name)
		if !given {
			var err error
			if shape, err = defaultShape(input, named, max(r.Batch, 1)); err != nil {
				return nil, err
			}
		}
		dtype, _ := computedDType(input.Type, r.Float) // Open has checked it.
		tensors[i] = ir.NewShaped(ir.Input, input.Name, dtype, shape)
	}
	return tensors, nil
}

func givenShape(r frontend.Request, name string) (shape ir.Shape, given bool) {
	if shape, given = r.ShapeOf(name); given {
		return shape, true
	}
	value, given := r.Values[name]
	return ir.Dims(value.Shape...), given
}

func defaultShape(input valueInfoProto, named map[string]ir.Index, batch int) (ir.Shape, error) {
	sizes := declaredShape(input)
	shape := ir.Dims(sizes...)
	for d, dim := range input.Dims {
		if size, known := named[dim.Name]; known && dim.Size < 0 {
			shape[d] = size
		} else if dim.Size < 0 && d == 0 {
			shape[d] = ir.Fixed(batch)
		}
		sizes[d] = shape[d].Extent()
	}
	if sizes == nil || slices.Contains(sizes, -1) {
		return nil, fmt.Errorf("input %q has the open shape %s: settle it, as in %s",
			input.Name, describe(input.Dims), frontend.ShapeFlag(input.Name, sizes))
	}
	return shape, nil
}

// checkInputShape compares a shape with the file's, from the given axis on.
func checkInputShape(input valueInfoProto, shape ir.Shape, first int) error {
	if input.Dims == nil {
		return nil
	}
	fits := len(shape) == len(input.Dims)
	for d := first; fits && d < len(shape); d++ {
		fits = input.Dims[d].Size < 0 || shape[d].Equal(ir.Fixed(input.Dims[d].Size))
	}
	if !fits {
		return fmt.Errorf("input %q has shape %v, but the model takes %s", input.Name, shape, describe(input.Dims))
	}
	return nil
}

func declaredShape(input valueInfoProto) []int {
	if input.Dims == nil {
		return nil
	}
	shape := make([]int, len(input.Dims))
	for d, dim := range input.Dims {
		shape[d] = dim.Size
	}
	return shape
}

func describe(dims []dimProto) string {
	if dims == nil {
		return "[...]"
	}
	sizes := make([]string, len(dims))
	for d, dim := range dims {
		switch {
		case dim.Size >= 0:
			sizes[d] = strconv.Itoa(dim.Size)
		case dim.Name != "":
			sizes[d] = dim.Name
		default:
			sizes[d] = "?"
		}
	}
	return "[" + strings.Join(sizes, " ") + "]"
}
