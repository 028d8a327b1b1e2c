package ensemble

import (
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Softmax is y = exp(x) / sum of exp(x) along an Axis of the item.
type Softmax struct {
	Axis int `yaml:"axis"`
}

// Build implements [Layer].
func (l Softmax) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, axis, err := soleAlong(s, in, l.Axis)
	if err != nil {
		return nil, err
	}
	return ops.Softmax(s.builder, x, axis)
}

// LogSoftmax is y = x - log(sum of exp(x)) along an Axis of the item.
type LogSoftmax struct {
	Axis int `yaml:"axis"`
}

// Build implements [Layer].
func (l LogSoftmax) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, axis, err := soleAlong(s, in, l.Axis)
	if err != nil {
		return nil, err
	}
	return ops.LogSoftmax(s.builder, x, axis)
}
