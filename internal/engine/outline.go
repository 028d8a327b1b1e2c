package engine

import (
	"slices"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// Outline describes a net with no back end and no weights. What its file does not declare comes from lowering it.
func (n *Net) Outline(s Settings) (frontend.Outline, error) {
	var o frontend.Outline
	outliner, declares := n.Source.(frontend.Outliner)
	if declares {
		o = outliner.Outline()
		chosen := len(s.Outputs) == 0 || slices.EqualFunc(o.Outputs, s.Outputs, func(out frontend.Input, name string) bool { return out.Name == name })
		if chosen && !slices.ContainsFunc(o.Outputs, func(out frontend.Input) bool { return out.Shape == nil }) {
			return o, nil
		}
	}
	j := &Job{Settings: s, Net: n}
	g, err := j.lower(j.probe(0))
	switch {
	case err != nil && declares && len(s.Outputs) == 0:
		return o, nil // The file's own word is better than none.
	case err != nil:
		return o, err
	}
	other, err := j.lower(j.probe(1))
	if err != nil {
		other = g // It takes no other size.
	}
	o.Outputs = nil
	for i, out := range g.Outputs {
		o.Outputs = append(o.Outputs, j.describe(out, other.Outputs[i].Tensor, g.Inputs, other.Inputs))
	}
	if !declares {
		o.Operators = map[string]int{}
		for _, layer := range g.Layers {
			o.Operators[layer.Type]++
		}
		for _, t := range frontend.Tensors(g.Params) {
			o.Weights = append(o.Weights, frontend.Weight{Name: t.Name(), Type: t.DType().String(), Shape: t.Shape(), Bytes: int64(t.Len() * t.DType().Size())})
		}
	}
	return o, nil
}

// probe returns one of two requests that differ in each size that is open. Those of different names
// differ from each other too, and are multiples of 32, which nets that halve and double an image need.
func (j *Job) probe(which int) frontend.Request {
	r, names := frontend.Request{Float: ir.F32, Batch: 2 + which, Shapes: map[string][]int{}}, []string{""}
	for _, in := range j.Net.Source.Inputs() {
		shape := slices.Clone(in.Shape)
		for d := range shape {
			if name := in.Axis(d); shape[d] < 0 && d == 0 {
				shape[d] = r.Batch
			} else if shape[d] < 0 {
				if !slices.Contains(names, name) {
					names = append(names, name)
				}
				shape[d] = 32 * (2 + which + 2*slices.Index(names, name))
			}
		}
		if given := j.Shapes[in.Name]; given != nil {
			shape = given
		}
		if shape != nil {
			r.Shapes[in.Name] = shape
		}
	}
	return r
}

// describe compares an output in two lowerings. A size that differs is open, and has the name of an input's that it follows.
func (j *Job) describe(out ir.Output, other *ir.Tensor, inputs, others []*ir.Tensor) frontend.Input {
	port := frontend.Input{Name: out.Name, DType: out.Tensor.DType(), Shape: append([]int{}, out.Tensor.Shape()...)}
	axes := make([]string, len(port.Shape))
	for d, size := range port.Shape {
		if d >= other.Rank() || size == other.Dim(d) {
			continue
		}
		port.Shape[d] = -1
		for i, in := range j.Net.Source.Inputs() {
			for k, name := range in.Axes {
				if name != "" && inputs[i].Dim(k) == size && others[i].Dim(k) == other.Dim(d) {
					axes[d], port.Axes = name, axes
				}
			}
		}
	}
	return port
}
