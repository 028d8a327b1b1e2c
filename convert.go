package latte

import (
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/frontend/caffe"
)

// Conversion names the files of [ConvertCaffe].
type Conversion struct {
	// Prototxt is a Caffe net, or a solver that holds or names one.
	Prototxt string
	// Solver, if not empty, is a Caffe solver to go with the net.
	Solver string
	// Train and Test give inputs their data files, as the net.yaml is to name them.
	Train, Test map[string]string
	// Net and Weights are the net.yaml and the safetensors file to write, or to replace.
	// Weights is written only with [WithWeights] or [WithPartialWeights].
	Net, Weights string
}

// ConvertCaffe writes a Caffe net as a net.yaml that computes what [Load] makes of the prototxt.
// [WithShape] gives the shapes that its data layers leave open, and [WithWarnings] hears what is left to do by hand.
func ConvertCaffe(c Conversion, options ...Option) error {
	return engine.ConvertCaffe(c.Prototxt, caffe.Options{Solver: c.Solver, Train: c.Train, Test: c.Test}, settingsOf(options).Settings, c.Net, c.Weights)
}
