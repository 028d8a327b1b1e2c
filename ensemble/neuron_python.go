package ensemble

import (
	"math/rand/v2"

	"github.com/latte/latte/internal/frontend/neuron"
	"github.com/latte/latte/ir"
)

// Python returns the neuron that a class in the neuron language defines. The
// source is parsed and never executed. Errors call it by the given path.
func Python(path string, source []byte, class string) (Neuron, error) {
	definition, err := neuron.ParseClasses(path, source, class)
	if err != nil {
		return nil, err
	}
	return func(c *Cell) *ir.Expr {
		c.scope.neuron = definition.Position()
		value, backward, err := definition.Build(neuron.Ensemble{
			Trace: c.trace, Axes: c.axes, Fields: c.fields, Training: c.Training(), Arg: c.Arg, Declare: c.declare,
			MarkSurrogate: c.MarkSurrogate, Warn: c.scope.warn,
		})
		c.check(err)
		c.backward = backward
		return value
	}, nil
}

func (c *Cell) declare(p neuron.Param) *neuron.Window {
	param := c.Param(p.Name, c.initOf(p), p.Shape...)
	c.SetFactors(param, p.Rate, p.Decay)
	return param.window
}

func (c *Cell) initOf(p neuron.Param) Init {
	// The fans are those of one neuron's weights and the ensemble's first axis, whatever is shared.
	byFans := func(init Init) Init {
		shape := append([]int{1}, p.Shape...)
		if len(c.shape) > 0 {
			shape[0] = c.written[0].Int()
		}
		return func(_ []int, random *rand.Rand) func() float64 { return init(shape, random) }
	}
	switch p.Init.Kind {
	case neuron.UniformInit:
		return Uniform(p.Init.A, p.Init.B)
	case neuron.NormalInit:
		return Normal(p.Init.A, p.Init.B)
	case neuron.XavierInit:
		return byFans(Xavier(FanMean))
	case neuron.KaimingInit:
		return byFans(Kaiming(FanIn))
	case neuron.FanInInit:
		inputs, _ := fans(append([]int{1}, p.Shape...))
		return ByInputs(int(inputs))
	}
	return Constant(p.Init.A)
}
