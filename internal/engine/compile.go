package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/latte/latte/internal/autotune"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// plan compiles a finished program as far as its kernels' source.
func (j *Job) plan(p *ir.Program, o compiler.Options) (*serve.Program, error) {
	if j.bundle != nil {
		return nil, j.bundle.refusal()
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
	planned, err := compiler.Compile(p, j.Target.Backend, o)
	if err != nil {
		return nil, j.Net.errorf("%w", err)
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
				return nil, j.Net.errorf("%w", err)
			}
		}
		if check.Buffer >= 0 {
			program.Checks = append(program.Checks, check)
		}
	}
	return program, nil
}

// load plans a program and has the device compile it. It allocates no buffer, and fails if they would not fit.
func (j *Job) load(ctx context.Context, p *ir.Program, o compiler.Options) (*serve.Program, plan.Executable, error) {
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	program, err := j.plan(p, o)
	if err != nil {
		return nil, nil, err
	}
	defer j.debug.time("compiling and loading", time.Now())
	executable, err := j.Target.Device.Load(ctx, program.Plan)
	if j.fallBack(err) {
		return j.load(ctx, p, o)
	}
	if err != nil {
		return nil, nil, j.Net.errorf("%w", err)
	}
	return program, executable, nil
}

// loadFixed loads a program that changes no parameter, and sets it up with the job's weights in place.
func (j *Job) loadFixed(ctx context.Context, g *frontend.Graph, wantTrained bool) (*serve.Program, plan.Executable, error) {
	if j.bundle != nil {
		return j.bundle.load(ctx, g)
	}
	needed := passes.Needed(g.Program)
	if err := j.match(g, func(p *frontend.Param) bool { return needed[p.Tensor] }, wantTrained); err != nil {
		return nil, nil, err
	}
	program, executable, err := j.load(ctx, g.Program, compiler.Options{})
	if err != nil {
		return nil, nil, err
	}
	defer j.debug.time("setting up the weights", time.Now())
	if err := setUpPlan(program.Plan, executable, g.Params, j.store, j.release); err != nil {
		return nil, nil, errors.Join(err, executable.Close())
	}
	return program, executable, nil
}

// fallBack moves a job that left the choice open to the CPU, if err says that its device is too small.
func (j *Job) fallBack(err error) bool {
	if j.Backend != "auto" || !errors.Is(err, gpu.ErrMemory) {
		return false
	}
	host, failure := openBackend(backendOptions{Backend: "c", Precision: onCPU(j.Precision), Threads: j.Threads})
	if failure == nil {
		j.warn("not using %s: %v", j.Target.Name, err)
		j.Target = host
	}
	return failure == nil
}
