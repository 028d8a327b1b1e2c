package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
)

// checkRounding is Check for a precision that rounds weights. It holds each output against float32's, and then each
// rounded layer by itself: on the inputs that it has in float32, so that its error is its own and none of earlier layers.
func checkRounding(ctx context.Context, job *Job) (findings []finding, err error) {
	rounded, err := job.newTrial(ctx, false)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, rounded.Close()) }()
	g := *rounded.Graph
	quantised, _, err := job.quantised(g.Program)
	if err != nil {
		return nil, err
	}
	var layers []string
	g.Program, layers = sideBySide(g.Program, quantised)
	plain := *job.Target
	plain.Precision = "fp32"
	both, err := job.On(&plain).trialOf(ctx, &g, false)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, both.Close()) }()
	tolerance, _ := job.Target.Tolerance()
	for _, output := range g.Outputs {
		distance, _ := array.Distance(rounded.Outputs[output.Name].Floats(), both.Outputs[output.Name].Floats())
		findings = append(findings, finding{describe(output.Name), "float32", distance, tolerance})
	}
	for _, layer := range layers {
		findings = append(findings, finding{"layer " + layer, "float32, on the same inputs", both.Outputs[ValuePrefix+layer].At(0), tolerance})
	}
	return findings, nil
}

// sideBySide returns p with a twin of each stage that is different in quantised. For each layer that has some, it has one
// more output: the root mean square of their errors, relative to that of their results.
func sideBySide(p, quantised *ir.Program) (both *ir.Program, layers []string) {
	both = new(*p)
	both.Stages, both.Outputs = nil, slices.Clone(p.Outputs)
	originals, needed, twins := p.Definitions(), passes.Needed(p), map[string][][2]*ir.Tensor{}
	for _, s := range quantised.Stages {
		if original := originals[s.Out]; original != nil && needed[s.Out] && original.Body.Key() != s.Body.Key() {
			both.Stages, s = append(both.Stages, original), new(*s)
			if s.Out = ir.NewShaped(ir.Computed, s.Out.Name(), s.Out.DType(), s.Out.Lengths()); twins[s.Layer] == nil {
				layers = append(layers, s.Layer)
			}
			twins[s.Layer] = append(twins[s.Layer], [2]*ir.Tensor{original.Out, s.Out})
		}
		both.Stages = append(both.Stages, s)
	}
	b := ir.NewBuilder(both, ir.F32)
	for _, layer := range layers {
		errors, sizes := ir.Num(0), ir.Num(0)
		for _, pair := range twins[layer] {
			squares := func(value func(k []ir.Index) *ir.Expr) *ir.Expr {
				return b.Reduce("squares", ir.Sum, nil, pair[0].Lengths(), func(_, k []ir.Index) *ir.Expr { return value(k).Mul(value(k)) }).At()
			}
			errors = errors.Add(squares(func(k []ir.Index) *ir.Expr { return pair[1].At(k...).Sub(pair[0].At(k...)) }))
			sizes = sizes.Add(squares(func(k []ir.Index) *ir.Expr { return pair[0].At(k...) }))
		}
		relative := b.Map(fmt.Sprint(layer, ".error"), nil, func([]ir.Index) *ir.Expr {
			return errors.Div(sizes.Max(ir.Num(math.SmallestNonzeroFloat32 * (1 << 23)))).Sqrt()
		})
		both.Outputs = append(both.Outputs, ir.Output{Name: ValuePrefix + layer, Tensor: relative})
	}
	return both, layers
}
