package netfile

import (
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/internal/frontend/neuron"
	"github.com/latte/latte/internal/ir"
)

// maxConstantText is the longest value that constants may make of a scalar, in bytes.
const maxConstantText = 4096

var (
	constantName = regexp.MustCompile(`\$[\pL_][\pL\pN_]*`)
	arithmetic   = regexp.MustCompile(`^[-+*/%()0-9 ]+$`)
)

// constants maps each $NAME to its value.
type constants map[string]*yaml.Node

// withConstants returns a file's tree with its constants put in. A constant may use those before it.
func withConstants(root *yaml.Node) (*yaml.Node, error) {
	declared, known, spent := child(root, "constants"), constants{}, new(budget)
	if declared == nil || isNull(declared) {
		return root, nil
	}
	if declared.Kind != yaml.MappingNode {
		return nil, errorAt(declared, "constants must map names to values, as in {steps: 1024}")
	}
	for key, value := range pairs(declared) {
		name := "$" + key.Value
		if constantName.FindString(name) != name {
			return nil, errorAt(key, "constants: %q cannot name a constant: use letters, digits and _", key.Value)
		}
		var err error
		if known[name], err = known.substitute(value, spent); err != nil {
			return nil, err
		}
	}
	for name, b := range pairs(child(root, "blocks")) {
		for arg := range pairs(child(b, "args")) {
			if known["$"+arg.Value] != nil {
				return nil, errorAt(arg, "block %q: the argument %s has the name of a constant", name.Value, arg.Value)
			}
		}
	}
	return known.substitute(root, spent)
}

// substitute copies a tree. A value that is one $NAME becomes the constant, whatever that holds.
func (c constants) substitute(n *yaml.Node, spent *budget) (*yaml.Node, error) {
	if n.Kind == yaml.ScalarNode && c[n.Value] == nil {
		return c.interpolate(n, spent)
	}
	if n.Kind == yaml.ScalarNode {
		value, err := spent.expand(c[n.Value], nil, 0)
		if err != nil {
			return nil, err
		}
		here := *value
		here.Line = n.Line
		return &here, nil
	}
	copied := *n
	copied.Content = make([]*yaml.Node, len(n.Content))
	for i, part := range n.Content {
		var err error
		if copied.Content[i] = part; n.Kind != yaml.MappingNode || i%2 == 1 {
			copied.Content[i], err = c.substitute(part, spent)
		}
		if err != nil {
			return nil, err
		}
	}
	return &copied, nil
}

// interpolate puts constants into a longer text. If that leaves arithmetic on whole numbers, as 4 * $width does, it gives the result.
func (c constants) interpolate(n *yaml.Node, spent *budget) (_ *yaml.Node, err error) {
	length := len(n.Value)
	text := constantName.ReplaceAllStringFunc(n.Value, func(name string) string {
		if c[name] == nil || err != nil {
			return name // perhaps the argument of a block
		}
		if length += len(c[name].Value); c[name].Kind != yaml.ScalarNode {
			err = errorAt(n, "%s is %s, which cannot be part of a text or a formula", name, describe(c[name]))
		} else if length > maxConstantText {
			err = errorAt(n, "with its constants, this value is longer than the limit of %d bytes", maxConstantText)
		}
		return c[name].Value
	})
	if err != nil || text == n.Value {
		return n, err
	}
	result := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Line: n.Line}
	if arithmetic.MatchString(text) && strings.ContainsAny(text, "0123456789") {
		formula, err := neuron.ParseSize(text)
		var size ir.Index
		if err == nil {
			size, err = formula.Size(neuron.Scope{})
		}
		if err != nil {
			return nil, errorAt(n, "%q: %w", n.Value, err)
		}
		result.Tag, result.Value = "!!int", strconv.Itoa(size.Int())
	}
	return spent.expand(result, nil, 0)
}
