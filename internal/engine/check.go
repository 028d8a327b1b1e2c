package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/compile"
	"github.com/latte/latte/internal/graph"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/passes"
	"github.com/latte/latte/internal/solver"
)

// Finding is a latte.Finding.
type Finding struct {
	Subject, Against string
	Error, Tolerance float64
}

// tolerances holds the error that each precision may have in values, and in gradients.
var tolerances = map[string][2]float64{"fp64": {1e-9, 1e-8}, "fp32": {1e-4, 2e-3}, "tf32": {2e-2, 1e-1}, "bf16": {1e-1, 3e-1}}

const (
	// trialBatch is small because the evaluator is slow, but gives batch statistics something to work on.
	trialBatch = 3
	// slowFLOPs is about a minute's work for the evaluator.
	slowFLOPs           = 2e9
	differenceTolerance = 1e-4
)

// Check holds inference and the gradients against the evaluator, and the gradients against finite differences.
func (j *Job) Check(ctx context.Context) (findings []Finding, err error) {
	if j.Batch == 0 && len(j.Shapes) == 0 && slices.ContainsFunc(j.Net.Source.Inputs(), batched) {
		j.Batch = trialBatch
	}
	exact := *j
	if exact.Target, err = OpenTarget(Settings{Precision: "fp64", Threads: j.Threads}); err != nil {
		return nil, err
	}
	for _, part := range []struct {
		job      *Job
		training bool
		judge    func(*trial, context.Context) ([]Finding, error)
	}{{j, false, (*trial).againstEvaluator}, {j, true, (*trial).againstEvaluator}, {&exact, true, (*trial).againstDifferences}} {
		t, err := part.job.newTrial(ctx, part.training)
		if err != nil {
			return nil, err
		}
		found, err := part.judge(t, ctx)
		if err = errors.Join(err, t.unit.close()); err != nil {
			return nil, err
		}
		findings, exact.matched = append(findings, found...), true
	}
	return findings, nil
}

// trial is a program that has run once, on random inputs and on parameters of its own.
type trial struct {
	job    *Job
	graph  *graph.Graph
	unit   *unit
	values map[string]array.Array
}

func (j *Job) newTrial(ctx context.Context, training bool) (*trial, error) {
	g, err := j.forward(ctx, training)
	if err == nil && training {
		err = forGradients(g, j.Target.Float())
	}
	if err == nil {
		err = j.match(g, func(*graph.Param) bool { return true }, false)
	}
	if err != nil {
		return nil, err
	}
	program, executable, err := j.load(ctx, g.Program, compile.Options{MutableParams: training, Verify: true})
	if err != nil {
		return nil, err
	}
	t := &trial{job: j, graph: g, unit: newUnit(program, executable), values: Sample(g, j.Seed)}
	if err := t.start(); err != nil {
		return nil, errors.Join(err, t.unit.close())
	}
	return t, nil
}

// forGradients makes g give its loss, and the gradient of each trained parameter and each input that holds no labels.
func forGradients(g *graph.Graph, float ir.DType) error {
	var outputs []string
	bounds := inputBounds(g.Program)
	for _, t := range g.Inputs {
		if _, labels := bounds[t]; !labels {
			outputs = append(outputs, solver.GradientName(t.Name()))
		}
	}
	g.Metrics = nil // Rounding may rightly change which class wins.
	err := forManual(g, float, nil, outputs)
	for _, s := range g.Program.Stages {
		s.Phase = 0 // Fuse as training does.
	}
	return err
}

func (t *trial) start() error {
	memory := map[string][]byte{}
	for _, p := range t.graph.Params {
		a, err := t.job.store.Read(p)
		if err != nil {
			return err
		}
		a = clone(a)
		t.values[p.Tensor.Name()], memory[p.Tensor.Name()] = a, a.Data
	}
	if err := t.unit.executable.Setup(memory); err != nil {
		return err
	}
	if err := t.unit.start(); err != nil {
		return err
	}
	t.unit.setStep(&solver.Config{}, t.job.Seed, 0, 0)
	maps.Copy(t.values, t.unit.scalars)
	if err := t.unit.feed(t.values); err != nil {
		return err
	}
	return t.run()
}

func (t *trial) run() error { return t.unit.session.Run(t.unit.Plan.Step()) }

func (t *trial) againstEvaluator(ctx context.Context) (findings []Finding, err error) {
	p := t.graph.Program
	if total, _ := flops(p); total > slowFLOPs {
		t.job.warn("the reference evaluator has %.0f billion operations to do, which takes minutes", float64(total)/1e9)
	}
	evaluator := ir.NewEvaluator(p, func(tensor *ir.Tensor) []float64 {
		if a, given := t.values[tensor.Name()]; given && (tensor.Role() == ir.Input || tensor.Role() == ir.Param) {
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
	for _, output := range p.Outputs {
		want, err := evaluator.Values(output.Tensor)
		if err != nil {
			return nil, err
		}
		f := Finding{Subject: describe(output.Name), Against: "the reference evaluator", Tolerance: tolerances[t.job.Target.Precision][0]}
		if isGradient(output.Name) {
			f.Tolerance = tolerances[t.job.Target.Precision][1]
		}
		f.Error, _ = judge.Distance(t.unit.outputs[output.Name].Floats(), want)
		findings = append(findings, f)
	}
	return findings, nil
}

func describe(output string) string {
	switch _, name, _ := strings.Cut(output, "/"); {
	case output == lossOutput:
		return "training loss"
	case isGradient(output):
		return "gradient of " + name
	case strings.HasPrefix(output, nextPrefix):
		return "update of " + name
	}
	return "output " + output
}

// againstDifferences moves each tensor along one random direction, which tries all of its elements at once.
func (t *trial) againstDifferences(ctx context.Context) (findings []Finding, err error) {
	random, bounds := rand.New(rand.NewPCG(t.job.Seed, 1)), inputBounds(t.graph.Program)
	gradients := map[string][]float64{}
	for name, a := range t.unit.outputs {
		gradients[name] = a.Floats()
	}
	floor := 1e-3 * max(1, math.Abs(t.unit.outputs[lossOutput].At(0))) // Below it, a slope is lost in the loss's rounding.
	for _, tensor := range slices.Concat(trained(t.graph), t.graph.Inputs) {
		if _, labels := bounds[tensor]; labels || !tensor.DType().IsFloat() {
			continue
		}
		name := solver.GradientName(tensor.Name())
		direction, slope, norm := make([]float64, tensor.Len()), 0.0, 0.0
		for i := range direction {
			direction[i] = random.NormFloat64()
		}
		for i, g := range gradients[name] {
			slope, norm = slope+g*direction[i], math.Hypot(norm, g)
		}
		f := Finding{Subject: describe(name), Against: "finite differences", Error: math.Inf(1), Tolerance: differenceTolerance}
		// A step that crosses a kink, as of relu, says nothing; a shorter one is less likely to.
		for step := 1e-6; step > 1e-10 && f.Error > f.Tolerance; step /= 10 {
			difference, err := t.slope(t.values[tensor.Name()], direction, step)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			f.Error = min(f.Error, math.Abs(difference-slope)/max(norm, math.Abs(difference), floor))
		}
		findings = append(findings, f)
	}
	return findings, nil
}

// slope returns the central difference of the loss as a, which the unit reads in place, moves along a direction.
func (t *trial) slope(a array.Array, direction []float64, step float64) (slope float64, err error) {
	start := clone(a)
	defer copy(a.Data, start.Data)
	for _, side := range []float64{-step, step} {
		for i, d := range direction {
			a.Set(i, start.At(i)+side*d)
		}
		if err := t.run(); err != nil {
			return 0, err
		}
		slope += t.unit.outputs[lossOutput].At(0) / (2 * side)
	}
	return slope, nil
}
