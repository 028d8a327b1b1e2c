package ensemble

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/message"
)

// Import is the ONNX model in File. Its sources feed the model's inputs in
// order, and its value is the model's first output, or the one that Output names.
// The float initializers are its parameters, stored under their own names; [Node.Freeze] fixes some of them.
type Import struct {
	File   string `yaml:"file" option:"required"`
	Output string `yaml:"output"`
	// FS holds the file. It is nil for the operating system's files.
	FS fs.FS `yaml:"-"`
}

// Build implements [Layer]. It fails, since only a [Net] can keep the file open for as long as its weights are needed.
func (Import) Build(*Scope, []*ir.Tensor) (*ir.Tensor, error) {
	return nil, errors.New("an Import must be added to a Net, not built by another layer")
}

func (l Import) open() (Layer, io.Closer, error) {
	model, err := onnx.OpenIn(l.FS, l.File)
	if err != nil {
		return nil, nil, err
	}
	return LayerFunc(func(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
		if slices.ContainsFunc(s.node.rules, func(r rule) bool { return r.key == ruleTie }) {
			return nil, errors.New("tie: an imported model keeps its own weights, but later layers may tie to them")
		}
		outputs, params, err := model.Import(s.builder, in, s.Training())
		if err != nil {
			return nil, err
		}
		for _, p := range params {
			s.adopt(p.Tensor.Name(), p)
		}
		return l.pick(outputs)
	}), model, nil
}

func (l Import) pick(outputs []ir.Output) (*ir.Tensor, error) {
	var names []string
	for _, o := range outputs {
		if l.Output == "" || l.Output == o.Name {
			return o.Tensor, nil
		}
		names = append(names, o.Name)
	}
	return nil, fmt.Errorf("%s has no output %q%s: it has %q", l.File, l.Output, message.DidYouMean(l.Output, names), names)
}

// Imports returns the models that the net's import layers have open.
func (s *source) Imports() (models []*onnx.Model) {
	for _, file := range s.files {
		if model, is := file.(*onnx.Model); is {
			models = append(models, model)
		}
	}
	return models
}
