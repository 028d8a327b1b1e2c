package netfile

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/frontend"
)

// ensembleOptions is the layer type "ensemble".
type ensembleOptions struct {
	Neuron  string              `yaml:"neuron" option:"required"`
	Shape   formulaMap          `yaml:"shape"`
	Connect formulaMap          `yaml:"connect"`
	Share   map[string][]string `yaml:"share"`
	Fill    float64             `yaml:"fill"`
	Border  string              `yaml:"border" option:"oneof=fill|clamp|reflect"`
	Args    map[string]float64  `yaml:"args"`
}

func init() {
	if err := frontend.LayerTypes.Add("ensemble", ensembleOptions{}); err != nil {
		panic(err)
	}
}

// layer finds the neuron in the file that the key neurons names.
func (o *ensembleOptions) layer(from origin) (ensemble.Layer, error) {
	if from.neurons == "" {
		return nil, fmt.Errorf("there is no file to find %s in: add a line such as neurons: neurons.py at the top", o.Neuron)
	}
	neuron, err := ensemble.Python(from.neurons, from.neuronSource, o.Neuron)
	e := ensemble.Ensemble{Neuron: neuron, Elementwise: o.Shape == nil, Share: o.Share, Fill: o.Fill, Border: o.Border, Args: o.Args}
	if o.readsPrevious() {
		e.Connect = []ensemble.Connection{{Field: "input", To: "input"}}
	}
	for _, axis := range o.Shape {
		e.Shape = append(e.Shape, ensemble.Axis{Name: axis.name, Formula: axis.text})
	}
	for _, connection := range o.Connect {
		e.Connect = append(e.Connect, ensemble.Connection{Field: connection.name, To: connection.text})
	}
	return e, err
}

// readsPrevious reports whether the ensemble takes its source as a built-in activation does.
func (o *ensembleOptions) readsPrevious() bool { return o.Shape == nil && o.Connect == nil }

// formulaMap is a mapping from names to formulas that keeps its order.
type formulaMap []namedFormula

// UnmarshalYAML reads the mapping.
func (m *formulaMap) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return errors.New(`expected names with their values, as in shape: {o: 8, y: 28} or connect: {inputs: "x[:]"}`)
	}
	*m = formulaMap{}
	for n := 0; n+1 < len(node.Content); n += 2 {
		key, value := node.Content[n], node.Content[n+1]
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		if value.Kind != yaml.ScalarNode || value.Value == "" {
			return fmt.Errorf(`%s needs a number or a formula; put one with brackets in quotes, as in "x[:, y]"`, key.Value)
		}
		*m = append(*m, namedFormula{key.Value, value.Value})
	}
	return nil
}

type namedFormula struct{ name, text string }
