package engine

import (
	"slices"
	"strings"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// This file completes a freshly lowered graph's program for one use: inference, scoring,
// a whole step of training, or a step in parts. It adds the stages, and picks the outputs.

// The outputs that the model did not choose have names that start with $. The prefixes
// come before the name of a metric, of a layer, and of a running statistic after the step.
const (
	lossOutput   = "$loss"
	metricPrefix = "$metric/"
	ValuePrefix  = "$value/"
	NextPrefix   = "$next/"
)

// IsGradient reports whether an input or output is named as a gradient.
func IsGradient(name string) bool { return strings.HasPrefix(name, solver.GradientName("")) }

// forInference makes g give its outputs.
func forInference(g *frontend.Graph) {
	g.Program.Outputs, g.Program.Updates = g.Outputs, nil
}

// ForScores makes g give its loss and metrics.
func ForScores(g *frontend.Graph) {
	var outputs []ir.Output
	if g.Loss != nil {
		outputs = append(outputs, ir.Output{Name: lossOutput, Tensor: g.Loss})
	}
	for _, metric := range g.Metrics {
		outputs = append(outputs, ir.Output{Name: metricPrefix + metric.Name, Tensor: metric.Tensor})
	}
	g.Program.Outputs = outputs
}

// ForTraining makes g take a whole step, and give its loss and metrics.
// If the net computes indices, the forward pass is a phase of its own, so that they are checked before any update.
func ForTraining(g *frontend.Graph, config *solver.Config, float ir.DType) error {
	ForScores(g)
	gradients, forward, err := passes.Backward(g.Program, float, map[*ir.Tensor]*ir.Tensor{g.Loss: nil}, g.Trained())
	if err != nil {
		return err
	}
	config.Append(ir.NewBuilder(g.Program, float), g.Params, gradients)
	if slices.ContainsFunc(g.Program.Checks, func(c ir.Check) bool { return c.Tensor.Role() == ir.Computed }) {
		for _, s := range g.Program.Stages[forward:] {
			s.Phase = 1
		}
	}
	return nil
}

// ensureLoss gives a graph with no loss the mean square of its outputs, so that its gradients can be timed or checked.
func ensureLoss(g *frontend.Graph, float ir.DType) {
	if g.Loss != nil {
		return
	}
	b, loss := ir.NewBuilder(g.Program, float), ir.Const(float, 0)
	b.SetLayer("loss")
	for _, output := range g.Outputs {
		if t := output.Tensor; t.DType().IsFloat() && t.Len() > 0 {
			sum := b.Reduce("squares", ir.Sum, nil, t.Lengths(), func(_, k []ir.Index) *ir.Expr { return t.At(k...).Mul(t.At(k...)) })
			loss = loss.Add(sum.At().Div(ir.Num(float64(t.Len()))))
		}
	}
	g.Loss = b.Map("loss", nil, func([]ir.Index) *ir.Expr { return loss })
}

// dropIdleChecks removes the checks of layers that do not run, so that inference asks for no labels.
func dropIdleChecks(p *ir.Program, needed map[*ir.Tensor]bool) {
	runs := map[string]bool{"": true}
	for _, s := range p.Stages {
		runs[s.Layer] = runs[s.Layer] || needed[s.Out]
	}
	p.Checks = slices.DeleteFunc(p.Checks, func(c ir.Check) bool {
		return !runs[c.Layer] || !needed[c.Tensor] && c.Tensor.Role() != ir.Computed
	})
}
