package netfile

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/frontend"
)

// settings are the keys that speak of a layer's parameters. Each but Frozen
// has one value for all of them, or maps patterns of their names to values.
type settings struct {
	Frozen      yaml.Node `yaml:"frozen"`
	Init        yaml.Node `yaml:"init"`
	RateFactor  yaml.Node `yaml:"rate_factor"`
	DecayFactor yaml.Node `yaml:"decay_factor"`
	Tie         yaml.Node `yaml:"tie"`
}

const everyParam = "*"

// apply gives the settings to a node. owner turns the name in a tie into the net's.
func (s *settings) apply(node *ensemble.Node, owner func(string) string) error {
	var frozen bool
	var patterns []string
	if !s.Frozen.IsZero() && decode(&s.Frozen, "frozen", &frozen) != nil {
		if decode(&s.Frozen, "frozen", &patterns) != nil {
			return mismatch(&s.Frozen, frontend.FreeOption("frozen"), "true, false, or patterns of parameters' names")
		}
	}
	if frozen {
		patterns = []string{everyParam}
	}
	for _, pattern := range patterns {
		node.Freeze(pattern)
	}
	for _, err := range []error{
		perParam(&s.Init, "init", decodeInit, node.Init),
		perParam(&s.RateFactor, "rate_factor", decodeAs[float64], node.RateFactor),
		perParam(&s.DecayFactor, "decay_factor", decodeAs[float64], node.DecayFactor),
		perParam(&s.Tie, "tie", decodeAs[string], func(pattern, name string) *ensemble.Node { return node.Tie(pattern, owner(name)) }),
	} {
		if err != nil {
			return err
		}
	}
	return nil
}

// inheritance returns what gives the settings of a block's use to a layer inside it, whose name starts with prefix.
func (s *settings) inheritance(prefix string, owner func(string) string) (func(*ensemble.Node), error) {
	for _, n := range []*yaml.Node{&s.RateFactor, &s.DecayFactor, &s.Tie} {
		if n.Kind == yaml.MappingNode {
			return nil, errorAt(n, "a block takes one value for all its parameters: name them on its own layers")
		}
	}
	if !s.Init.IsZero() {
		return nil, errorAt(&s.Init, "a block takes no init: give it to its own layers")
	}
	if !s.Frozen.IsZero() {
		if err := decode(&s.Frozen, "frozen", new(bool)); err != nil {
			return nil, err
		}
	}
	inherit := func(node *ensemble.Node) error {
		return s.apply(node, func(twin string) string { return owner(twin) + "." + strings.TrimPrefix(node.Name(), prefix) })
	}
	// What holds for one node holds for all, so the errors are met here.
	return func(node *ensemble.Node) { _ = inherit(node) }, inherit(new(ensemble.Node))
}

func perParam[T any](n *yaml.Node, key string, read func(*yaml.Node, string) (T, error), set func(string, T) *ensemble.Node) error {
	if n.IsZero() {
		return nil
	}
	if n.Kind != yaml.MappingNode || child(n, "type") != nil {
		n = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Value: everyParam}, n}}
	}
	for pattern, given := range pairs(n) {
		value, err := read(given, key)
		if err != nil {
			return err
		}
		set(pattern.Value, value)
	}
	return nil
}

func decodeAs[T any](n *yaml.Node, key string) (value T, err error) {
	err = decode(n, key, &value)
	return value, err
}

// initSpec is the long form of an initialiser.
type initSpec struct {
	Type  string  `yaml:"type" option:"required,oneof=constant|zeros|ones|uniform|normal|xavier|kaiming|bilinear"`
	Value float64 `yaml:"value"`
	Low   float64 `yaml:"low"`
	High  float64 `yaml:"high"`
	Mean  float64 `yaml:"mean"`
	Std   float64 `yaml:"std" option:"min=0"`

	Sparse *int   `yaml:"sparse" option:"min=0"`
	Fan    string `yaml:"fan" option:"oneof=in|out|mean"`
}

var initKeys = map[string][]string{
	"constant": {"value"}, "uniform": {"low", "high"}, "normal": {"mean", "std", "sparse"}, "xavier": {"fan"}, "kaiming": {"fan"},
}

var fans = map[string]ensemble.Fan{"in": ensemble.FanIn, "out": ensemble.FanOut, "mean": ensemble.FanMean}

// decodeInit reads a number, the name of a type, or an initSpec.
func decodeInit(n *yaml.Node, key string) (ensemble.Init, error) {
	spec := initSpec{Type: "constant", High: 1, Std: 1}
	if value, isNumber := number(n.Value); isNumber {
		spec.Value = value
	} else if err := decodeStruct(n, frontend.FreeOption(key), reflect.ValueOf(&spec).Elem()); err != nil {
		return nil, within(err, "%s", key)
	}
	for given := range pairs(n) {
		if given.Value != "type" && !slices.Contains(initKeys[spec.Type], given.Value) {
			return nil, errorAt(given, "%s: %s takes no %s", key, spec.Type, given.Value)
		}
	}
	if sum := spec.Value + spec.Low + spec.High + spec.Mean + spec.Std; math.IsNaN(sum) || math.IsInf(sum, 0) || spec.Low > spec.High {
		return nil, errorAt(n, "%s: its numbers must be finite, and low cannot be above high", key)
	}
	init := map[string]ensemble.Init{
		"constant": ensemble.Constant(spec.Value), "zeros": ensemble.Constant(0), "ones": ensemble.Constant(1),
		"uniform": ensemble.Uniform(spec.Low, spec.High), "normal": ensemble.Normal(spec.Mean, spec.Std),
		"xavier": ensemble.Xavier(fans[cmp.Or(spec.Fan, "mean")]), "kaiming": ensemble.Kaiming(fans[cmp.Or(spec.Fan, "in")]),
		"bilinear": ensemble.Bilinear(),
	}[spec.Type]
	if spec.Sparse != nil {
		init = ensemble.Sparse(init, *spec.Sparse)
	}
	return init, nil
}
