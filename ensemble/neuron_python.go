package ensemble

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/internal/neuron"
	"github.com/latte/latte/internal/python"
	"github.com/latte/latte/ir"
)

// Python returns the neuron that a class in the neuron language defines. The
// source is parsed and never executed. Errors call it by the given path.
func Python(path string, source []byte, class string) (Neuron, error) {
	definition, err := python.Parse(path, source, class)
	if err != nil {
		return nil, err
	}
	return func(c *Cell) *ir.Expr {
		value, backward, err := definition.Build(python.Ensemble{
			Trace: c.trace, Axes: c.ensemble.axisNames(), Fields: c.fields, Training: c.Training(), Arg: c.Arg, Declare: c.declare,
		})
		c.check(err)
		c.backward = backward
		return value
	}, nil
}

func (c *Cell) declare(p python.Param) *neuron.Window {
	param := c.Param(p.Name, c.initOf(p), p.Shape...)
	c.SetFactors(param, p.Rate, p.Decay)
	return param.window
}

func (c *Cell) initOf(p python.Param) Init {
	// The fans are those of one neuron's weights and the ensemble's first axis, whatever is shared.
	byFans := func(init Init) Init {
		shape := append([]int{1}, p.Shape...)
		if len(c.shape) > 0 {
			shape[0] = c.shape[0]
		}
		return func(_ []int, random *rand.Rand) func() float64 { return init(shape, random) }
	}
	switch p.Init.Kind {
	case python.Uniform:
		return Uniform(p.Init.A, p.Init.B)
	case python.Normal:
		return Normal(p.Init.A, p.Init.B)
	case python.Xavier:
		return byFans(Xavier())
	case python.Kaiming:
		return byFans(Kaiming())
	case python.FanIn:
		inputs, _ := fans(append([]int{1}, p.Shape...))
		return FanIn(int(inputs))
	}
	return Constant(p.Init.A)
}

// ensembleOptions is the layer type "ensemble" of net.yaml.
type ensembleOptions struct {
	Neuron  string              `yaml:"neuron" option:"required"`
	Shape   formulaMap          `yaml:"shape"`
	Connect formulaMap          `yaml:"connect" option:"required"`
	Share   map[string][]string `yaml:"share"`
	Fill    float64             `yaml:"fill"`
	Border  string              `yaml:"border" option:"oneof=fill|clamp|reflect"`
	Args    map[string]float64  `yaml:"args"`

	loaded Ensemble
}

func init() { Register("ensemble", &ensembleOptions{}) }

// Load implements Loader.
func (o *ensembleOptions) Load(origin Origin) error {
	switch {
	case origin.Neurons == "":
		return fmt.Errorf("there is no file to find %s in: add a line such as neurons: neurons.py at the top", o.Neuron)
	case o.Shape == nil:
		return errors.New("shape is required, as in shape: {o: 10}; write shape: {} for one neuron")
	}
	code, err := Python(origin.Neurons, origin.NeuronSource, o.Neuron)
	if err != nil {
		return err
	}
	o.loaded = Ensemble{Neuron: code, Share: o.Share, Fill: o.Fill, Border: o.Border, Args: o.Args}
	for _, axis := range o.Shape {
		o.loaded.Shape = append(o.loaded.Shape, Axis{Name: axis.name, Formula: axis.text})
	}
	for _, connection := range o.Connect {
		o.loaded.Connect = append(o.loaded.Connect, Connection{Field: connection.name, To: connection.text})
	}
	_, err = o.loaded.parse()
	return err
}

// Sources implements Connector.
func (o *ensembleOptions) Sources() []string { return o.loaded.Sources() }

// Build implements Layer.
func (o *ensembleOptions) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	return o.loaded.Build(s, in)
}

// formulaMap is a mapping from names to formulas that keeps its order.
type formulaMap []namedFormula

type namedFormula struct{ name, text string }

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
