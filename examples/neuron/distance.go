package main

import (
	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/ir"
)

func distance(c *ensemble.Cell) *ir.Expr {
	x := c.Field("inputs")
	w := c.Param("weight", ensemble.Uniform(0, 1), x.Shape()...)
	return c.Sum(x.Shape(), func(k []ir.Index) *ir.Expr { return x.At(k...).Sub(w.At(k...)).Abs() }).Neg()
}

// Distance is a layer of distance neurons, each of which sees the whole of its source.
type Distance struct {
	Units int `yaml:"units" option:"required,min=1"`
}

// Build implements ensemble.Layer.
func (d Distance) Build(s *ensemble.Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	return ensemble.Ensemble{
		Neuron:  distance,
		Shape:   []ensemble.Axis{{Name: "o", Size: d.Units}},
		Connect: []ensemble.Connection{{Field: "inputs", To: "source"}},
	}.Build(s, in)
}

func init() { ensemble.Register("distance", Distance{}) }
