package latte

import (
	"errors"
	"slices"
)

// Output describes one output of a net. Its Shape is nil if even its rank is unknown.
type Output = Input

// Weight describes one of a net's stored or trained arrays.
type Weight struct {
	Name string `json:"name"`
	// Type is that of its elements as the model has them, which may be one that no [Tensor] has, such as "float16".
	Type  string `json:"type"`
	Shape []int  `json:"shape"`
	Bytes int64  `json:"bytes"`
}

// Outline describes a net as it was read.
type Outline struct {
	Name    string   `json:"name"`
	Inputs  []Input  `json:"inputs"`
	Outputs []Output `json:"outputs"`
	// Operators counts the layers or nodes of each type. A bundle has none.
	Operators map[string]int `json:"operators"`
	Weights   []Weight       `json:"weights"`
}

// Inspect describes the net. It compiles nothing, and needs no back end and no weights.
func (n *Net) Inspect(options ...Option) (_ *Outline, err error) {
	if err := n.net.Retain(); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, n.net.Drop()) }()
	found, err := n.net.Outline(settingsOf(slices.Concat(n.options, options)).Settings)
	if err != nil {
		return nil, err
	}
	o := &Outline{Name: n.Name(), Inputs: n.Inputs(), Operators: found.Operators, Weights: []Weight{}}
	for _, out := range found.Outputs {
		o.Outputs = append(o.Outputs, Output{out.Name, out.DType, out.Shape, out.Axes})
	}
	for _, w := range found.Weights {
		o.Weights = append(o.Weights, Weight(w))
	}
	return o, nil
}

// Outputs describes what inference gives, in order, as [Net.Inspect] does.
func (n *Net) Outputs(options ...Option) ([]Output, error) {
	o, err := n.Inspect(options...)
	if err != nil {
		return nil, err
	}
	return o.Outputs, nil
}
