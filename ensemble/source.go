package ensemble

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/ir"
)

var errNilLayer = errors.New("the layer is nil")

// source is a checked copy of a Net.
type source struct {
	inputs  []*Node
	layers  []*Node
	groups  [][]*Node // of the layers: each is a cycle or one layer, and comes after those that it reads
	outputs []output
	named   map[string]*Node
	files   []io.Closer
}

// opener is a Layer that holds a file open for as long as the source lasts.
type opener interface {
	open() (Layer, io.Closer, error)
}

// Source checks a net's names, connections and options, and returns it as the compiler takes it. Later changes to the
// net do not affect the result. It is for package latte, and is not promised: a program calls latte.New.
func Source(n *Net) (frontend.Source, error) {
	s := &source{outputs: slices.Clone(n.outputs), named: map[string]*Node{}}
	for _, original := range n.nodes {
		node := *original
		if err := s.add(&node); err != nil {
			return nil, err
		}
	}
	for _, step := range []func() error{s.connect, s.sort, s.open} {
		if err := step(); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *source) add(node *Node) error {
	if first := s.named[node.name]; first != nil {
		if first.position != "" {
			return node.errorf("the name is used already, at %s", first.position)
		}
		return node.errorf("the name is used already")
	}
	if strings.HasPrefix(node.name, "$") {
		return node.errorf("names that start with $ are reserved")
	}
	s.named[node.name] = node
	if node.layer != nil {
		s.layers = append(s.layers, node)
		return nil
	}
	s.inputs = append(s.inputs, node)
	switch {
	case slices.ContainsFunc(node.shape, func(size int) bool { return size < 1 && size != -1 }):
		return node.errorf("shape %v: each size must be at least 1, or -1 to take it from the data", node.shape)
	case node.dtype > ir.Bool:
		return node.errorf("unknown %s", node.dtype)
	case node.from != nil || node.rules != nil || node.lossWeight != nil:
		return node.errorf("an input takes none of a layer's settings")
	}
	return nil
}

// connect settles what each layer reads, and checks every name and option.
func (s *source) connect() error {
	if len(s.inputs) == 0 || len(s.layers) == 0 {
		return fmt.Errorf("a net needs an input and a layer, but this one has %d inputs and %d layers", len(s.inputs), len(s.layers))
	}
	previous := s.inputs[0]
	for _, node := range s.layers {
		if err := frontend.ValidateOptions(node.layer); err != nil {
			return node.errorf("%w", err)
		}
		if err := node.connect(previous); err != nil {
			return node.errorf("%w", err)
		}
		for _, name := range node.from {
			if s.named[name] == nil {
				return node.errorf("it reads %s", s.unknown(name))
			}
		}
		previous = node
	}
	return s.checkOutputs()
}

func (s *source) checkOutputs() error {
	listed := map[string]bool{}
	for _, o := range s.outputs {
		if s.named[o.from] == nil {
			return located(o.position, fmt.Errorf("the outputs name %s", s.unknown(o.from)))
		}
		if input := s.named[o.name]; o.name != o.from && (strings.HasPrefix(o.name, "$") || input != nil && input.layer == nil) {
			return located(o.position, fmt.Errorf("an output cannot be named %q: that is an input's name, or starts with $", o.name))
		}
		if listed[o.name] {
			return located(o.position, fmt.Errorf("the outputs name %q twice", o.name))
		}
		listed[o.name] = true
	}
	return nil
}

func (n *Node) connect(previous *Node) error {
	sources := []string{previous.name}
	if e, ok := asEnsemble(n.layer); ok {
		w, err := e.parse()
		if err != nil {
			return err
		}
		if sources = w.sources; len(n.from) > 0 && len(n.from) != len(sources) {
			return fmt.Errorf("from has %d names, but its connections have %d sources", len(n.from), len(sources))
		}
	}
	if len(n.from) == 0 {
		n.from = sources
	}
	return nil
}

func (s *source) unknown(name string) string {
	return fmt.Sprintf("%q, which is no input or layer%s", name, message.DidYouMean(name, slices.Collect(maps.Keys(s.named))))
}

func (s *source) open() error {
	for _, node := range s.layers {
		if o, ok := node.layer.(opener); ok {
			layer, file, err := o.open()
			if err != nil {
				return node.errorf("%w", err)
			}
			node.layer, s.files = layer, append(s.files, file)
		}
	}
	return nil
}

// Inputs implements frontend.Source.
func (s *source) Inputs() []frontend.Input {
	inputs := make([]frontend.Input, len(s.inputs))
	for i, node := range s.inputs {
		inputs[i] = frontend.Input{Name: node.name, DType: node.dtype, Shape: append([]int{-1}, node.shape...), Axes: make([]string, 1+len(node.shape))}
		inputs[i].Axes[0], inputs[i].Label = "batch", s.isLabel(node)
	}
	return inputs
}

// Close implements frontend.Source.
func (s *source) Close() error {
	var err error
	for _, file := range s.files {
		err = errors.Join(err, file.Close())
	}
	s.files = nil
	return err
}

// recovered, when deferred, turns a panic in a user's code into an error.
func recovered(err *error, doing string) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%s panicked: %v", doing, cause)
	}
}
