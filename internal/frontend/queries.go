package frontend

import (
	"fmt"
	"slices"
	"strings"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/message"
)

// Batched reports whether the input's first axis is a batch of any size.
func (in Input) Batched() bool { return len(in.Shape) > 0 && in.Shape[0] < 0 }

// Axis returns the name of an axis's size, or "".
func (in Input) Axis(d int) string {
	if d >= len(in.Axes) {
		return ""
	}
	return in.Axes[d]
}

// Admits reports whether the input may have a shape, as far as the model declares.
func (in Input) Admits(shape []int) bool {
	return in.Shape == nil || slices.EqualFunc(in.Shape, shape, func(declared, size int) bool { return declared < 0 || declared == size })
}

// Cut makes the named outputs or layers g's only outputs. Its error is to follow the model's name.
func (g *Graph) Cut(names []string) error {
	all := slices.Clone(g.Outputs)
	for _, layer := range g.Layers {
		if layer.Value != nil {
			all = append(all, ir.Output{Name: layer.Name, Tensor: layer.Value})
		}
	}
	var known []string
	for _, o := range all {
		known = append(known, o.Name)
	}
	g.Outputs = nil
	for n, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return fmt.Errorf("has no output or layer %q%s", name, message.DidYouMean(name, known))
		}
		if !slices.Contains(names[:n], name) {
			g.Outputs = append(g.Outputs, all[i])
		}
	}
	return nil
}

// Items returns the size of the batch, or its typical size.
func (g *Graph) Items() int {
	if len(g.Inputs) == 0 || g.Inputs[0].Rank() == 0 {
		return 1
	}
	return g.Inputs[0].Length(0).Typical().Offset()
}

// Trained returns the tensors of the parameters that a solver changes.
func (g *Graph) Trained() (tensors []*ir.Tensor) {
	for _, p := range g.Params {
		if p.Trained {
			tensors = append(tensors, p.Tensor)
		}
	}
	return tensors
}

// Find returns the tensor of the parameter, layer or input with that name. Its error is to follow the model's name.
func (g *Graph) Find(name string) (*ir.Tensor, error) {
	var names []string
	var tensors []*ir.Tensor
	for _, p := range g.Params {
		names, tensors = append(names, p.Tensor.Name()), append(tensors, p.Tensor)
	}
	for _, layer := range g.Layers {
		if layer.Value != nil {
			names, tensors = append(names, layer.Name), append(tensors, layer.Value)
		}
	}
	for _, input := range g.Inputs {
		names, tensors = append(names, input.Name()), append(tensors, input)
	}
	if i := slices.Index(names, name); i >= 0 {
		return tensors[i], nil
	}
	return nil, fmt.Errorf("has no layer, parameter or input %q%s", name, message.DidYouMean(name, names))
}

// Accuracy returns the name of the first metric that a layer of type accuracy computes, or "".
func (g *Graph) Accuracy() string {
	for _, metric := range g.Metrics {
		if slices.ContainsFunc(g.Layers, func(l Layer) bool { return l.Name == metric.Name && strings.EqualFold(l.Type, "accuracy") }) {
			return metric.Name
		}
	}
	return ""
}

// LayerParams counts the elements of the parameters that each layer is the first to read.
func (g *Graph) LayerParams() map[string]int64 {
	unclaimed, counts := map[*ir.Tensor]bool{}, map[string]int64{}
	for _, p := range g.Params {
		unclaimed[p.Tensor] = true
	}
	for _, stage := range g.Program.Stages {
		for _, read := range stage.Reads() {
			if t := read.Tensor(); unclaimed[t] {
				counts[stage.Layer] += int64(t.Len())
				delete(unclaimed, t)
			}
		}
	}
	return counts
}

// Tensors returns those of the parameters, in order.
func Tensors(groups ...[]*Param) (tensors []*ir.Tensor) {
	for _, params := range groups {
		for _, p := range params {
			tensors = append(tensors, p.Tensor)
		}
	}
	return tensors
}
