package engine

import (
	"slices"
	"strings"

	"github.com/latte/latte/internal/graph"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/passes"
	"github.com/latte/latte/internal/solver"
)

// The functions here finish a freshly lowered graph's program for one use. Their
// outputs have names that start with $, apart from those that the model chose.
const (
	lossOutput   = "$loss"
	metricPrefix = "$metric/"
)

// forInference makes g give its outputs.
func forInference(g *graph.Graph) {
	g.Program.Outputs, g.Program.Updates = g.Outputs, nil
}

// forScores makes g give its loss and metrics.
func forScores(g *graph.Graph) {
	var outputs []ir.Output
	if g.Loss != nil {
		outputs = append(outputs, ir.Output{Name: lossOutput, Tensor: g.Loss})
	}
	for _, metric := range g.Metrics {
		outputs = append(outputs, ir.Output{Name: metricPrefix + metric.Name, Tensor: metric.Tensor})
	}
	g.Program.Outputs = outputs
}

// forTraining makes g take a whole step, and give its loss and metrics.
// If the net computes indices, the forward pass is a phase of its own, so that they are checked before any update.
func forTraining(g *graph.Graph, config *solver.Config, float ir.DType) error {
	forScores(g)
	forward := len(g.Program.Stages)
	gradients, err := passes.Differentiate(g.Program, float, map[*ir.Tensor]*ir.Tensor{g.Loss: nil}, trained(g))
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
func ensureLoss(g *graph.Graph, float ir.DType) {
	if g.Loss != nil {
		return
	}
	b, loss := ir.NewBuilder(g.Program, float), ir.Const(float, 0)
	b.SetLayer("loss")
	for _, output := range g.Outputs {
		if t := output.Tensor; t.DType().IsFloat() && t.Len() > 0 {
			sum := b.Reduce("squares", ir.Sum, nil, t.Shape(), func(_, k []ir.Index) *ir.Expr { return t.At(k...).Mul(t.At(k...)) })
			loss = loss.Add(sum.At().Div(ir.Num(float64(t.Len()))))
		}
	}
	g.Loss = b.Map("loss", nil, func([]ir.Index) *ir.Expr { return loss })
}

func trained(g *graph.Graph) (tensors []*ir.Tensor) {
	for _, p := range g.Params {
		if p.Trained {
			tensors = append(tensors, p.Tensor)
		}
	}
	return tensors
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

// flops counts the arithmetic that a program is defined by, in all and by layer. A faster
// algorithm does not lower it, so rates can be compared with those of other software.
func flops(p *ir.Program) (total int64, byLayer map[string]int64) {
	needed, byLayer := passes.Needed(p), map[string]int64{}
	for _, s := range p.Stages {
		each := 0
		if s.Kind != ir.Map {
			each++
		}
		if s.Body.Op() >= ir.OpNeg {
			each++
		}
		if needed[s.Out] {
			count := int64(each) * int64(ir.Volume(s.Vars()))
			total, byLayer[s.Layer] = total+count, byLayer[s.Layer]+count
		}
	}
	return total, byLayer
}

// accuracyMetric returns the name of the first metric that a layer of type accuracy computes, or "".
func accuracyMetric(g *graph.Graph) string {
	for _, metric := range g.Metrics {
		if slices.ContainsFunc(g.Layers, func(l graph.Layer) bool { return l.Name == metric.Name && strings.EqualFold(l.Type, "accuracy") }) {
			return metric.Name
		}
	}
	return ""
}
