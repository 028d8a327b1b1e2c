package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// This file tests a user's net: its compiled inference and gradients against
// the reference evaluator, and its gradients against finite differences.

// finding is one comparison, with its error relative to the size of the right result.
type finding struct {
	Subject, Against string
	Error, Tolerance float64
}

const (
	// trialBatch is small because the evaluator is slow, but gives batch statistics something to work on.
	trialBatch = 3
	// slowFLOPs is about a minute's work for the evaluator, on one core.
	slowFLOPs           = 1e10
	differenceTolerance = 1e-4
)

// Check makes every comparison, on a small batch unless the job names a size.
func Check(ctx context.Context, job *Job) (findings []finding, err error) {
	if job.Batch == 0 && len(job.Shapes)+len(job.Ranges) == 0 && slices.ContainsFunc(job.Net.Source.Inputs(), frontend.Input.Batched) {
		job.Batch = trialBatch
	}
	if job.Target.weightBits() > 0 {
		return checkRounding(ctx, job)
	}
	exact, err := openBackend(backendOptions{Precision: "fp64", Threads: job.Threads})
	if err != nil {
		return nil, err
	}
	counts := false // Training may be unable to take those of inference.
	for _, part := range []struct {
		target   *Target // if not the job's own
		training bool
		compare  func(context.Context, *trial) ([]finding, error)
	}{{nil, false, againstEvaluator}, {nil, true, againstEvaluator}, {exact, true, againstDifferences}} {
		if part.target != nil {
			job = job.On(part.target)
		}
		t, err := job.newTrial(ctx, part.training)
		if err != nil && counts && ctx.Err() == nil {
			job.Warnf("only inference was checked: %v", err)
			break
		} else if err != nil {
			return nil, err
		}
		found, err := part.compare(ctx, t)
		if err = errors.Join(err, t.Close()); err != nil {
			return nil, err
		}
		findings, counts = append(findings, found...), HasCounts(t.Graph.Program)
	}
	return findings, nil
}

func againstEvaluator(ctx context.Context, t *trial) (findings []finding, err error) {
	p := t.Graph.Program
	if total, _ := passes.FLOPs(p); total > slowFLOPs && t.Job.Warn != nil {
		t.Job.Warn(fmt.Sprintf("the reference evaluator has %.0f billion operations to do, which takes minutes", float64(total)/1e9))
	}
	evaluator := ir.NewEvaluator(p, func(tensor *ir.Tensor) []float64 {
		if a, given := t.Values[tensor.Name()]; given && (tensor.Role() == ir.Input || tensor.Role() == ir.Param) {
			return a.Floats()
		}
		return nil
	})
	needed := passes.Needed(p)
	for _, s := range p.Stages { // One at a time, so that it can be cancelled.
		if err = ctx.Err(); err == nil && needed[s.Out] {
			_, err = evaluator.Values(s.Out)
		}
		if err != nil {
			return nil, err
		}
	}
	ofValues, ofGradients := t.Job.Target.Tolerance()
	for _, output := range p.Outputs {
		want, err := evaluator.Values(output.Tensor)
		if err != nil {
			return nil, err
		}
		f := finding{Subject: describe(output.Name), Against: "the reference evaluator", Tolerance: ofValues}
		if IsGradient(output.Name) {
			f.Tolerance = ofGradients
		}
		got := t.Outputs[output.Name].Floats() // It has room for the bounds of its axes.
		f.Error, _ = array.Distance(got[:min(len(got), len(want))], want)
		findings = append(findings, f)
	}
	return findings, nil
}

func describe(output string) string {
	switch _, name, _ := strings.Cut(output, "/"); {
	case output == lossOutput:
		return "training loss"
	case IsGradient(output):
		return "gradient of " + name
	case strings.HasPrefix(output, NextPrefix):
		return "update of " + name
	}
	return "output " + output
}

// againstDifferences moves each tensor along one random direction, which tries all of its elements at once.
func againstDifferences(ctx context.Context, t *trial) (findings []finding, err error) {
	random, bounds := rand.New(rand.NewPCG(t.Job.Seed, 1)), frontend.InputBounds(t.Graph.Program)
	gradients, surrogates := map[string][]float64{}, behindSurrogates(t.Graph)
	for name, a := range t.Outputs {
		gradients[name] = a.Floats()
	}
	floor := 1e-3 * max(1, math.Abs(t.Outputs[lossOutput].At(0))) // Below it, a slope is lost in the loss's rounding.
	for _, tensor := range slices.Concat(t.Graph.Trained(), t.Graph.Inputs) {
		if _, labels := bounds[tensor]; labels || !tensor.DType().IsFloat() {
			continue
		}
		name := solver.GradientName(tensor.Name())
		if layer := surrogates[tensor]; layer != "" {
			against := fmt.Sprintf("nothing: layer %q has a surrogate gradient", layer)
			findings = append(findings, finding{Subject: describe(name), Against: against, Tolerance: differenceTolerance})
			continue
		}
		direction, slope, norm := make([]float64, tensor.Len()), 0.0, 0.0
		for i := range direction {
			direction[i] = random.NormFloat64()
		}
		for i, g := range gradients[name] {
			slope, norm = slope+g*direction[i], math.Hypot(norm, g)
		}
		f := finding{Subject: describe(name), Against: "finite differences", Error: math.Inf(1), Tolerance: differenceTolerance}
		// A step that crosses a kink, as of relu, says nothing; a shorter one is less likely to.
		for step := 1e-6; step > 1e-10 && f.Error > f.Tolerance; step /= 10 {
			difference, err := centralDifference(t, t.Values[tensor.Name()], direction, step)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			f.Error = min(f.Error, math.Abs(difference-slope)/max(norm, math.Abs(difference), floor))
		}
		findings = append(findings, f)
	}
	return findings, nil
}

// behindSurrogates maps each tensor whose gradient passes through a surrogate to such a layer.
func behindSurrogates(g *frontend.Graph) map[*ir.Tensor]string {
	layers := map[*ir.Tensor]string{}
	for _, layer := range g.Layers {
		if layer.Surrogate {
			for t := range passes.Needed(&ir.Program{Stages: g.Program.Stages, Outputs: []ir.Output{{Tensor: layer.Value}}}) {
				layers[t] = layer.Name
			}
		}
	}
	return layers
}

// centralDifference returns the slope of the loss as a, which the trial reads in place, moves along a direction.
func centralDifference(t *trial, a array.Array, direction []float64, step float64) (slope float64, err error) {
	start := a.Clone()
	defer copy(a.Data, start.Data)
	for _, side := range []float64{-step, step} {
		for i, d := range direction {
			a.Set(i, start.At(i)+side*d)
		}
		if err := t.Run(); err != nil {
			return 0, err
		}
		slope += t.Outputs[lossOutput].At(0) / (2 * side)
	}
	return slope, nil
}
