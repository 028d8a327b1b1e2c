package engine

import (
	"errors"
	"reflect"
	"testing"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func TestVariantsPackTheirWeightsOnce(t *testing.T) {
	const text = "inputs: {x: [8, 6, 6]}\nlayers: [{type: conv, filters: 32, kernel: 3}, {type: batch_norm}, {type: dense, units: 256}]"
	net := must(Open(testenv.Write(t, t.TempDir(), "net.yaml", text), OpenOptions{}))
	for _, backend := range []string{"c", "opencl"} {
		t.Run(backend, func(t *testing.T) {
			job, err := NewJob(net, Settings{Backend: backend})
			testenv.Require(t, err)
			graph := func(batch int) *frontend.Graph {
				g := must(job.Lower(false, batch))
				forInference(g)
				return g
			}
			run := func(r *Runner) *Runner {
				if err := errors.Join(r.Feed(frontend.SampleInputs(graph(48), 0)), r.Session.Step()); err != nil {
					t.Fatal(err)
				}
				return r
			}
			alone := run(must(job.LoadFixed(t.Context(), graph(48), false)))
			if err := alone.Close(); err != nil {
				t.Fatal(err)
			}

			lender := must(job.LoadFixed(t.Context(), graph(96), false))
			probe := must(job.Load(t.Context(), graph(48).Program, compiler.Options{}))
			if rest := probe.Executable.(plan.Adopter).Adopt([]plan.Adopter{lender.Executable.(plan.Adopter)}); rest.DerivedBytes > 0 || probe.Plan.DerivedBytes == 0 {
				t.Errorf("it would pack %d of its %d bytes again", rest.DerivedBytes, probe.Plan.DerivedBytes)
			}
			borrower := must(job.LoadFixed(t.Context(), graph(48), false))
			if err := errors.Join(lender.Close(), probe.Close()); err != nil || !reflect.DeepEqual(run(borrower).Outputs, alone.Outputs) {
				t.Errorf("borrowed weights give other results once their lender is closed: %v", err)
			}
			if err := errors.Join(borrower.Close(), job.Close()); err != nil {
				t.Error(err)
			}
		})
	}
}
