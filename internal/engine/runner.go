package engine

import (
	"errors"
	"fmt"
	"strings"

	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// Runner is a loaded program with one session, which owns its outputs and its scalars.
type Runner struct {
	*serve.Program
	Executable plan.Executable
	Session    *serve.Session
	Inputs     []Port
	Outputs    map[string]array.Array
	scalars    map[string]array.Array // the seed and the solver's
	stream     plan.Stream            // if the program is a stream's step
}

// Port is an input that the caller feeds.
type Port struct {
	serve.Spec
	Buffer int
	// limited says that the shape is only a bound.
	limited bool
}

func isScalar(name string) bool {
	_, solvers := new(solver.Config).Scalar(name, 0, 0)
	return solvers || name == ir.SeedInput
}

func newRunner(program *serve.Program, executable plan.Executable) *Runner {
	r := &Runner{Program: program, Executable: executable}
	for index, b := range program.Plan.Buffers {
		if b.Space == plan.Input && !isScalar(b.Name) {
			r.Inputs = append(r.Inputs, Port{serve.Spec{Name: b.Name, DType: b.DType, Shape: b.Shape}, index, b.Limited})
		}
	}
	return r
}

// start makes the session, if there is none yet. The executable must be set up.
func (r *Runner) start() (err error) {
	if r.Session != nil {
		return nil
	}
	if r.Session, err = serve.NewSession(r.Program, r.Executable); err != nil {
		return err
	}
	r.Outputs, r.scalars = map[string]array.Array{}, map[string]array.Array{}
	for index, b := range r.Plan.Buffers {
		var failure error
		if b.Space == plan.Output {
			r.Outputs[b.Name], failure = r.Session.Own(index)
		} else if b.Space == plan.Input && isScalar(b.Name) {
			r.scalars[b.Name], failure = r.Session.Own(index)
		}
		err = errors.Join(err, failure)
	}
	if stateful, is := r.Executable.(plan.Stateful); is && err == nil && r.Plan.States() != nil {
		if r.stream, err = stateful.NewStream(); err == nil {
			err = r.stream.Bind(r.Session.Instance())
		}
	}
	return err
}

// SetUp binds the parameters and the solver's state, which the program may then change in place.
func (r *Runner) SetUp(arrays ...map[string]array.Array) error {
	memory := map[string][]byte{}
	for _, group := range arrays {
		for name, a := range group {
			memory[name] = a.Data
		}
	}
	if err := r.Executable.Setup(memory); err != nil {
		return err
	}
	return r.start()
}

// Feed binds every input that the plan reads. Sizes are among those, and the caller answers for their agreeing with the shapes.
func (r *Runner) Feed(inputs map[string]array.Array) error {
	for i := range r.Inputs {
		port := &r.Inputs[i]
		given, found := inputs[port.Name]
		if !found {
			return serve.MissingInput(port.Name)
		}
		spec := port.Spec
		if port.limited {
			spec.Shape = given.Shape
		}
		fitted, err := spec.Fit(given)
		if err != nil {
			return fmt.Errorf("input %w", err)
		}
		if err := r.Session.Bind(port.Buffer, fitted.Data); err != nil {
			return err
		}
	}
	return nil
}

// SetStep gives the scalars their values after so many batches of a run of total steps.
func (r *Runner) SetStep(config *solver.Config, seed uint64, batches, total int) {
	for name, scalar := range r.scalars {
		value, solvers := config.Scalar(name, batches, total)
		if !solvers {
			value = serve.StepSeed(seed, batches)
		}
		scalar.Set(0, value)
	}
}

// Scores is a loss with the metrics that go with it.
type Scores struct {
	Loss float64
	// Metrics holds them by layer, and the first accuracy also as "accuracy".
	Metrics map[string]float64
}

// Scores reads the outputs that ForScores asked for. accuracy names a metric, or is empty.
func (r *Runner) Scores(accuracy string) Scores {
	s := Scores{Metrics: map[string]float64{}}
	for name, value := range r.Outputs {
		if metric, is := strings.CutPrefix(name, metricPrefix); is {
			s.Metrics[metric] = value.At(0)
		} else if name == lossOutput {
			s.Loss = value.At(0)
		}
	}
	if _, named := s.Metrics["accuracy"]; !named && accuracy != "" {
		s.Metrics["accuracy"] = s.Metrics[accuracy]
	}
	return s
}

// Close frees the program. It does nothing to nil.
func (r *Runner) Close() error {
	if r == nil {
		return nil
	}
	if r.stream != nil {
		return errors.Join(r.stream.Close(), r.Executable.Close())
	}
	return r.Executable.Close()
}
