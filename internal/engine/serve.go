package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// Serve returns a model that owns the job. It compiles for example, or without
// one for the job's own shapes, unless those leave a size open.
func (j *Job) Serve(ctx context.Context, example serve.Tensors) (*serve.Model, error) {
	model := serve.NewModel(j.source(), j.Target.Instances, j.Seed)
	if example == nil && slices.ContainsFunc(j.Net.Source.Inputs(), j.unsettled) {
		return model, nil
	}
	if err := model.Prepare(ctx, example); err != nil {
		return nil, errors.Join(err, model.Close())
	}
	return model, nil
}

func (j *Job) source() serve.Source {
	if j.bundle != nil {
		return servedBundle{j.bundle.machine, j}
	}
	return newVariants(servedNet{j}, j.request(false, j.Batch))
}

// servedBundle is the serve.Source that owns a bundle's job.
type servedBundle struct {
	*serve.Machine
	job *Job
}

func (s servedBundle) Close() error { return s.job.Close() }

// servedNet is the variants.Net that owns any other job.
type servedNet struct{ job *Job }

func (s servedNet) Inputs() []frontend.Input { return s.job.Net.Source.Inputs() }

func (s servedNet) Lower(r frontend.Request) (*frontend.Graph, error) {
	if err := knows(s.job.Net, r.Shapes); err != nil {
		return nil, err
	}
	g, err := s.job.lower(r)
	if err != nil {
		return nil, err
	}
	if len(g.Outputs) == 0 {
		return nil, s.job.Net.errorf("has no outputs")
	}
	forInference(g)
	return g, nil
}

func (s servedNet) Load(ctx context.Context, g *frontend.Graph) (*serve.Program, plan.Executable, error) {
	return s.job.loadFixed(ctx, g, true)
}

func (s servedNet) Close() error { return s.job.Close() }
