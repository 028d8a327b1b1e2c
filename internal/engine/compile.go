package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/latte/latte/codegen/cl"
	"github.com/latte/latte/internal/autotune"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// compiled is the code of a net that is lowered and compiled here.
type compiled struct{}

func (compiled) open(j *Job) (err error) {
	if j.debug, err = readDebugLevel(); err != nil {
		return err
	}
	if j.Target, err = openBackend(backendOptions{Backend: j.Backend, Precision: j.Precision, Threads: j.Threads, Device: j.Device, Warn: j.Warn}); err != nil {
		return err
	}
	if err := errors.Join(CheckInputs(j.Net, j.Shapes), CheckInputs(j.Net, j.Train), CheckInputs(j.Net, j.Validation), CheckInputs(j.Net, j.Test)); err != nil {
		return err
	}
	for _, in := range j.Net.Source.Inputs() {
		if shape := j.Shapes[in.Name]; j.Batch == 0 && in.Batched() && len(shape) > 0 {
			j.Batch = shape[0]
		}
	}
	if err := j.declare(); err != nil {
		return err
	}
	j.warnOfNoGain()
	j.store, err = openWeights(&j.Settings)
	return err
}

func (compiled) mayCompile() error          { return nil }
func (compiled) scoredAtOnce(rows int) int  { return rows }
func (compiled) source(j *Job) serve.Source { return newVariants(j) }
func (compiled) close() error               { return nil }

func (compiled) step(ctx context.Context, j *Job, training bool) (*Step, error) {
	config, err := j.Config()
	if err != nil {
		return nil, err
	}
	g, err := j.forward(ctx, training)
	if err != nil {
		return nil, err
	}
	if training {
		if err := ForTraining(g, config, j.Target.Float()); err != nil {
			return nil, j.Net.Errorf("%w", err)
		}
	}
	s := &Step{Graph: g, job: j, training: training}
	s.FLOPs, s.LayerFLOPs = passes.FLOPs(g.Program)
	return s, nil
}

func (compiled) scoring(j *Job, batch int) (*frontend.Graph, error) {
	g, err := j.LowerRows(false, batch)
	if err != nil {
		return nil, err
	}
	if ForScores(g); len(g.Program.Outputs) == 0 {
		return nil, j.Net.Errorf("has no loss or accuracy layer to evaluate")
	}
	return g, nil
}

func (compiled) load(ctx context.Context, j *Job, g *frontend.Graph, wantTrained bool) (*serve.Program, plan.Executable, error) {
	needed := passes.Needed(g.Program)
	if err := j.match(g, func(p *frontend.Param) bool { return needed[p.Tensor] }, wantTrained); err != nil {
		return nil, nil, err
	}
	r, err := j.Load(ctx, g.Program, compiler.Options{})
	if err != nil {
		return nil, nil, err
	}
	defer j.debug.time("setting up the weights", time.Now())
	if err := j.setUp(r.Plan, r.Executable, g.Params); err != nil {
		return nil, nil, errors.Join(err, r.Close())
	}
	return r.Program, r.Executable, nil
}

// plan compiles a finished program as far as its kernels' source.
func (j *Job) plan(p *ir.Program, o compiler.Options) (*serve.Program, error) {
	if err := j.code.mayCompile(); err != nil {
		return nil, err
	}
	defer j.debug.time("planning", time.Now())
	dropIdleChecks(p, passes.Needed(p))
	checks := slices.Clone(p.Checks)
	if o.Trace == nil {
		o.Trace = j.debug.trace()
	}
	if o.Choose == nil {
		o.Choose = autotune.Chooser(j.Target.Identity())
	}
	var err error
	if !o.MutableParams {
		if p, _, err = j.quantised(p); err != nil {
			return nil, err
		}
	}
	planned, err := compiler.Compile(p, j.Target.Backend, o)
	if err != nil {
		return nil, j.Net.Errorf("%w", err)
	}
	j.debug.plan(planned)
	program := &serve.Program{Plan: planned}
	for i, c := range checks {
		check := serve.Check{Buffer: planned.Find(plan.Output, compiler.CheckName(i)), Low: c.Low, High: c.High, What: c.What, Layer: c.Layer}
		switch t := c.Tensor; t.Role() {
		case ir.Input:
			check.Buffer = planned.Find(plan.Input, t.Name())
		case ir.Constant:
			if err := check.Scan(array.Array{DType: t.DType(), Data: t.Data()}); err != nil {
				return nil, j.Net.Errorf("%w", err)
			}
		}
		if c.Tensor.IsLimited() {
			spec, err := serve.Describe(c.What, c.Tensor)
			if check.Of = &spec; err != nil {
				return nil, j.Net.Errorf("%w", err)
			}
		}
		if check.Buffer >= 0 {
			program.Checks = append(program.Checks, check)
		}
	}
	return program, nil
}

// Load plans a finished program and has the device compile it. It allocates no buffer, and fails if they would not fit.
func (j *Job) Load(ctx context.Context, p *ir.Program, o compiler.Options) (*Runner, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	program, err := j.plan(p, o)
	if err != nil {
		return nil, err
	}
	defer j.debug.time("compiling and loading", time.Now())
	executable, err := j.Target.Device.Load(host.WithBuildListener(ctx, j.Warn), program.Plan)
	if j.fallBack(err) {
		return j.Load(ctx, p, o)
	}
	if err != nil {
		return nil, j.Net.Errorf("%w", err)
	}
	return newRunner(program, executable), nil
}

// fallBack gives the job a target that may succeed where its own has failed with err, and reports whether there is one.
func (j *Job) fallBack(err error) bool {
	if groups, is := errors.AsType[*gpu.GroupSizeError](err); is && 0 < groups.Limit && groups.Limit < j.Target.openCL.MaxThreads {
		smaller := *j.Target
		smaller.openCL.MaxThreads = groups.Limit
		smaller.Backend = cl.Backend(smaller.openCL)
		j.Target = &smaller
		return true
	}
	if j.Backend != "auto" || !errors.Is(err, gpu.ErrMemory) {
		return false
	}
	cpu, failure := openBackend(backendOptions{Backend: "c", Precision: onCPU(j.Precision), Threads: j.Threads})
	if failure == nil {
		j.Warnf("not using %s: %v", j.Target.Name, err)
		j.Target = cpu
	}
	return failure == nil
}
