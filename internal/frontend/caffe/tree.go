package caffe

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

// mapping is a YAML mapping that keeps the order of its keys.
type mapping []pair

type pair struct {
	key   string
	value any
}

func (m *mapping) set(key string, value any) { *m = append(*m, pair{key, value}) }

// setUnless leaves out a value that is net.yaml's default.
func setUnless[T comparable](m *mapping, key string, value, usual T) {
	if value != usual {
		m.set(key, value)
	}
}

// short returns a list of one as that one, which net.yaml takes for the same.
func short[T any](list []T) any {
	if len(list) == 1 {
		return list[0]
	}
	return list
}

// nodeOf returns a value as YAML that is written on one line, and that blames a line of the prototxt.
func nodeOf(value any, line int) *yaml.Node {
	n := &yaml.Node{}
	switch value := value.(type) {
	case *yaml.Node:
		return value
	case mapping:
		n.Kind = yaml.MappingNode
		for _, p := range value {
			n.Content = append(n.Content, nodeOf(p.key, line), nodeOf(p.value, line))
		}
	case []any:
		n.Kind = yaml.SequenceNode
		for _, element := range value {
			n.Content = append(n.Content, nodeOf(element, line))
		}
	case []string:
		return listOf(value, line)
	case []int:
		return listOf(value, line)
	case []float64:
		return listOf(value, line)
	case string:
		n.Kind, n.Tag, n.Value = yaml.ScalarNode, "!!str", value
		if strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsPrint(r) }) {
			n.Style = yaml.DoubleQuotedStyle
		}
	default:
		n.Kind, n.Value = yaml.ScalarNode, fmt.Sprint(value)
	}
	if n.Line = line; n.Kind != yaml.ScalarNode {
		n.Style = yaml.FlowStyle
	}
	return n
}

func listOf[T any](list []T, line int) *yaml.Node {
	elements := make([]any, len(list))
	for i, element := range list {
		elements[i] = element
	}
	return nodeOf(elements, line)
}

// block is nodeOf with a line for each entry.
func block(value any, line int) *yaml.Node {
	n := nodeOf(value, line)
	n.Style = 0
	return n
}

// rounded drops the last digits of a computed number, which are only noise.
func rounded(x float64) float64 {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', 12, 64), 64) // It parses what it formats.
	return x
}
